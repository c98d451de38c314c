// The Kubernetes backend: a lease in a ConfigMap, and entries in a log that the same ConfigMap points to.
import type { Clock, Stop } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import { Scope } from "../../base/scope.ts";
import type { Leader, LeaderAddress } from "../../protocol/cluster.ts";
import type { Backend, CommitOutcome, Entry, Grant, Operation } from "../backend.ts";
import { ConfigMapClient } from "./client.ts";
import { type Contents, isSpent } from "./contents.ts";
import type { Target } from "./errors.ts";
import { LeaderWatch } from "./leader-watch.ts";
import { highestEpoch, LeaseHistory } from "./lease-history.ts";
import { LogFolder, type LogPlace } from "./log-folder.ts";
import { LoggedEntries } from "./logged-entries.ts";
import { Transactions } from "./transactions.ts";

// A request that hangs leaves time for several more before the leader has to step down.
const DEADLINE_SHARE = 0.2;
const MIN_DEADLINE_MS = 1_000;

/** One compare-and-swap both checks the epoch and moves the pointer. */
export class KubernetesBackend implements Backend {
  /** Results would swell every snapshot of the log, and with it the number of files that a new leader reads. */
  readonly cleanResultLimit = 32;
  /** Each commit is a revision in etcd, which the whole Kubernetes cluster shares. Checkpoints make 20 a second at most. */
  readonly gatherMs = 50;
  readonly #leaseMs: number;
  readonly #scope: Scope;
  readonly #history: LeaseHistory;
  readonly #transactions: Transactions;
  readonly #watch: LeaderWatch;
  readonly #entries: LoggedEntries;

  constructor(target: Target, log: LogPlace, clusterId: string, leaseMs: number, clock: Clock) {
    const deadlineMs = Math.max(MIN_DEADLINE_MS, Math.round(leaseMs * DEADLINE_SHARE));
    const labels = {
      "app.kubernetes.io/name": "millrace",
      "app.kubernetes.io/instance": clusterId,
      "app.kubernetes.io/component": "high-availability",
    };
    this.#leaseMs = leaseMs;
    this.#scope = new Scope(clock);
    this.#history = new LeaseHistory(clock);
    const client = new ConfigMapClient(this.#scope, target, deadlineMs);
    this.#transactions = new Transactions(this.#scope, client, this.#history, labels);
    this.#watch = new LeaderWatch(this.#scope, client, this.#transactions, this.#history);
    this.#entries = new LoggedEntries(target, this.#transactions, new LogFolder(this.#scope, log));
  }

  async acquire(sessionId: string, address: LeaderAddress): Promise<Grant | undefined> {
    if (this.#watch.live && !this.#history.isFree(this.#history.newest)) return undefined;
    const leaseMs = this.#leaseMs;
    let holdsEntries = false;
    const grant = await this.#transactions.run("lease", (contents) => {
      const { lease } = contents;
      holdsEntries = contents.holdsEntries;
      // An earlier try has landed, though its reply was lost.
      if (renewIn(contents, sessionId)) return { epoch: lease.epoch, leaseMs };
      if (!this.#history.isFree(lease)) return undefined;
      const epoch = Math.max(highestEpoch(lease), highestEpoch(this.#history.newest)) + 1;
      contents.setLease({ epoch, holder: { sessionId, address, leaseMs, renewals: 0 } });
      return { epoch, leaseMs };
    });
    // Each renewal would rewrite the entries that a ConfigMap of format 1 holds, also in a term that commits nothing.
    // If moving them to a log fails here, any later commit does it.
    if (grant && holdsEntries) this.commit(grant.epoch, []).catch(ignore);
    return grant;
  }

  renew(sessionId: string): Promise<boolean> {
    return this.#transactions.run("lease", (contents) => renewIn(contents, sessionId));
  }

  resign(sessionId: string): Promise<void> {
    return this.#transactions.run("lease", (contents) => {
      const { holder, ...vacant } = contents.lease;
      if (holder?.sessionId === sessionId) contents.setLease(vacant);
    });
  }

  watchLeader(listener: (leader: Leader | undefined) => void, trouble: (error: unknown) => void): Stop {
    return this.#watch.add(listener, trouble);
  }

  get(key: string): Promise<Entry | undefined> {
    return this.#entries.get(key);
  }

  list(folder: string): Promise<Entry[]> {
    return this.#entries.list(folder);
  }

  commit(epoch: number, operations: readonly Operation[]): Promise<CommitOutcome> {
    return this.#entries.commit(epoch, operations);
  }

  release(epoch: number): Promise<void> {
    return this.#entries.release(epoch);
  }

  async close(): Promise<void> {
    this.#scope.close();
  }
}

function renewIn(contents: Contents, sessionId: string): boolean {
  const { lease } = contents;
  if (lease.holder?.sessionId !== sessionId || isSpent(lease)) return false;
  contents.setLease({ ...lease, holder: { ...lease.holder, renewals: lease.holder.renewals + 1 } });
  return true;
}
