// Tells whether a job's queries would be wrong if they went on without the state that no longer fits.
import type { GraphNode } from "../graph/job-graph.ts";

/** A node of a graph or of a plan. */
export type Claimant = Pick<GraphNode, "kind" | "name" | "signature" | "inputs" | "queries" | "starts" | "output"> & {
  table?: unknown;
};

/**
 * A query promises the answer over all of its input, so its state can go only with the query itself. This gives the
 * id that shows an edited query among `misfits`, which are the ids whose state does not fit.
 */
export function editedStep(nodes: readonly Claimant[], misfits: readonly string[]): string | undefined {
  const placeOf = (id: string): number => nodes.findIndex(({ name }) => name === id);
  for (const { name, queries } of nodes) {
    if (!queries) continue;
    const hasOtherSteps = misfits.includes(name);
    // What holds a result's changes may go with one of the result's sinks, while the query stays as it was.
    const own = misfits.filter(
      (id) => id !== name && queries.includes(id.replace(/\/[\w-]+-\d+$/, "")) && (hasOtherSteps || placeOf(id) >= 0),
    );
    // The earliest difference says most about the edit.
    if (own.length > 0) return [...own, ...(hasOtherSteps ? [name] : [])].sort((a, b) => placeOf(a) - placeOf(b))[0];
  }
  return undefined;
}

/** The id of a query's step that would start empty, though a source ahead of it or a sink behind it goes on. */
export function stepWithoutPast(nodes: readonly Claimant[], isRestored: (id: string) => boolean): string | undefined {
  const resumed = (kind: Claimant["kind"]): boolean[] =>
    nodes.map((node) => node.kind === kind && isRestored(node.name));
  const [hasRead, hasWritten] = [resumed("source"), resumed("sink")];
  for (const [at, { inputs }] of nodes.entries()) hasRead[at] ||= inputs.some((input) => hasRead[input]);
  for (let at = nodes.length - 1; at >= 0; at--)
    for (const input of nodes[at].inputs) hasWritten[input] ||= hasWritten[at];
  return nodes.find(
    ({ kind, name, table, output }, at) =>
      kind === "keyed" && (table ?? output?.table) && !isRestored(name) && (hasRead[at] || hasWritten[at]),
  )?.name;
}

const COPY = "a copy of a table that changes, in ";

export function copySignature(destination: string): string {
  return COPY + JSON.stringify(destination);
}

/** A copy that would begin halfway through its table's changes. A query that is new itself has no earlier ones. */
export function copyWithoutPast(nodes: readonly Claimant[], isRestored: (id: string) => boolean): Claimant | undefined {
  const goesOn: boolean[] = [];
  for (const { kind, name, inputs, table, output } of nodes) {
    const hasOwnPast = kind === "source" || (kind === "keyed" && (table ?? output?.table));
    goesOn.push(hasOwnPast ? isRestored(name) : inputs.some((input) => goesOn[input]));
  }
  return nodes.find(({ name, signature }, at) => signature?.startsWith(COPY) && goesOn[at] && !isRestored(name));
}
