// The orders of min, max and top. None leaves a tie between values that differ, so arrival order decides nothing.
import { kindOf } from "../../runtime/codec/kinds.ts";
import { compareDecimals, type Decimal, decimalOf, isDecimalText, parseDecimal } from "./decimal.ts";
import type { Numeric } from "./total.ts";

/** Text is a decimal, or a date in ISO 8601 as PostgreSQL and SQL results give it. */
export type Ordered = Numeric | Date;

const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)\.(\d+))?(Z|[+-]\d\d:\d\d)?)?$/;

export function isOrdered(value: unknown): value is Ordered {
  if (typeof value === "number") return !Number.isNaN(value);
  if (typeof value === "string") return isDecimalText(value) || !Number.isNaN(instantOf(value)[0]);
  return typeof value === "bigint" || (value instanceof Date && !Number.isNaN(value.getTime()));
}

export function isDate(value: Ordered): value is Date | string {
  return typeof value === "object" || (typeof value === "string" && ISO_DATE.test(value));
}

/** Compares by size or by time, so `1` equals `"1.0"`. NaN if only one of them is a date. */
export function compareValues(a: Ordered, b: Ordered): number {
  if (typeof a === "number" && typeof b === "number") return ascending(a, b);
  if (isDate(a) || isDate(b)) {
    if (!isDate(a) || !isDate(b)) return Number.NaN;
    const [first, second] = [instantOf(a), instantOf(b)];
    return ascending(first[0], second[0]) || ascending(first[1], second[1]);
  }
  // Rounding to a double never reverses an order, so the digits only matter where it ends in a tie.
  const rounded = ascending(Number(a), Number(b));
  if (rounded !== 0 || a === b) return rounded;
  if (typeof a === "number" && !Number.isFinite(a)) return Math.sign(a);
  if (typeof b === "number" && !Number.isFinite(b)) return -Math.sign(b);
  return compareDecimals(exactly(a), exactly(b));
}

/** Compares any plain data, by type and then by content, field by field. */
export function compareData(a: unknown, b: unknown): number {
  if (Object.is(a, b)) return 0;
  const type = typeOf(a);
  if (type !== typeOf(b)) return ascending(type, typeOf(b));
  if (typeof a === "number" && typeof b === "number")
    // NaN comes last, and -0 before 0.
    return Number.isNaN(a) ? 1 : Number.isNaN(b) ? -1 : ascending(a, b) || ascending(1 / a, 1 / b);
  if (typeof a !== "object") return typeof a === "symbol" ? 0 : ascending(a, b);
  const [first, second] = [contentOf(a as object), contentOf(b as object)];
  for (let at = 0; at < first.length && at < second.length; at++) {
    const order = compareData(first[at], second[at]);
    if (order !== 0) return order;
  }
  return first.length - second.length;
}

function ascending<T>(a: T, b: T): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

function exactly(value: Numeric): Decimal {
  if (typeof value === "string") return parseDecimal(value) as Decimal;
  return typeof value === "number" ? decimalOf(value) : { units: value, scale: 0 };
}

/** Epoch milliseconds, and the fraction of the next one. Text without a zone is in UTC. */
function instantOf(date: Date | string): [ms: number, fraction: number] {
  if (typeof date !== "string") return [date.getTime(), 0];
  const [, day, time = "00:00", digits = "", zone = "Z"] = ISO_DATE.exec(date) ?? [];
  if (day === undefined) return [Number.NaN, 0];
  return [
    Date.parse(`${day}T${time}${zone}`) + Number(digits.padEnd(3, "0").slice(0, 3)),
    Number(`0.${digits.slice(3)}`),
  ];
}

function typeOf(value: unknown): string {
  if (typeof value !== "object") return typeof value;
  return value === null ? "null" : (kindOf(value) ?? "instance");
}

function contentOf(value: object): ArrayLike<unknown> {
  switch (kindOf(value)) {
    case "object":
    case "bare-object": {
      const content: unknown[] = [];
      for (const name in value) content.push(name, (value as Record<string, unknown>)[name]);
      return content;
    }
    case "map":
    case "set":
      return [...(value as Iterable<unknown>)];
    case "date":
      return [(value as Date).getTime()];
    case undefined:
      // The next exchange or checkpoint refuses this value.
      return [];
    default:
      return value as ArrayLike<unknown>;
  }
}
