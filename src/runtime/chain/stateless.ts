// The operators of `map()` and `filter()`.
import { Chained, type Operator, type Times } from "../operator.ts";
import { HotLoop } from "../specialise.ts";
import { asyncCallback, failureIn, isThenable, type Step } from "../step.ts";

type Callback = (record: unknown) => unknown;
type Fail = (error: unknown, record: unknown) => unknown;

export function failWith(step: Step): Fail {
  return (error, record) => failureIn(step, error, { record });
}

export class MapOperator extends Chained {
  readonly #loop: HotLoop<[Callback, Fail], (records: unknown[]) => void>;
  readonly #fail: Fail;

  constructor(next: Operator, step: Step, callback: Callback) {
    super(next);
    this.#fail = failWith(step);
    this.#loop = new HotLoop(mapLoop, callback, this.#fail);
  }

  push(records: unknown[], times: Times): void {
    const first = records[0];
    this.#loop.for(records.length)(records);
    if (isThenable(records[0])) throw this.#fail(asyncCallback("The callback", Promise.allSettled(records)), first);
    this.next.push(records, times);
  }
}

function mapLoop(callback: Callback, fail: Fail): (records: unknown[]) => void {
  return (records) => {
    let i = 0;
    try {
      for (; i < records.length; i++) records[i] = callback(records[i]);
    } catch (error) {
      throw fail(error, records[i]);
    }
  };
}

type FilterLoop = (records: unknown[], times: Times) => unknown[];

export class FilterOperator extends Chained {
  readonly #loop: HotLoop<[Callback, Fail, (verdict: unknown) => boolean], FilterLoop>;

  constructor(next: Operator, step: Step, callback: Callback) {
    super(next);
    this.#loop = new HotLoop(filterLoop, callback, failWith(step), isTruthy);
  }

  push(records: unknown[], times: Times): void {
    const kept = this.#loop.for(records.length)(records, times);
    if (kept.length > 0) this.next.push(kept, times);
  }
}

function filterLoop(callback: Callback, fail: Fail, truthy: (verdict: unknown) => boolean): FilterLoop {
  return (records, times) => {
    // A new array: the source finds a failing record's line by its place in the old one.
    const kept = new Array<unknown>(records.length);
    let count = 0;
    let i = 0;
    try {
      for (; i < records.length; i++) {
        const verdict = callback(records[i]);
        if (verdict === false || (verdict !== true && !truthy(verdict))) continue;
        if (times !== undefined) times[count] = times[i];
        kept[count++] = records[i];
      }
    } catch (error) {
      throw fail(error, records[i]);
    }
    kept.length = count;
    return kept;
  };
}

/** A promise is truthy, so an async predicate would keep everything. */
function isTruthy(verdict: unknown): boolean {
  if (isThenable(verdict)) throw asyncCallback("The callback", verdict);
  return Boolean(verdict);
}
