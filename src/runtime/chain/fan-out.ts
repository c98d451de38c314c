import { copyValue } from "../codec/copy.ts";
import type { Barrier, Operator, Times } from "../operator.ts";
import { explainUnstorable, failureIn, type Step } from "../step.ts";

/** Feeds any number of branches. All but the last get copies, so none sees another's changes. */
export class FanOut implements Operator {
  readonly #branches: readonly Operator[];
  readonly #step: Step;

  readonly #shares: boolean;

  /** With `shares`, no branch changes a record, so none needs a copy. */
  constructor(branches: readonly Operator[], step: Step, shares = false) {
    this.#shares = shares;
    this.#branches = branches;
    this.#step = step;
  }

  get ready(): boolean {
    return this.#branches.every((branch) => branch.ready);
  }

  push(records: unknown[], times: Times): void {
    for (const branch of this.#branches) {
      if (branch === this.#branches.at(-1)) branch.push(records, times);
      else branch.push(this.#shares ? records.slice() : records.map(this.#copy), times?.slice(0, records.length));
    }
  }

  watermark(time: number): void {
    for (const branch of this.#branches) branch.watermark(time);
  }

  idle(): void {
    for (const branch of this.#branches) branch.idle();
  }

  barrier(barrier: Barrier): void {
    for (const branch of this.#branches) branch.barrier(barrier);
  }

  end(): void {
    for (const branch of this.#branches) branch.end();
  }

  readonly #copy = (record: unknown): unknown => {
    try {
      return copyValue(record, true);
    } catch (error) {
      const cause = explainUnstorable(error, "a record for several branches");
      throw failureIn(this.#step, cause, { record });
    }
  };
}
