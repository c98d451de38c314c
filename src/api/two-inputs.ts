import { type LibraryContext, LOADED, type RecordOrder, WAITING } from "../runtime/keyed-logic.ts";
import { Chained, type Operator, type Pump } from "../runtime/operator.ts";
import { MapOperator } from "../runtime/operators/stateless.ts";
import type { Key } from "../runtime/state/keys.ts";
import type { Step } from "../runtime/step.ts";
import type { Keyed, Tap } from "./plan-builder.ts";
import { waitFor } from "./source-waits.ts";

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

export function tag({ tap, keyOf, keyBy }: Keyed, side: number): Tap {
  const named = tap.builder.anonymous("tag", keyBy.step);
  return tap.builder.transform(
    tap,
    named,
    (next, step) => new MapOperator(next, step, (record) => ({ side, key: keyOf(record), record })),
  );
}

/** One keyed stream of `Tagged` records. */
export function both(left: Keyed, right: Keyed): Keyed {
  return { tap: left.tap.builder.union([tag(left, LEFT), tag(right, RIGHT)]), keyOf: keyOfTagged, keyBy: left.keyBy };
}

/**
 * Unites tagged records with reference data, such as rules or a table, whose times do not count. Data that ends holds the
 * watermark at its start until it has been read. Data that never ends does not hold it at all.
 */
export function withReference(main: Tap, reference: Tap, step: Step): Tap {
  const { builder } = main;
  const marked = (tap: Tap, map: (watermark: number) => number, timed: boolean): Tap =>
    builder.transform(tap, builder.anonymous("watermarks", step), (next) => new Rewatermark(next, map), timed);
  const end = Number.POSITIVE_INFINITY;
  if (reference.bounded) waitFor(main, reference, "end");
  return builder.union(
    [
      marked(main, (time) => Math.max(time, LOADED), main.timed),
      marked(reference, (time) => (time === end || !reference.bounded ? end : -end), false),
    ],
    main.timed,
  );
}

/** True if the record has been put aside, until the timer at LOADED fires. */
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

class Rewatermark extends Chained implements Pump {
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
