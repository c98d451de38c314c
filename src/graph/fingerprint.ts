// Tells whether two processes have built the same job.
import { createHash } from "node:crypto";
import type { JobGraph } from "./job-graph.ts";

/** A hash of a job's graph. Stored jobs carry it, so what it covers never changes. */
export function fingerprintOf({ nodes, commits, readsStandardInput }: Omit<JobGraph, "fingerprint">): string {
  const shapes = nodes.map(({ kind, name, inputs, signature }) => ({ kind, name, inputs, signature }));
  return createHash("sha256")
    .update(JSON.stringify([shapes, commits, ...(readsStandardInput ? [true] : [])]))
    .digest("hex")
    .slice(0, 32);
}
