// Keeps epochs rising, even if the ConfigMap is deleted.
import { Changes } from "../../base/changes.ts";
import type { Clock } from "../../base/clock.ts";
import type { Leader } from "../../protocol/cluster.ts";
import { LeaseObserver, leaderOf } from "../lease.ts";
import { isSpent, type StoredLease } from "./contents.ts";

/** The newest lease that this process has seen, from replies and from the watch, and across deletions. */
export class LeaseHistory {
  readonly sightings = new Changes();
  readonly #observer: LeaseObserver;
  /** The ConfigMap's uid. Undefined while there is no ConfigMap. */
  #uid: string | undefined;
  #newest: StoredLease = { epoch: 0 };
  #spentEpoch = 0;

  constructor(clock: Clock) {
    this.#observer = new LeaseObserver(clock);
  }

  get newest(): StoredLease {
    return this.#newest;
  }

  get leader(): Leader | undefined {
    return isSpent(this.#newest) ? undefined : leaderOf(this.#newest);
  }

  /**
   * Notes the lease of a reply. Call it with every reply, in order. Returns the lease to act on: `stored`, unless that
   * has a spent epoch.
   */
  replied(uid: string, stored: StoredLease): StoredLease {
    const replaced = this.#moveTo(uid);
    const lease = this.#corrected(stored);
    this.#see(replaced || !isOlder(lease, this.#newest) ? lease : this.#newest);
    return lease;
  }

  /** Notes a reply that says there is no ConfigMap. Returns the lease to act on. */
  missing(): StoredLease {
    if (!this.#moveTo(undefined)) return this.#see(this.#newest);
    // The holder may not know yet, so its lease is waited out. A count that it never had starts that wait anew.
    const holder = this.#newest.holder && { ...this.#newest.holder, renewals: -1 };
    return this.#see({ epoch: this.#spentEpoch, spentEpoch: this.#spentEpoch, holder });
  }

  /**
   * Notes an event of the watch. False if it takes a read to make sense of the event: nothing tells which of two
   * ConfigMaps is the newer.
   */
  watched(uid: string, stored: StoredLease): boolean {
    if (uid !== this.#uid) return false;
    const lease = this.#corrected(stored);
    if (!isOlder(lease, this.#newest)) this.#see(lease);
    return true;
  }

  isFree(lease: StoredLease): boolean {
    if (!lease.holder) return true;
    // Only the newest lease has been timed.
    return !isOlder(lease, this.#newest) && !isOlder(this.#newest, lease) && this.#observer.isFree(lease);
  }

  #moveTo(uid: string | undefined): boolean {
    if (uid === this.#uid) return false;
    this.#uid = uid;
    this.#spentEpoch = highestEpoch(this.#newest);
    return true;
  }

  #corrected(stored: StoredLease): StoredLease {
    const spentEpoch = this.#spentEpoch;
    return stored.epoch <= spentEpoch && (stored.spentEpoch ?? 0) < spentEpoch ? { ...stored, spentEpoch } : stored;
  }

  #see(lease: StoredLease): StoredLease {
    this.#newest = lease;
    this.#observer.isFree(lease);
    this.sightings.notify();
    return lease;
  }
}

export function highestEpoch({ epoch, spentEpoch = 0 }: StoredLease): number {
  return Math.max(epoch, spentEpoch);
}

/** A resourceVersion is opaque, but each write of the lease moves it forward in this order. */
function isOlder(one: StoredLease, other: StoredLease): boolean {
  if (one.epoch !== other.epoch) return one.epoch < other.epoch;
  if ((one.spentEpoch ?? 0) !== (other.spentEpoch ?? 0)) return (one.spentEpoch ?? 0) < (other.spentEpoch ?? 0);
  return (one.holder?.renewals ?? Infinity) < (other.holder?.renewals ?? Infinity);
}
