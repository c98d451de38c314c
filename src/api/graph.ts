import { createHash } from "node:crypto";
import { JOB_GRAPH_VERSION, type JobGraph } from "../protocol/job.ts";
import type { Plan } from "../runtime/plan.ts";

/** A plan without its functions. */
export function graphOf(name: string, plan: Plan): JobGraph {
  const nodes = plan.nodes.map((node) => ({
    kind: node.kind,
    name: node.name,
    inputs: node.inputs,
    signature: "signature" in node ? node.signature : undefined,
  }));
  const commits = plan.nodes.some((node) => node.kind === "sink" && Boolean(node.sink.commit ?? node.sink.finish));
  const readsStandardInput =
    plan.nodes.some((node) => node.kind === "source" && node.source.readsStandardInput) || undefined;
  const fingerprint = createHash("sha256")
    .update(JSON.stringify([nodes, commits, ...(readsStandardInput ? [true] : [])]))
    .digest("hex")
    .slice(0, 32);
  const confirms = plan.nodes.some((node) => node.kind === "source" && node.source.checkpointed) || undefined;
  const enumerates = plan.nodes.some((node) => node.kind === "source" && node.source.enumerator) || undefined;
  return { version: JOB_GRAPH_VERSION, name, nodes, commits, readsStandardInput, fingerprint, confirms, enumerates };
}
