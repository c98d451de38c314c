// Gives the records of a clock window their time.
import { valueToBase64 } from "../../runtime/codec/general.ts";
import { type Barrier, Chained, type Operator } from "../../runtime/operator.ts";
import type { StatefulOperator } from "../../runtime/plan.ts";
import type { TaskContext } from "../../runtime/task-context.ts";

const TICK_MS = 100;
export const CLOCK_SIGNATURE = "clock";

/**
 * Stamps records with the clock. Its time never goes back, not even after a restore on a machine whose clock is behind,
 * so no record is late.
 */
export class ClockTime extends Chained implements StatefulOperator {
  readonly #id: string;
  readonly #task: TaskContext;
  #time = Number.NEGATIVE_INFINITY;
  #tickDue = false;
  #ended = false;

  constructor(next: Operator, id: string, task: TaskContext) {
    super(next);
    this.#id = id;
    this.#task = task;
  }

  restore(times: unknown[]): void {
    this.#time = Math.max(...(times as number[]));
    this.#task.scope.every(TICK_MS, () => {
      this.#tickDue = true;
      this.#task.wake();
    });
  }

  push(records: unknown[]): void {
    this.next.push(records, new Float64Array(records.length).fill(this.#now()));
  }

  pump(): boolean {
    if (!this.#tickDue || this.#ended) return false;
    this.#tickDue = false;
    this.next.watermark(this.#now() - 1);
    return true;
  }

  override watermark(): void {}

  override idle(): void {}

  override barrier(barrier: Barrier): void {
    barrier.add(this.#id, {
      kind: "stateful",
      signature: CLOCK_SIGNATURE,
      expendable: true,
      data: valueToBase64(this.#time),
    });
    this.next.barrier(barrier);
  }

  override end(): void {
    this.#ended = true;
    this.next.watermark(Number.POSITIVE_INFINITY);
    this.next.end();
  }

  #now(): number {
    this.#time = Math.max(this.#time, Math.floor(this.#task.scope.clock.now()));
    return this.#time;
  }
}
