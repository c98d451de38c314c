// A lease as a stored record, and the rule for when it has run out.
import type { Clock } from "../base/clock.ts";
import type { Leader, LeaderAddress } from "../protocol/cluster.ts";

/** The election, for backends that offer only compare-and-swap. */
export interface Lease {
  epoch: number;
  holder?: { sessionId: string; address: LeaderAddress; leaseMs: number; renewals: number };
}

export function leaderOf({ epoch, holder }: Lease): Leader | undefined {
  return holder && { ...holder.address, session: { id: holder.sessionId, epoch } };
}

/** Judges expiry by how long this process has seen a lease unchanged, so that no two clocks need to agree. */
export class LeaseObserver {
  readonly #clock: Clock;
  #seen = "";
  #sinceMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether the lease is free. Call it with every lease that is read: the wait starts when a renewal is first seen. */
  isFree({ epoch, holder }: Lease): boolean {
    if (!holder) return true;
    const state = `${epoch}/${holder.renewals}`;
    if (state !== this.#seen) [this.#seen, this.#sinceMs] = [state, this.#clock.monotonic()];
    return this.#clock.monotonic() - this.#sinceMs >= holder.leaseMs;
  }
}
