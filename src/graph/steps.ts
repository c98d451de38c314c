// Tells which of the author's steps each node of a graph belongs to.
import type { GraphNode } from "./job-graph.ts";

/** What 0.1.0 called the nodes that a step adds ahead of itself, and behind itself. */
const AHEAD = /^(combine|tag|watermarks|keyBy)#\d+$|\/(clock|broadcast)$/;
const BEHIND = /^(side|pairs)#\d+$/;

/** For each node, the one that stands for its step. */
export function stepsOf(nodes: readonly GraphNode[]): number[] {
  const steps = nodes.map(({ step }) => step);
  return steps.every((step) => step !== undefined) ? steps : stepsOfStoredGraph(nodes);
}

/** Migrates a graph that 0.1.0 stored, whose nodes have only their names to go by. */
function stepsOfStoredGraph(nodes: readonly GraphNode[]): number[] {
  const owners = nodes.map((_, index) => index);
  const isPart = ({ kind, name, inputs }: GraphNode): boolean =>
    kind === "transform" || kind === "exchange" || kind === "stateful"
      ? AHEAD.test(name)
      : kind === "union" && inputs.every((input) => isPart(nodes[input]));
  for (let index = nodes.length - 1; index >= 0; index--) {
    for (const input of nodes[index].inputs) if (isPart(nodes[input])) owners[input] = owners[index];
  }
  for (const [index, { kind, name, inputs }] of nodes.entries()) {
    if ((kind === "side" || kind === "transform") && BEHIND.test(name)) owners[index] = owners[inputs[0]];
  }
  return owners;
}
