// Stores how far each job has come, fenced by its attempt.
import { assert } from "../../base/assert.ts";
import type { CheckpointPointer } from "../../protocol/checkpoint.ts";
import type { Entry } from "../backend.ts";
import { encodeStored } from "../stored-format.ts";
import type { EntryEdit, FencedEntries } from "./fenced-entries.ts";
import { decodeJob, type JobProgress, jobKey, type StoredJob } from "./job-graph-store.ts";

/** A job's attempt and its checkpoint pointer. */
export class ProgressStore {
  readonly #entries: FencedEntries;

  constructor(entries: FencedEntries) {
    this.#entries = entries;
  }

  /** Raises the attempt and reads the pointer in one step. From then on no earlier attempt can move the pointer. */
  beginAttempt(jobId: string, attempt: number, restarts: number, parallelism?: number): Promise<JobProgress> {
    return this.#update(jobId, (job) =>
      job.attempt >= attempt ? undefined : { attempt, restarts, parallelism, begun: true },
    );
  }

  /** Stores a checkpoint's pointer. False if the checkpoint's attempt has been replaced. */
  async storeCheckpoint(jobId: string, checkpoint: CheckpointPointer): Promise<boolean> {
    const advance = (job: StoredJob): Partial<StoredJob> | undefined => {
      if (job.attempt !== checkpoint.attempt) return undefined;
      return (job.checkpoint?.id ?? 0) >= checkpoint.id ? undefined : { checkpoint };
    };
    const stored = await this.#update(jobId, advance, { canWait: true });
    assert(stored.attempt >= checkpoint.attempt, "a checkpoint was taken by an attempt that was never stored");
    return stored.checkpoint?.path === checkpoint.path;
  }

  /** Stores a cancellation, unless the job has ended and been removed meanwhile. */
  async cancel(jobId: string): Promise<void> {
    await this.#change(jobId, (entry) =>
      !entry || decodeJob(jobId, entry).cancelled ? undefined : { cancelled: true },
    );
  }

  /** Reads a job's progress. Resolves once all earlier changes have taken effect. */
  read(jobId: string): Promise<JobProgress> {
    return this.#update(jobId, () => undefined);
  }

  async #update(
    jobId: string,
    changes: (job: StoredJob) => Partial<StoredJob> | undefined,
    { canWait = false } = {},
  ): Promise<StoredJob> {
    return decodeJob(jobId, await this.#change(jobId, (entry) => changes(decodeJob(jobId, entry)), { canWait }));
  }

  /** `changes` returns undefined once there is nothing left to change, since a retry may find its own work. */
  #change(
    jobId: string,
    changes: (entry: Entry | undefined) => Partial<StoredJob> | undefined,
    { canWait = false } = {},
  ): ReturnType<FencedEntries["change"]> {
    const key = jobKey(jobId);
    const edit: EntryEdit = (entry) => {
      const changed = changes(entry);
      if (!entry || !changed) return [];
      const value = encodeStored({ ...decodeJob(jobId, entry), ...changed });
      return [{ kind: "update", key, value, version: entry.version }];
    };
    return this.#entries.change(key, edit, { canWait });
  }
}
