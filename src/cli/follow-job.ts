// Follows a job whose JobManager is in this process.
import type { Scope } from "../base/scope.ts";
import type { JobManager, Leadership } from "../jobmanager/job-manager.ts";
import { hasEnded, type JobStatus } from "../protocol/job.ts";
import { printResult } from "./terminal.ts";

const REFRESH_MS = 100;

export interface FollowHooks {
  /** Runs first in each term that this process wins. */
  onTerm?(leadership: Leadership): Promise<void>;
  onStatus?(status: JobStatus): void;
}

/** Prints the output of a job that a JobManager in this process runs, until the job has ended and is cleaned up. */
export async function followJob(
  scope: Scope,
  manager: JobManager,
  jobId: string,
  hooks: FollowHooks,
): Promise<JobStatus> {
  for (;;) {
    await manager.changes.until(scope, () => manager.leadership !== undefined);
    const leadership = manager.leadership;
    try {
      if (leadership) return await followInTerm(leadership, jobId, hooks);
    } catch (error) {
      // Even a sole JobManager can lose its term and win another, as when it was suspended for longer than its lease.
      if (!leadership?.term.scope.closed) throw error;
    }
  }
}

async function followInTerm(
  leadership: Leadership,
  jobId: string,
  { onTerm, onStatus }: FollowHooks,
): Promise<JobStatus> {
  const { dispatcher, term } = leadership;
  await onTerm?.(leadership);
  for (let cursor = 0; ; ) {
    term.scope.throwIfClosed();
    const { status, output } = await dispatcher.view(jobId, { waitMs: REFRESH_MS, cursor });
    if (output?.text) await printResult(output.text);
    cursor = output?.cursor ?? cursor;
    onStatus?.(status);
    if (!hasEnded(status.state)) continue;
    await dispatcher.cleanedUp(jobId);
    return status;
  }
}
