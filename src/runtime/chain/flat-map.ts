// The operator of `flatMap()`.
import { Backlog } from "../backlog.ts";
import { Emitter } from "../emitter.ts";
import type { Barrier, Operator, Pump, Times } from "../operator.ts";
import { HotLoop } from "../specialise.ts";
import { asIterable, failureIn, type Step } from "../step.ts";

type Callback = (record: unknown) => unknown;

/** How far one batch has been expanded. */
interface Expansion {
  records: unknown[];
  times: Times;
  index: number;
  /** The rest of the outputs of the record at `index`. */
  rest?: Iterator<unknown>;
}

/** One record may have any number of outputs, so this step pauses after each batch and lets what follows catch up. */
export class FlatMapOperator implements Operator, Pump {
  readonly #next: Operator;
  readonly #step: Step;
  readonly #output: Emitter;
  readonly #loop: HotLoop<[Callback, Emitter, typeof asIterable], (expansion: Expansion) => boolean>;
  readonly #backlog: Backlog;

  constructor(next: Operator, step: Step, callback: Callback, timed: boolean) {
    this.#next = next;
    this.#step = step;
    this.#backlog = new Backlog(next);
    this.#output = new Emitter(next, timed);
    this.#loop = new HotLoop(expandLoop, callback, this.#output, asIterable);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[], times: Times): void {
    const expansion: Expansion = { records, times, index: 0 };
    const expand = (): boolean => {
      try {
        if (!this.#loop.for(records.length)(expansion)) return false;
      } catch (error) {
        throw failureIn(this.#step, error, { record: records[expansion.index] });
      }
      this.#output.flush();
      return true;
    };
    this.#backlog.add(expand);
  }

  watermark(time: number): void {
    this.#backlog.add(() => this.#next.watermark(time));
  }

  barrier(barrier: Barrier): void {
    this.#backlog.add(() => this.#next.barrier(barrier));
  }

  end(): void {
    this.#backlog.add(() => this.#next.end());
  }

  idle(): void {
    this.#backlog.add(() => this.#next.idle());
  }

  pump(): boolean {
    return this.#backlog.pump();
  }
}

function expandLoop(
  callback: Callback,
  output: Emitter,
  iterable: typeof asIterable,
): (expansion: Expansion) => boolean {
  const SHORT = 64;
  return (expansion) => {
    const { records, times } = expansion;
    for (let filled = false; expansion.index < records.length; expansion.index++) {
      if (filled) return false;
      const time = times === undefined ? Number.NaN : times[expansion.index];
      if (expansion.rest === undefined) {
        const outputs = callback(records[expansion.index]);
        if (outputs === undefined || outputs === null) continue;
        if (Array.isArray(outputs) && outputs.length <= SHORT) {
          for (let j = 0; j < outputs.length; j++) filled = output.emit(outputs[j], time) || filled;
          continue;
        }
        expansion.rest = iterable(outputs)[Symbol.iterator]();
      }
      for (let item = expansion.rest.next(); !item.done; item = expansion.rest.next()) {
        if (output.emit(item.value, time)) return false;
      }
      expansion.rest = undefined;
    }
    return true;
  };
}
