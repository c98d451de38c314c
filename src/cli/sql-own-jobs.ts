// The jobs that INSERTs submit to the cluster that `millrace sql` has started for itself, and which ends with the command.
import { ignore } from "../base/deferred.ts";
import { isMillraceError } from "../base/errors.ts";
import { plural } from "../base/show.ts";
import type { ClusterHttp } from "../client/http.ts";
import { HttpClient } from "../client/http-client.ts";
import { hasEnded } from "../protocol/job.ts";
import type { Host } from "./host.ts";
import { printResult, reportError, say, warn } from "./terminal.ts";

const SLOTS_CHECK_MS = 500;

export class OwnJobs {
  readonly #host: Host;
  readonly #client: HttpClient;
  /** The end of each job that has not been seen to finish. */
  readonly #ends = new Map<string, Promise<unknown>>();
  #slots = 1;

  constructor(host: Host, http: ClusterHttp) {
    this.#host = host;
    this.#client = new HttpClient(http, warn);
    host.scope.every(SLOTS_CHECK_MS, () => void this.#addSlots().catch(ignore));
  }

  /** Prints what the job prints, from here on. With `atPrompt`, its failure is told at once, and not by `untilEnded`. */
  follow(jobId: string, atPrompt: boolean): void {
    const end = this.#client.wait(jobId, { onOutput: printResult }).then(
      () => this.#ends.delete(jobId),
      (error: unknown) => {
        const stoppedByUser = isMillraceError(error, "JOB_CANCELED");
        if (!stoppedByUser && !atPrompt) throw error;
        if (!stoppedByUser) reportError(error);
        this.#ends.delete(jobId);
      },
    );
    end.catch(ignore);
    this.#ends.set(jobId, end);
  }

  /** Rejects as soon as a job has failed, or `signal` is aborted. */
  async untilEnded(signal: AbortSignal): Promise<void> {
    if (this.#ends.size === 0) return;
    const running = (await this.#running()).length;
    if (running > 0)
      say(`Running ${plural(running, "job")} here until Ctrl-C. With --url, a job outlives the command.`);
    signal.throwIfAborted();
    await new Promise((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason));
      Promise.all(this.#ends.values()).then(resolve, reject);
    });
  }

  /** Lets the sinks tidy up before the cluster goes. */
  async cancel(): Promise<void> {
    if (this.#ends.size > 0) await Promise.all((await this.#running()).map((jobId) => this.#client.cancel(jobId)));
  }

  async #running(): Promise<string[]> {
    return (await this.#client.list()).flatMap(({ jobId, query, state }) => (query || hasEnded(state) ? [] : jobId));
  }

  /** Jobs and the current statement never wait for each other's slots. */
  async #addSlots(): Promise<void> {
    const jobs = (await this.#client.list()).filter(({ query, state }) => !query && !hasEnded(state));
    const needed = jobs.reduce((sum, { parallelism }) => sum + parallelism, 1);
    while (this.#slots < needed) {
      this.#slots++;
      await this.#host.addSupervisor();
    }
  }
}
