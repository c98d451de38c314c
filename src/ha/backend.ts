// What the election and the stores need of a high-availability backend.
import type { Stop } from "../base/clock.ts";
import type { Leader, LeaderAddress } from "../protocol/cluster.ts";

/** One process's connection to ZooKeeper, Kubernetes or a local store. Every call settles within a bounded time. */
export interface Backend extends ElectionBackend, EntryBackend {
  close(): Promise<void>;
}

export interface Grant {
  epoch: number;
  /**
   * The length of the lease. Nobody else is granted the lease until this long after the last successful `acquire` or
   * `renew` was sent.
   */
  leaseMs: number;
}

export interface ElectionBackend {
  /** Takes the lease if it is free or has run out, and raises the epoch and publishes `address` in the same step. */
  acquire(sessionId: string, address: LeaderAddress): Promise<Grant | undefined>;
  /** Extends the lease. False if that session no longer holds the lease. Calls may overlap. */
  renew(sessionId: string): Promise<boolean>;
  /** Gives up the lease if that session holds it. */
  resign(sessionId: string): Promise<void>;
  /**
   * Reports who leads as soon as that is known, and then each change, never an older leader after a newer one.
   * While the backend cannot be reached it keeps trying, and tells `trouble` of each failure.
   */
  watchLeader(listener: (leader: Leader | undefined) => void, trouble: (error: unknown) => void): Stop;
}

export interface Entry {
  /** The entry's key, `folder/name`. Both parts consist of lower-case letters, digits and dashes. */
  key: string;
  value: string;
  /** 0 when created, and one more with each update. */
  version: number;
  /** The epochs that have locked the entry. */
  locks: number[];
}

/** One change to an entry. The comment on each kind gives its precondition. */
export type Operation =
  /** The key does not exist. Changes nothing. */
  | { kind: "absent"; key: string }
  /** The key does not exist. */
  | { kind: "create"; key: string; value: string }
  /** The entry has this version. */
  | { kind: "update"; key: string; value: string; version: number }
  /** The entry exists, and has no lock. */
  | { kind: "delete"; key: string }
  /** The entry exists, and the committing epoch has not locked it yet. */
  | { kind: "lock"; key: string }
  /** That epoch's lock exists. */
  | { kind: "unlock"; key: string; epoch: number };

export type CommitOutcome =
  | { kind: "done" }
  | { kind: "fenced" }
  /** The precondition of the operation at `index` failed. */
  | { kind: "conflict"; index: number };

export interface EntryBackend {
  /** Set by a backend that pays for each entry it keeps: once this many clean results have gathered, they move to storage. */
  readonly cleanResultLimit?: number;
  /** Set by a backend that pays for each commit: the least time between two commits of writes that can wait. */
  readonly gatherMs?: number;
  get(key: string): Promise<Entry | undefined>;
  /** The entries of a folder, without their locks, which would double the cost. */
  list(folder: string): Promise<Omit<Entry, "locks">[]>;
  /**
   * Applies all operations in order or none, and only if `epoch` is the latest, in one atomic step. No operations
   * make a check of the epoch. If it rejects, the outcome is unknown: the write may have landed, or land later.
   */
  commit(epoch: number, operations: readonly Operation[]): Promise<CommitOutcome>;
  /** The one write that is not fenced: removes that epoch's locks. `keys` has every entry that it may have locked. */
  release(epoch: number, keys: readonly string[]): Promise<void>;
}
