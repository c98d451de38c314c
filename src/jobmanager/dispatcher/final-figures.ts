// Makes the figures of a job that has ended agree with the output that it leaves.
import type { Scope } from "../../base/scope.ts";
import type { JobGraph } from "../../graph/job-graph.ts";
import { addCounts, type JobStatus } from "../../protocol/job.ts";
import { readMetadata } from "../../storage/checkpoint-files.ts";
import type { Storage } from "../../storage/storage.ts";
import type { CheckpointCounts, JobMonitor } from "../job-master/job-monitor.ts";

/** Figures must not hold up a job's end while its storage is down. */
const READ_TIMEOUT_MS = 5_000;

export interface EndedJob {
  scope: Scope;
  storage: Storage;
  graph: JobGraph;
  monitor: JobMonitor;
}

export async function withFinalFigures(status: JobStatus, job: EndedJob): Promise<JobStatus> {
  const kept = await keptCounts(status, job);
  job.monitor.ended(kept);
  return job.monitor.complete({ ...status, records: kept?.records ?? status.records });
}

/** The counts at the last checkpoint. Undefined if all that the job did counts, or if its checkpoint cannot be read. */
async function keptCounts(
  { state, savepoint, checkpoint }: JobStatus,
  { scope, storage, graph, monitor }: EndedJob,
): Promise<CheckpointCounts | undefined> {
  if (state === "FINISHED") return savepoint === undefined ? undefined : monitor.latest;
  // Only sinks that commit discard what came after the last checkpoint.
  if (!graph.commits) return undefined;
  if (!checkpoint) return { records: addCounts([]), nodes: [] };
  if (checkpoint.id === monitor.latest?.id) return monitor.latest;
  const read = readMetadata(storage, checkpoint.path);
  return scope.within(READ_TIMEOUT_MS, read, () => undefined).catch(() => void scope.throwIfClosed());
}
