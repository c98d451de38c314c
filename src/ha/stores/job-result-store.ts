// Stores the result of each job that has ended.
import { toErrorData } from "../../base/errors.ts";
import type { CheckpointPointer } from "../../protocol/checkpoint.ts";
import { addCounts, hasEnded, type JobStatus } from "../../protocol/job.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";
import type { FencedEntries } from "./fenced-entries.ts";
import type { ResultArchive } from "./result-archive.ts";

const FOLDER = "results";

export interface JobResult {
  status: JobStatus;
  /** Where a later job can continue from, if this one did not finish. */
  resume?: {
    runId: string;
    checkpointFolder: string;
    attempt: number;
    checkpoint?: CheckpointPointer;
    replaces?: string[];
  };
  /** A folder of checkpoints that cleanup deletes. */
  discard?: string;
  /** Whether the job's cleanup is done. */
  clean: boolean;
}

export function resultKey(jobId: string): string {
  return `${FOLDER}/${jobId}`;
}

/** How jobs ended. A job with a result never runs again. */
export class JobResultStore {
  readonly #entries: FencedEntries;
  readonly #archive: ResultArchive;
  readonly #limit: number | undefined;
  /** Clean results that are still entries, if those are limited. Failures expire later, and a batch goes only whole. */
  readonly #unarchived = { failed: new Map<string, string>(), others: new Map<string, string>() };

  constructor(entries: FencedEntries, archive: ResultArchive, cleanResultLimit: number | undefined) {
    this.#entries = entries;
    this.#archive = archive;
    this.#limit = cleanResultLimit;
  }

  /** All results, oldest first. */
  async list(): Promise<JobResult[]> {
    const texts = await this.#archive.load();
    for (const { key, value } of await this.#entries.list(FOLDER)) {
      const jobId = key.slice(FOLDER.length + 1);
      texts.set(jobId, value);
      if (this.#archive.has(jobId)) await this.#deleteEntry(jobId);
      else if (this.#limit) {
        const result = this.#decode(jobId, value);
        if (result.clean) this.#batchFor(result).set(jobId, value);
      }
    }
    return [...texts]
      .map(([jobId, value]) => this.#decode(jobId, value))
      .sort((a, b) => (a.status.endTime ?? 0) - (b.status.endTime ?? 0));
  }

  /** Stores a result, or marks it clean. */
  async put(result: JobResult): Promise<void> {
    const { jobId } = result.status;
    const key = resultKey(jobId);
    const value = encodeStored(result);
    await this.#entries.change(key, (entry) => {
      if (!entry) return [{ kind: "create", key, value }];
      return entry.value === value ? [] : [{ kind: "update", key, value, version: entry.version }];
    });
    if (!result.clean || !this.#limit || this.#archive.has(jobId)) return;
    const unarchived = this.#batchFor(result).set(jobId, value);
    if (unarchived.size < this.#limit) return;
    const batch = [...unarchived];
    unarchived.clear();
    await this.#archive.add(batch);
    await Promise.all(batch.map(([archived]) => this.#deleteEntry(archived)));
  }

  async remove(jobId: string): Promise<void> {
    for (const unarchived of Object.values(this.#unarchived)) unarchived.delete(jobId);
    await Promise.all([this.#deleteEntry(jobId), this.#archive.remove(jobId)]);
  }

  #batchFor({ status }: JobResult): Map<string, string> {
    return this.#unarchived[status.state === "FAILED" ? "failed" : "others"];
  }

  async #deleteEntry(jobId: string): Promise<void> {
    const key = resultKey(jobId);
    await this.#entries.change(key, (entry) => (entry ? [{ kind: "delete", key }] : []));
  }

  #decode(jobId: string, value: string): JobResult {
    try {
      return decodeStored<JobResult>(
        `the result of job ${jobId}`,
        value,
        ({ status }) => status.jobId === jobId && hasEnded(status.state),
      );
    } catch (error) {
      // That the entry exists still proves that the job has ended.
      return failedResult(jobId, this.#entries.term.scope.clock.now(), error);
    }
  }
}

/** The result for a job of which nothing can be read. */
export function failedResult(jobId: string, now: number, error: unknown): JobResult {
  const records = addCounts([]);
  const unknown = { name: "(unreadable)", restarts: 0, parallelism: 0, startTime: now, endTime: now, records };
  return { status: { jobId, state: "FAILED", ...unknown, error: toErrorData(error) }, clean: false };
}
