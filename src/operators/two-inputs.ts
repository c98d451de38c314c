// What a keyed step with two inputs needs: its records tagged by side, and a way to wait for reference data.
import { type LibraryContext, LOADED, type RecordOrder, WAITING } from "../runtime/keyed-logic.ts";
import { Chained, type Operator, type Pump } from "../runtime/operator.ts";
import type { Key } from "../runtime/state/keys.ts";

export const LEFT = 0;
export const RIGHT = 1;

/** A record of one of several inputs. A batch holds those of one input alone. */
export type Tagged = { side: number; key: Key; record: unknown };

export const keyOfTagged = (tagged: unknown): Key => (tagged as Tagged).key;

/** The order of tagged records, given that of the records in them. At one time, the left side's come first. */
export function taggedOrder({ compare, recordOf }: RecordOrder): RecordOrder {
  return {
    compare: (a, b) => (a as Tagged).side - (b as Tagged).side || compare((a as Tagged).record, (b as Tagged).record),
    recordOf: (tagged) => recordOf((tagged as Tagged).record),
  };
}

/** Holds a record back. True if the record has been put aside, until the timer at LOADED fires. */
export function putAside(record: unknown, context: LibraryContext): boolean {
  if (context.watermark >= LOADED) return false;
  context.list(WAITING).push([record, context.time]);
  context.setTimer(LOADED);
  return true;
}

/** Gives each record that was put aside, with the context at its time. */
export function* takeAside(context: LibraryContext): Generator<unknown> {
  const list = context.list<[unknown, number]>(WAITING);
  const waiting = list[Symbol.iterator]();
  list.clear();
  for (let item = waiting.next(); !item.done; item = waiting.next()) {
    context.time = item.value[1];
    yield item.value[0];
  }
}

export class Rewatermark extends Chained implements Pump {
  readonly #map: (watermark: number) => number;
  #sent = Number.NEGATIVE_INFINITY;

  constructor(next: Operator, map: (watermark: number) => number) {
    super(next);
    this.#map = map;
  }

  push(records: unknown[], times: Float64Array | undefined): void {
    this.pump();
    this.next.push(records, times);
  }

  override watermark(time: number): void {
    this.#sent = Math.max(this.#sent, this.#map(time));
    this.next.watermark(this.#sent);
  }

  /** Reference data that is still being read holds the step back, however silent it is. */
  override idle(): void {
    this.pump();
    if (this.#sent > Number.NEGATIVE_INFINITY) this.next.idle();
  }

  pump(): boolean {
    if (this.#map(Number.NEGATIVE_INFINITY) <= this.#sent) return false;
    this.watermark(Number.NEGATIVE_INFINITY);
    return true;
  }
}
