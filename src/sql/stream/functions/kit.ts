// What DuckDB's functions in JavaScript have in common.
import { type Integer, rangeOf, type Value, type ValueType } from "../../../schema/values.ts";
import type { Call } from "../../plan/expression.ts";

/**
 * Takes no NULL, unless its name is in `TAKES_NULL`. It gives undefined for unusual input, and where DuckDB would fail.
 * DuckDB is then asked, so every edge case and every error is its own.
 */
export type Native = (...args: never[]) => Value | undefined;

/** By name. Each gives nothing for types that it does not know. */
export type Natives = Record<string, (call: Call, ...types: ValueType[]) => Native | undefined | false>;

export function fitting(type: ValueType): (value: Integer) => Integer | undefined {
  const [least, most] = rangeOf(type) as [Integer, Integer];
  const [low, high] = [Number(least), Number(most)];
  return (value) =>
    (typeof value === "number" ? value >= low && value <= high : value >= least && value <= most) ? value : undefined;
}

export function constantAt({ args }: Call, at: number): Value | undefined {
  const argument = args[at];
  return argument?.op === "constant" ? argument.value : undefined;
}

export function safe(value: number): number | undefined {
  return Number.isSafeInteger(value) ? value + 0 : undefined;
}

export function finite(value: number): number | undefined {
  return Number.isFinite(value) ? value : undefined;
}
