// Gets the event times of a source's records, and refuses numbers that cannot be milliseconds.
import { isMillraceError, MillraceError, messageOf } from "../../base/errors.ts";
import { failWith } from "../chain/stateless.ts";
import { MAX_TIME, notAnEventTime, toEventTime } from "../event-time.ts";
import type { SourceNode } from "../plan.ts";
import type { SkippedRecord } from "../source.ts";
import { HotLoop } from "../specialise.ts";
import { failureIn, type StepFailure } from "../step.ts";
import type { Batch } from "./split-reader.ts";

type Callback = (record: unknown) => unknown;
type StampLoop = (records: unknown[]) => Float64Array;

/** How many times it takes to judge their unit. One odd record is no verdict on a source that goes on. */
const ENOUGH_TIMES = { batch: 8, checkpoint: 2, end: 1 };
export type Occasion = keyof typeof ENOUGH_TIMES;

export class SourceTimes {
  readonly #node: SourceNode;
  readonly #timeOf: Callback;
  readonly #stamp: HotLoop<[Callback, typeof toEventTime, ReturnType<typeof failWith>], StampLoop>;
  /** The first times of a fresh start, for as long as all of them look like another unit. */
  #suspects: number[] | undefined;
  /** The first time that is text. Such a time is no time, so a source that skips would skip every record. */
  #digits: string | undefined;

  constructor(node: SourceNode, eventTime: Callback, fresh: boolean) {
    const { timeUnit, step } = node;
    this.#node = node;
    this.#timeOf = timeUnit === undefined ? eventTime : (record) => toEventTime(eventTime(record), timeUnit);
    this.#suspects = fresh && timeUnit === undefined ? [] : undefined;
    this.#stamp = new HotLoop(stampLoop, this.#timeOf, toEventTime, failWith({ ...step, external: false }));
  }

  /** Gives the records that have a time, with their times. The others go to `skipped`, if the source skips any. */
  stamp(batch: Batch, skipped: SkippedRecord[]): [Batch, Float64Array] {
    const { records } = batch;
    const first = this.#suspects && this.#stampFirst(records);
    if (first) return [batch, first];
    try {
      return [batch, this.#stamp.for(records.length)(records)];
    } catch (error) {
      const { cause } = error as StepFailure;
      if (!this.#node.source.skipsBadRecords || (isMillraceError(cause) && cause.code === "ASYNC_CALLBACK"))
        throw error;
      return this.#stampEach(batch, skipped);
    }
  }

  /** A record's time, or NaN if it has none. */
  timeOrNaN(record: unknown): number {
    try {
      return toEventTime(this.#timeOf(record));
    } catch {
      return Number.NaN;
    }
  }

  judgeUnit(occasion: Occasion): void {
    if (!this.#suspects || this.#suspects.length < ENOUGH_TIMES[occasion]) return;
    const error = this.#digits ? notAnEventTime(this.#digits) : unlikelyUnit(this.#suspects[0]);
    throw failureIn({ ...this.#node.step, external: false }, error);
  }

  /** Stamps records while their unit is in doubt. It gives nothing if one has no time, for the usual way to report. */
  #stampFirst(records: unknown[]): Float64Array | undefined {
    const values = records.map((record) => this.#valueOrNaN(record));
    for (const value of values) {
      const digits = typeof value === "string" && /^\d{10,30}(\.\d+)?$/.test(value);
      const time = typeof value === "number" || typeof value === "bigint" || digits ? Number(value) : 1;
      // Programs write 0 or -1 for a time that they do not know.
      if (Number.isNaN(time) || time === 0 || time === -1) continue;
      if (digits && this.#node.source.skipsBadRecords) this.#digits ??= value;
      if ((time >= 1e9 && time <= 4e9) || time > 1e13 || this.#digits) this.#suspects?.push(time);
      else this.#suspects = undefined;
      if (!digits && this.#digits) this.#suspects = undefined;
    }
    // Nanoseconds are beyond any date, so they cannot wait for more evidence.
    this.judgeUnit(this.#suspects?.some((time) => time > MAX_TIME) ? "end" : "batch");
    try {
      return Float64Array.from(values, (value) => toEventTime(value));
    } catch {
      return undefined;
    }
  }

  #valueOrNaN(record: unknown): unknown {
    try {
      return this.#timeOf(record) ?? Number.NaN;
    } catch {
      return Number.NaN;
    }
  }

  #stampEach({ records, position, locate }: Batch, skipped: SkippedRecord[]): [Batch, Float64Array] {
    const kept: number[] = [];
    const times = new Float64Array(records.length);
    for (const [index, record] of records.entries()) {
      try {
        times[kept.length] = toEventTime(this.#timeOf(record));
        kept.push(index);
      } catch (error) {
        const place = locate?.(index);
        skipped.push({ reason: `${place ?? "A record"} has no event time: ${messageOf(error)}`, record, place });
      }
    }
    const rest = { records: kept.map((index) => records[index]), position };
    return [{ ...rest, locate: locate && ((index) => locate(kept[index])) }, times];
  }
}

function stampLoop(eventTime: Callback, convert: typeof toEventTime, fail: ReturnType<typeof failWith>): StampLoop {
  return (records) => {
    const times = new Float64Array(records.length);
    let i = 0;
    try {
      for (; i < records.length; i++) {
        const time = eventTime(records[i]);
        times[i] = typeof time === "number" && Math.abs(time) <= 8.64e15 ? Math.floor(time) : convert(time);
      }
    } catch (error) {
      throw fail(error, records[i]);
    }
    return times;
  };
}

function unlikelyUnit(time: number): MillraceError {
  const likely = time <= 4e9 ? "s" : time < 1e17 ? "us" : "ns";
  const remedy = /^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d([0-5]\d){0,2}(\d{3})?$/.test(String(time))
    ? 'If their digits are a date and a time, make eventTime return text such as "2024-01-03T23:15:00Z". Otherwise give read() a timeUnit'
    : `They look like timeUnit: "${likely}". Give read() a timeUnit`;
  return new MillraceError("BAD_EVENT_TIME", {
    message: `The first event times, read as milliseconds, all lie ${time <= 4e9 ? "early in 1970" : "after the year 2286"}.`,
    fix: `${remedy}: "s", "ms", "us" or "ns".`,
  });
}
