// Which columns the watermark says something about. Steps that group or join by those can append, and free their state.
import type { ClosesAt } from "../../operators/tables/rows.ts";
import { isTimestamp } from "../../schema/values.ts";
import { columnsOf, type Expression, isCall } from "../plan/expression.ts";

export interface EventTime {
  /** Once the watermark has passed a value plus this many microseconds, any further row with that value is late. */
  reach: number;
  /** Columns of one family lie a fixed time apart, so that value plus reach is the same for all. */
  family: string;
  /** Whether it bounds a window. Only then has the author asked for groups that close. */
  window: boolean;
}

export type Times = readonly (EventTime | undefined)[];

/** An expression as another plus some microseconds. */
export function offsetOf(expression: Expression): [base: Expression, micros: number] {
  if (!isCall(expression, "$cast", "+", "-") || !isTimestamp(expression.type) || !isTimestamp(expression.args[0].type))
    return [expression, 0];
  const [time, interval] = expression.args;
  const [months, days, micros] = !interval
    ? [0, 0, 0]
    : (interval.op === "constant" && (interval.value as number[])) || [];
  if (months !== 0) return [expression, 0];
  const [base, offset] = offsetOf(time);
  return [base, offset + (expression.name === "-" ? -1 : 1) * (days * 86_400_000_000 + Number(micros))];
}

export function timeOf(expression: Expression, times: Times): EventTime | undefined {
  const [base, offset] = offsetOf(expression);
  const time = base.op === "column" ? times[base.index] : undefined;
  return time && { ...time, reach: time.reach - offset };
}

export function closing(at: number, { reach }: EventTime): ClosesAt {
  return (row) => Math.floor((Number(row[at]) + reach) / 1000);
}

/** Rows that a step holds until `by` closes, plus `delay`, are on time for that family alone. */
export function delayed(times: Times, by: EventTime, delay = 0): Times {
  return times.map((time) => (time?.family === by.family ? { ...time, reach: time.reach + delay } : undefined));
}

export function united(inputs: Times[]): Times {
  return inputs[0].map((_, index) => {
    const all = inputs.map((times) => times[index]);
    if (!all.every((time) => time !== undefined)) return undefined;
    const reach = Math.max(...all.map((time) => time.reach));
    return {
      reach,
      family: `(${all.map((time) => `${time.family} ${reach - time.reach}`)})`,
      window: all.every(({ window }) => window),
    };
  });
}

export interface TimeBounds {
  /** The left and the right column. */
  columns: [number, number];
  /** By side, how many microseconds past a row's time a match may lie. */
  ahead: [number, number];
}

/** The narrowest interval in which `conditions` keep a left and a right time together. The first `width` columns are the left's. */
export function boundsOf(conditions: Expression[], times: Times, width: number): TimeBounds | undefined {
  const found = new Map<string, TimeBounds>();
  for (const condition of conditions) {
    if (!isCall(condition, "=", "<", "<=", ">", ">=")) continue;
    const flipped = columnsOf(condition.args[0])[0] >= width;
    const [[left, leftOffset], [right, rightOffset]] = (flipped ? condition.args.toReversed() : condition.args).map(
      offsetOf,
    );
    if (
      left.op !== "column" ||
      right.op !== "column" ||
      left.index >= width ||
      right.index < width ||
      !times[left.index] ||
      !times[right.index]
    )
      continue;
    const name = `${left.index} ${right.index}`;
    const bounds = found.get(name) ?? {
      columns: [left.index, right.index],
      ahead: [Number.POSITIVE_INFINITY, Number.POSITIVE_INFINITY],
    };
    const leftIsLater = condition.name.startsWith(flipped ? "<" : ">");
    if (condition.name === "=" || leftIsLater) bounds.ahead[0] = Math.min(bounds.ahead[0], leftOffset - rightOffset);
    if (condition.name === "=" || !leftIsLater) bounds.ahead[1] = Math.min(bounds.ahead[1], rightOffset - leftOffset);
    found.set(name, bounds);
  }
  const widthOf = ({ ahead }: TimeBounds): number => ahead[0] + ahead[1];
  return [...found.values()]
    .filter((bounds) => Number.isFinite(widthOf(bounds)))
    .sort((a, b) => widthOf(a) - widthOf(b))[0];
}
