// Batches all work on the ConfigMap into compare-and-swaps.
import { isDeepStrictEqual } from "node:util";
import { deferred } from "../../base/deferred.ts";
import type { Scope } from "../../base/scope.ts";
import type { ConfigMap, ConfigMapClient } from "./client.ts";
import { Contents, leaseIn, type StoredLease } from "./contents.ts";
import { connectionError, contended, placeOf } from "./errors.ts";
import type { LeaseHistory } from "./lease-history.ts";

const MAX_SWAPS = 8;

/** Steps on the lease go first. Only a `commit` would give another answer if it were applied twice. */
export type StepKind = "lease" | "commit" | "other";

interface Step {
  kind: StepKind;
  lostSwaps: number;
  /** Works on the contents, and returns how to answer the caller should that work hold. */
  apply(contents: Contents): () => void;
  reject(error: unknown): void;
}

interface Snapshot {
  object: ConfigMap | undefined;
  lease: StoredLease;
  /** The stored lease does not know yet that its epoch is spent. */
  needsRepair: boolean;
}

/**
 * Runs steps on the ConfigMap, one request at a time. All steps that wait share the next compare-and-swap, so none
 * waits for another's turn. Each answer rests on a request that left after the step was asked for: a swap that
 * succeeded, which proves that the cached object was current, or else a read.
 */
export class Transactions {
  readonly #scope: Scope;
  readonly #client: ConfigMapClient;
  readonly #history: LeaseHistory;
  readonly #labels: Record<string, string>;
  readonly #waiting: Step[] = [];
  #cached: Snapshot | undefined;
  #draining = false;

  constructor(scope: Scope, client: ConfigMapClient, history: LeaseHistory, labels: Record<string, string>) {
    this.#scope = scope;
    this.#client = client;
    this.#history = history;
    this.#labels = labels;
  }

  /** Queues a step. `work` may run several times. If it throws, it must have changed nothing. */
  run<T>(kind: StepKind, work: (contents: Contents) => T): Promise<T> {
    const { promise, resolve, reject } = deferred<T>();
    const apply = (contents: Contents): (() => void) => {
      try {
        const result = work(contents);
        return () => resolve(result);
      } catch (error) {
        return () => reject(error);
      }
    };
    this.#waiting.push({ kind, lostSwaps: 0, apply, reject });
    if (!this.#draining) void this.#drain();
    return promise;
  }

  async #drain(): Promise<void> {
    this.#draining = true;
    // Steps that are asked for in the same turn share a request.
    await Promise.resolve();
    while (this.#waiting.length > 0) {
      const steps = this.#waiting.splice(0).sort((a, b) => Number(b.kind === "lease") - Number(a.kind === "lease"));
      try {
        this.#scope.throwIfClosed();
        await this.#round(steps);
      } catch (error) {
        for (const step of steps) step.reject(error);
      }
    }
    this.#draining = false;
  }

  async #round(steps: Step[]): Promise<void> {
    let draft = this.#cached && this.#draft(this.#cached, steps);
    if (!draft?.contents.changed) draft = this.#draft(await this.#read(), steps);
    const { base, contents, answers } = draft;
    if (contents.changed) {
      const { data } = contents;
      const outcome = await (base ? this.#client.replace(base, data) : this.#client.create(this.#labels, data));
      if ("metadata" in outcome) this.#remember(outcome);
      else if (!outcome.resent) return this.#again(steps);
      else if (!isDeepStrictEqual((await this.#read()).object?.data, data)) return this.#unsure(steps);
    }
    for (const answer of answers) answer();
  }

  #draft(
    { object, lease, needsRepair }: Snapshot,
    steps: readonly Step[],
  ): { base: ConfigMap | undefined; contents: Contents; answers: (() => void)[] } {
    const contents = new Contents(object, lease, placeOf(this.#client.target));
    // A process that never saw the deleted ConfigMap counts epochs from 1. This ends its term, and the next is higher.
    if (needsRepair) contents.setLease(lease);
    return { base: object, contents, answers: steps.map((step) => step.apply(contents)) };
  }

  #again(steps: Step[]): void {
    this.#cached = undefined;
    for (const step of steps) if (++step.lostSwaps === MAX_SWAPS) step.reject(contended(this.#client.target));
    this.#waiting.unshift(...steps.filter((step) => step.lostSwaps < MAX_SWAPS));
  }

  /** The write may have landed and been built upon. Worked out again, a commit could conflict with itself. */
  #unsure(steps: Step[]): void {
    const error = connectionError(this.#client.target.credentials, "the connection broke during a write");
    for (const step of steps) if (step.kind === "commit") step.reject(error);
    this.#again(steps.filter((step) => step.kind !== "commit"));
  }

  async #read(): Promise<Snapshot> {
    return this.#remember(await this.#client.get());
  }

  #remember(object: ConfigMap | undefined): Snapshot {
    if (object) {
      const stored = leaseIn(object, placeOf(this.#client.target));
      const lease = this.#history.replied(object.metadata.uid, stored);
      const metadata = { ...object.metadata, labels: { ...this.#labels, ...object.metadata.labels } };
      this.#cached = { object: { ...object, metadata }, lease, needsRepair: lease !== stored };
    } else {
      this.#cached = { object, lease: this.#history.missing(), needsRepair: false };
    }
    return this.#cached;
  }
}
