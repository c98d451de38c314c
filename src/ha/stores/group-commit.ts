// Joins a term's writes into few transactions.
import { assert } from "../../base/assert.ts";
import { Changes } from "../../base/changes.ts";
import { type Deferred, deferred, ignore } from "../../base/deferred.ts";
import type { EntryBackend, Operation } from "../backend.ts";
import { notLeader } from "../election.ts";
import type { Term } from "../leader-services.ts";

// The limits of one transaction, well below ZooKeeper's 1 MB per request, and short enough not to hold up a renewal of
// the lease.
const MAX_OPERATIONS = 200;
const MAX_CHARACTERS = 128 * 1024;

export type WriteOutcome = "done" | "conflict";

interface Write {
  operations: readonly Operation[];
  canWait: boolean;
  outcome: Deferred<WriteOutcome>;
}

/** A term's writes. Those that arrive during one transaction share the next, in order. */
export class GroupCommit {
  readonly #backend: EntryBackend;
  readonly #term: Term;
  readonly #queue: Write[] = [];
  readonly #urgentWrites = new Changes();
  /** Until this time, writes that can wait gather for the next transaction. */
  #gatherUntilMs = -Infinity;
  #draining: Promise<void> | undefined;

  constructor(backend: EntryBackend, term: Term) {
    this.#backend = backend;
    this.#term = term;
  }

  /**
   * Writes the operations atomically. Rejects if the outcome is unknown, or if the term has ended. Being fenced ends
   * the term. A write that `canWait` is held back for up to the backend's `gatherMs`, unless one that cannot takes it
   * along.
   */
  write(operations: readonly Operation[], { canWait = false } = {}): Promise<WriteOutcome> {
    const outcome = deferred<WriteOutcome>();
    this.#queue.push({ operations, canWait, outcome });
    if (!canWait) this.#urgentWrites.notify();
    this.#draining ??= Promise.resolve().then(() => this.#drain());
    return outcome.promise;
  }

  /** Resolves when no transaction is under way. */
  async idle(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    const { scope } = this.#term;
    const isUrgent = (): boolean => this.#queue.some(({ canWait }) => !canWait);
    while (this.#queue.length > 0) {
      const waitMs = this.#gatherUntilMs - scope.clock.monotonic();
      // If the term ends meanwhile, the commit below rejects the writes.
      if (waitMs > 0) await this.#urgentWrites.until(scope, isUrgent, waitMs).catch(ignore);
      const group = this.#nextGroup();
      const { gatherMs } = this.#backend;
      if (gatherMs && group.some(({ canWait }) => canWait)) this.#gatherUntilMs = scope.clock.monotonic() + gatherMs;
      try {
        await this.#commit(group);
      } catch (error) {
        for (const { outcome } of group) outcome.reject(error);
      }
    }
    this.#draining = undefined;
  }

  #nextGroup(): Write[] {
    let [count, operations, characters] = [0, 0, 0];
    for (const write of this.#queue) {
      operations += write.operations.length;
      for (const operation of write.operations) characters += "value" in operation ? operation.value.length : 0;
      if (count > 0 && (operations > MAX_OPERATIONS || characters > MAX_CHARACTERS)) break;
      count++;
    }
    return this.#queue.splice(0, count);
  }

  async #commit(group: Write[]): Promise<void> {
    const { scope, session } = this.#term;
    scope.throwIfClosed();
    const result = await this.#backend.commit(
      session.epoch,
      group.flatMap((write) => write.operations),
    );
    if (result.kind === "fenced") {
      scope.close(notLeader("another has been elected"));
      throw scope.reason;
    }
    if (result.kind === "done") {
      for (const { outcome } of group) outcome.resolve("done");
      return;
    }
    // A failed precondition fails its own write alone. The others go again, ahead of newer ones.
    let end = 0;
    const culprit = group.find(({ operations }) => {
      end += operations.length;
      return result.index < end;
    });
    assert(culprit, `the backend refused operation ${result.index}, which was not sent`);
    culprit.outcome.resolve(result.kind);
    this.#queue.unshift(...group.filter((write) => write !== culprit));
  }
}
