// Turns the values of Parquet's types into those of a record, without rounding one.
import type { SchemaElement, SchemaTree } from "hyparquet";
import { variantConverter } from "./variant.ts";

type Convert = (value: unknown) => unknown;

export interface TimeOptions {
  nanoseconds: boolean;
  /** Dates, times of day and timestamps are text, with every digit. */
  asText?: boolean;
  /** Called when a Date cannot hold all of a time's digits. */
  onRounding(): void;
}

/** A sound value that a record cannot hold. Its message completes "The record has …". */
export class Unfit extends Error {}

/** A number holds any decimal of this many digits. */
const NUMBER_DIGITS = 15;
const DAY_MS = 86_400_000;
const NANOS = { MILLIS: 1_000_000n, MICROS: 1_000n, NANOS: 1n };
const JULIAN_DAY_OF_1970 = 2_440_588n;
/** What DuckDB and PostgreSQL store for an infinite timestamp, with either sign. */
const INFINITE_TIME = 2n ** 63n - 1n;

/** Hides the types that hyparquet would round, or would decode into one Date for many rows. */
export function withRawValues(schema: SchemaElement[]): SchemaElement[] {
  return schema.map((element): SchemaElement => {
    if (is(element, "VARIANT") || is(element, "INTERVAL") || is(element, "BSON"))
      return { ...element, converted_type: undefined, logical_type: undefined };
    if (is(element, "ENUM")) return { ...element, converted_type: "UTF8" };
    if (is(element, "JSON")) return { ...element, converted_type: "JSON" };
    const raw = is(element, "DECIMAL") || is(element, "DATE") || unitOf(element) || element.type === "INT96";
    // Without any annotation, INT96 would be decoded all the same.
    return raw ? { ...element, converted_type: "INT_64", logical_type: undefined } : element;
  });
}

/** Turns a column's values, decoded by `withRawValues`, into a record's. */
export function converterFor(node: SchemaTree, times: TimeOptions): Convert {
  const convert = node.children.length === 0 ? leaf(node.element, times) : group(node, times);
  const one: Convert = (value) => (value === null || value === undefined ? null : convert(value));
  if (node.element.repetition_type !== "REPEATED") return one;
  return (value) => (Array.isArray(value) ? value.map(one) : one(value));
}

function group(node: SchemaTree, times: TimeOptions): Convert {
  const { element, children } = node;
  if (is(element, "VARIANT")) {
    return variantConverter(node, {
      column: (shredded) => converterFor(shredded, times),
      integer: toInteger,
      decimal: (value, scale) => toDecimal(value, String(value < 0n ? -value : value).length, scale),
      date: (days) => toDate(days * DAY_MS),
      time: (nanos) => toTime(nanos, times),
    });
  }
  const [inner] = children;
  if (is(element, "LIST")) {
    // Old writers repeat the element itself, without a group around it.
    const bare = inner.children.length !== 1 || ["array", `${element.name}_tuple`].includes(inner.element.name);
    if (bare) return converterFor(inner, times);
    const convert = converterFor(inner.children[0], times);
    return (value) => (value as unknown[]).map(convert);
  }
  const ofMap = is(element, "MAP") && inner.children[1] && converterFor(inner.children[1], times);
  const keyOf = ofMap ? keyConverter(inner.children[0]) : (name: string): string => name;
  const byName = new Map(children.map((child) => [child.element.name, converterFor(child, times)]));
  return (value) =>
    Object.fromEntries(
      Object.entries(value as object).map(([name, field]) => {
        const convert = ofMap || byName.get(name);
        return [keyOf(name), convert ? convert(field) : field];
      }),
    );
}

/** The library has made text of each raw key. Keys keep every digit, so that no two become one. */
function keyConverter({ element, children }: SchemaTree): (key: string) => string {
  const bytesOf = (key: string): Uint8Array => Uint8Array.from(key.split(",").filter(Boolean), Number);
  const isBytes = element.type?.endsWith("BYTE_ARRAY");
  const unit = unitOf(element);
  if (children.length > 0) {
    return () => {
      throw new Unfit("a map whose keys are lists or structs");
    };
  }
  if (unit) return (key) => timeText(BigInt(key) * NANOS[unit]);
  if (element.type === "INT96") return (key) => timeText(nanosOfInt96(BigInt(key)));
  if (is(element, "DATE"))
    return (key) =>
      toDate(Number(key) * DAY_MS)
        .toISOString()
        .split("T")[0];
  if (is(element, "DECIMAL"))
    return (key) => decimalText(isBytes ? unscaled(bytesOf(key)) : BigInt(key), digitsOf(element).scale);
  if (is(element, "INTERVAL")) return (key) => JSON.stringify(toInterval(bytesOf(key)));
  const isBinary = isBytes && !element.converted_type && !element.logical_type;
  return isBinary ? (key) => Buffer.from(bytesOf(key)).toString("base64") : (key) => key;
}

function timeAsText(element: SchemaElement): Convert | undefined {
  const { logical_type: logical, converted_type: converted } = element;
  const unit = unitOf(element);
  const zone = logical?.type === "TIMESTAMP" && !logical.isAdjustedToUTC ? "" : "Z";
  if (unit) return (value) => timeText(finite(value as bigint) * NANOS[unit]).replace("Z", zone);
  if (element.type === "INT96") return (value) => timeText(nanosOfInt96(value as bigint)).replace("Z", "");
  if (is(element, "DATE"))
    return (value) =>
      toDate((value as number) * DAY_MS)
        .toISOString()
        .split("T")[0];
  const ofDay = logical?.type === "TIME" ? logical.unit : /^TIME_(MILLIS|MICROS)$/.exec(converted ?? "")?.[1];
  if (!ofDay) return undefined;
  return (value) => timeText(BigInt(value as number) * NANOS[ofDay as keyof typeof NANOS]).slice(11, -1);
}

function leaf(element: SchemaElement, times: TimeOptions): Convert {
  const text = times.asText && timeAsText(element);
  if (text) return text;
  const unit = unitOf(element);
  if (unit) return (value) => toTime(finite(value as bigint) * NANOS[unit], times);
  if (element.type === "INT96") return (value) => toTime(nanosOfInt96(value as bigint), times);
  if (is(element, "DATE")) return (value) => toDate((value as number) * DAY_MS);
  if (is(element, "INTERVAL")) return (value) => toInterval(value as Uint8Array);
  if (is(element, "DECIMAL")) {
    const { precision, scale } = digitsOf(element);
    return (value) => toDecimal(unscaled(value), precision, scale);
  }
  if (element.type === "INT64") return (value) => toInteger(value as bigint);
  // Rows share the objects of a dictionary, and bytes are views of a whole page.
  if (is(element, "JSON")) return (value) => structuredClone(value);
  return (value) => (value instanceof Uint8Array ? new Uint8Array(value) : value);
}

function is({ converted_type, logical_type }: SchemaElement, type: string): boolean {
  return converted_type === type || logical_type?.type === type;
}

function unitOf({ converted_type, logical_type }: SchemaElement): keyof typeof NANOS | undefined {
  if (logical_type?.type === "TIMESTAMP") return logical_type.unit;
  if (converted_type === "TIMESTAMP_MILLIS") return "MILLIS";
  return converted_type === "TIMESTAMP_MICROS" ? "MICROS" : undefined;
}

function toTime(nanos: bigint, { nanoseconds, onRounding }: TimeOptions): Date | bigint {
  if (nanoseconds) return nanos;
  const rest = nanos % NANOS.MILLIS;
  if (rest !== 0n) onRounding();
  return toDate(Number(nanos / NANOS.MILLIS) - (rest < 0n ? 1 : 0));
}

function finite(time: bigint): bigint {
  if (time >= INFINITE_TIME || time <= -INFINITE_TIME) throw new Unfit("an infinite time, which no Date can hold,");
  return time;
}

function toDate(ms: number): Date {
  const date = new Date(ms);
  if (Number.isNaN(date.getTime())) throw new Unfit("a date that is infinite, or too far off for a Date,");
  return date;
}

function timeText(nanos: bigint): string {
  const rest = ((nanos % NANOS.MILLIS) + NANOS.MILLIS) % NANOS.MILLIS;
  const finer = String(rest).padStart(6, "0").replace(/0+$/, "");
  return toDate(Number((nanos - rest) / NANOS.MILLIS))
    .toISOString()
    .replace("Z", `${finer}Z`);
}

/** A month and a day have no fixed length, so the three stay apart. */
function toInterval(bytes: Uint8Array): { months: number; days: number; milliseconds: number } {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return { months: view.getUint32(0, true), days: view.getUint32(4, true), milliseconds: view.getUint32(8, true) };
}

function toInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function toDecimal(value: bigint, precision: number, scale: number): number | string {
  return Math.max(precision, scale) <= NUMBER_DIGITS ? Number(value) / 10 ** scale : decimalText(value, scale);
}

function digitsOf(element: SchemaElement): { precision: number; scale: number } {
  const { precision = 0, scale = 0 } = element.logical_type?.type === "DECIMAL" ? element.logical_type : element;
  return { precision, scale };
}

function nanosOfInt96(value: bigint): bigint {
  return ((value >> 64n) - JULIAN_DAY_OF_1970) * BigInt(DAY_MS) * NANOS.MILLIS + BigInt.asUintN(64, value);
}

function unscaled(value: unknown): bigint {
  if (!(value instanceof Uint8Array)) return BigInt(value as number | bigint);
  const unsigned = value.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return BigInt.asIntN(value.length * 8, unsigned);
}

function decimalText(value: bigint, scale: number): string {
  if (scale === 0) return String(value);
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
