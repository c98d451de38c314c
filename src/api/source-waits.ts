// Makes a stream's sources pause while the table or the rules that it needs are not in, so that its records do not pile up.
import type { PlanNode, SourceNode } from "../runtime/plan.ts";
import type { Milestone } from "../runtime/sources/milestones.ts";
import type { Tap } from "./plan-builder.ts";

/** A source that the reference data itself depends on reads on, or neither would ever move. */
export function waitFor(main: Tap, reference: Tap, until: Milestone): void {
  const { nodes } = main.builder.plan;
  for (const awaited of sourcesOf(nodes, reference.node)) {
    for (const waiting of sourcesOf(nodes, main.node)) {
      if (dependsOn(nodes, awaited, waiting)) continue;
      const node = nodes[waiting] as SourceNode;
      node.waits = [...(node.waits ?? []), { source: awaited, until }];
      (nodes[awaited] as SourceNode).awaited = true;
    }
  }
}

function sourcesOf(nodes: readonly PlanNode[], index: number): number[] {
  const upstream = new Set([index]);
  for (const at of upstream) for (const input of nodes[at].inputs) upstream.add(input);
  return [...upstream].filter((at) => nodes[at].kind === "source");
}

/** Whether `source` can be held up by `other`: through waits, or through `maxDrift`, which ties all sources that have it. */
function dependsOn(nodes: readonly PlanNode[], source: number, other: number): boolean {
  const aligned = [...nodes.keys()].filter((at) => (nodes[at] as SourceNode).maxDriftMs !== undefined);
  const reached = new Set([source]);
  for (const at of reached) {
    for (const wait of (nodes[at] as SourceNode).waits ?? []) reached.add(wait.source);
    if (aligned.includes(at)) for (const tied of aligned) reached.add(tied);
  }
  return reached.has(other);
}
