// Stands for election, renews the lease, and ends the term when the lease is in doubt.
import { assert } from "../base/assert.ts";
import { Changes } from "../base/changes.ts";
import { ignore } from "../base/deferred.ts";
import { codeOf, MillraceError, messageOf } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import { Outage } from "../base/outage.ts";
import type { Random } from "../base/random.ts";
import { retry } from "../base/retry.ts";
import type { Scope } from "../base/scope.ts";
import type { Leader, LeaderAddress } from "../protocol/cluster.ts";
import type { ElectionBackend, Grant } from "./backend.ts";
import { type JobLeaders, type LeaderServices, standaloneJobLeaders, type Term } from "./leader-services.ts";

// Shares of the lease. A gap of half of it, just ahead of a renewal, is over by 0.6, and the next renewal leaves by
// 0.7. Stepping down at 0.85 leaves the rest for clocks that run at different rates.
const RENEW_EVERY = 0.1;
const STEP_DOWN_AT = 0.85;

export interface ElectionOptions {
  backend: ElectionBackend;
  random: Random;
  log: Log;
  leaseMs: number;
  /** Whether a job's leadership follows the cluster's. Otherwise JobMasters are standalone. */
  recoversJobs: boolean;
}

export class Election implements LeaderServices {
  readonly jobs: JobLeaders;
  readonly #options: ElectionOptions;
  readonly #outage: Outage;
  /** A watch can be forbidden while all else works, so no other success ends this outage. */
  readonly #watchDenied: Outage;
  readonly #termChanges = new Changes();
  #term: Term | undefined;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#outage = new Outage(options.log, "The high-availability backend");
    this.#watchDenied = new Outage(options.log, "Watching the leader");
    this.jobs = !options.recoversJobs
      ? standaloneJobLeaders
      : {
          leaderIdFor: (term) => term.session.id,
          leaderOf: async () => this.#term?.session.id,
          watch: (scope, _jobId, listener) => {
            scope.onClose(this.#termChanges.listen(() => listener(this.#term?.session.id)));
          },
        };
  }

  watchLeader(scope: Scope, listener: (leader: Leader | undefined) => void): void {
    const report = (leader: Leader | undefined): void => {
      this.#outage.ended();
      this.#watchDenied.ended();
      listener(leader);
    };
    const trouble = (error: unknown): void =>
      (codeOf(error)?.endsWith("_FORBIDDEN") ? this.#watchDenied : this.#outage).failed(error);
    scope.onClose(this.#options.backend.watchLeader(report, trouble));
  }

  async compete(scope: Scope, address: LeaderAddress, lead: (term: Term) => void): Promise<void> {
    const { backend, random, leaseMs } = this.#options;
    const pollMs = Math.min(leaseMs * RENEW_EVERY, 500);
    const changes = new Changes();
    let vacated = false;
    this.watchLeader(scope, (leader) => {
      vacated ||= !leader;
      changes.notify();
    });

    let sessionId = "";
    try {
      for (;;) {
        sessionId = random.id();
        vacated = false;
        const sentAtMs = scope.clock.monotonic();
        const grant = await scope.guard(backend.acquire(sessionId, address)).catch((error: unknown) => {
          scope.throwIfClosed();
          this.#outage.failed(error);
          return "unknown" as const;
        });
        if (grant !== "unknown") this.#outage.ended();
        if (grant && grant !== "unknown") await this.#hold(scope, sessionId, grant, sentAtMs, lead);
        if (!grant) {
          await changes.until(scope, () => vacated, pollMs);
          continue;
        }
        assert(!this.#term, "the lease is given up while its term is still under way");
        // Resign also when the outcome is unknown: a lease that nobody serves would keep everyone waiting.
        await retry(scope, () => backend.resign(sessionId), { maxDelayMs: pollMs });
        // Standbys go first, in case the trouble lies with this process.
        await scope.sleep(pollMs);
      }
    } catch (error) {
      if (!scope.closed) throw error;
      await backend.resign(sessionId).catch(ignore);
    }
  }

  /** Resolves when the term has ended. */
  #hold(
    parent: Scope,
    id: string,
    { epoch, leaseMs }: Grant,
    sentAtMs: number,
    lead: (term: Term) => void,
  ): Promise<void> {
    assert(!this.#term, "a lease was won while the last term was still under way");
    const scope = parent.child();
    const { clock } = scope;
    const log = this.#options.log.with({ epoch });
    let deadlineMs = sentAtMs + leaseMs * STEP_DOWN_AT;

    const holds = (): boolean => {
      if (clock.monotonic() >= deadlineMs) scope.close(notLeader("its lease could not be renewed in time"));
      return !scope.closed;
    };
    const watchDeadline = (): void => {
      if (holds()) scope.after(Math.ceil(deadlineMs - clock.monotonic()), watchDeadline);
    };
    watchDeadline();
    if (scope.closed) return Promise.resolve();

    scope.every(leaseMs * RENEW_EVERY, () => {
      if (!holds()) return;
      const renewalSentAtMs = clock.monotonic();
      this.#options.backend.renew(id).then(
        (renewed) => {
          this.#outage.ended();
          if (!renewed) scope.close(notLeader("it has lost the lease"));
          else if (holds()) deadlineMs = Math.max(deadlineMs, renewalSentAtMs + leaseMs * STEP_DOWN_AT);
        },
        (error: unknown) => !scope.closed && this.#outage.failed(error),
      );
    });

    const term: Term = { session: { id, epoch }, scope, admits: (session) => session.id === id && holds() };
    const ended = new Promise<void>((resolve) => scope.onClose(resolve));
    scope.onClose(() => {
      if (!parent.closed) log.warn(messageOf(scope.reason));
      this.#setTerm(undefined);
    });
    log.info("This JobManager leads.");
    this.#setTerm(term);
    lead(term);
    return ended;
  }

  #setTerm(term: Term | undefined): void {
    this.#term = term;
    this.#termChanges.notify();
  }
}

export function notLeader(cause: string): MillraceError {
  return new MillraceError("LEADER_LOST", { message: `This JobManager stepped down: ${cause}.`, retry: "always" });
}
