import { deferred } from "../../base/deferred.ts";
import { messageOf } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Scope } from "../../base/scope.ts";
import type { Config } from "../../config/config.ts";
import type { JobStores } from "../../ha/persistent-services.ts";
import type { JobResult } from "../../ha/stores/job-result-store.ts";
import type { JobStatus } from "../../protocol/job.ts";
import type { Storage } from "../../storage/storage.ts";

const LONGEST_EXPIRY_CHECK_MS = 60_000;
/** After this many failures to delete a job's checkpoints, nobody waits for that any longer. */
const AWAITED_REMOVALS = 3;

/** The stored results: cleans up after each, and keeps it for a while so that its job is never run again. */
export class EndedJobs {
  readonly #scope: Scope;
  readonly #config: Config;
  readonly #stores: JobStores;
  readonly #storage: Storage;
  readonly #log: Log;
  readonly #statuses = new Map<string, JobStatus>();
  /** Those that may expire, oldest first. */
  readonly #clean = new Set<JobStatus>();
  readonly #cleaning = new Map<string, Promise<void>>();

  constructor(scope: Scope, config: Config, stores: JobStores, storage: Storage, log: Log) {
    this.#scope = scope;
    this.#config = config;
    this.#stores = stores;
    this.#storage = storage;
    this.#log = log;
    scope.every(Math.min(config.get("jobstore.expiration-time"), LONGEST_EXPIRY_CHECK_MS), () => this.#expire());
  }

  get(jobId: string): JobStatus | undefined {
    return this.#statuses.get(jobId);
  }

  all(): Iterable<JobStatus> {
    return this.#statuses.values();
  }

  /** Shows a result that is stored. `hasGraph` asks for cleanup even if it says that there was one. */
  add(result: JobResult, hasGraph = false): void {
    const { status } = result;
    this.#statuses.set(status.jobId, status);
    if (result.clean && !hasGraph) {
      this.#clean.add(status);
      return;
    }
    const stuck = deferred();
    const cleanup = this.#cleanUp(result, stuck.resolve).catch((error: unknown) => this.#report(error));
    this.#cleaning.set(status.jobId, Promise.race([cleanup, stuck.promise]));
  }

  /** Also resolves once the storage has refused several times. The cleanup goes on. */
  async cleanedUp(jobId: string): Promise<void> {
    await this.#cleaning.get(jobId);
  }

  async #cleanUp(result: JobResult, onStuck: () => void): Promise<void> {
    const { graphs, results, persist } = this.#stores;
    const { status, discard } = result;
    let failures = 0;
    const failed = (error: unknown): never => {
      if (++failures === AWAITED_REMOVALS) {
        this.#log
          .with({ job: status.jobId, leftover: discard })
          .warn(`The job has ended, but its checkpoints are not deleted yet. ${messageOf(error)}`);
        onStuck();
      }
      throw error;
    };
    await Promise.all([
      graphs.remove(status.jobId),
      discard && persist(() => this.#storage.removeFolder(discard).catch(failed)),
    ]);
    await results.put({ ...result, clean: true });
    this.#cleaning.delete(status.jobId);
    this.#clean.add(status);
    this.#expire();
  }

  #expire(): void {
    const oldest = this.#scope.clock.now() - this.#config.get("jobstore.expiration-time");
    for (const status of this.#clean) {
      if (this.#clean.size <= this.#config.get("jobstore.max-capacity") && (status.endTime ?? 0) > oldest) return;
      this.#clean.delete(status);
      this.#stores.results.remove(status.jobId).then(
        () => this.#statuses.delete(status.jobId),
        (error: unknown) => this.#report(error),
      );
    }
  }

  #report(error: unknown): void {
    if (!this.#scope.closed) this.#log.error(`Cleanup failed. The next leader will try again. ${messageOf(error)}`);
  }
}
