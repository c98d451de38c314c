import type { SchemaElement, SchemaTree } from "hyparquet";

type Convert = (value: unknown) => unknown;

export interface TimeOptions {
  nanoseconds: boolean;
  /** Called when a Date cannot hold all of a time's digits. */
  onRounding(): void;
}

/** A number holds any decimal of this many digits. */
const NUMBER_DIGITS = 15;
const DAY_MS = 86_400_000;
const NANOS = { MILLIS: 1_000_000n, MICROS: 1_000n, NANOS: 1n };
const JULIAN_DAY_OF_1970 = 2_440_588n;

/** Hides the types that hyparquet would round, or would decode into one Date for many rows. */
export function withRawValues(schema: SchemaElement[]): SchemaElement[] {
  return schema.map((element): SchemaElement => {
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

function group({ element, children }: SchemaTree, times: TimeOptions): Convert {
  if (is(element, "VARIANT")) return (value) => value;
  const [inner] = children;
  if (is(element, "LIST")) {
    // Old writers repeat the element itself, without a group around it.
    const bare = inner.children.length !== 1 || ["array", `${element.name}_tuple`].includes(inner.element.name);
    if (bare) return converterFor(inner, times);
    const convert = converterFor(inner.children[0], times);
    return (value) => (value as unknown[]).map(convert);
  }
  const ofMap = is(element, "MAP") && inner.children[1] && converterFor(inner.children[1], times);
  const byName = new Map(children.map((child) => [child.element.name, converterFor(child, times)]));
  return (value) =>
    Object.fromEntries(
      Object.entries(value as object).map(([name, field]) => {
        const convert = ofMap || byName.get(name);
        return [name, convert ? convert(field) : field];
      }),
    );
}

function leaf(element: SchemaElement, times: TimeOptions): Convert {
  const unit = unitOf(element);
  if (unit) return (value) => toTime((value as bigint) * NANOS[unit], times);
  if (element.type === "INT96") return (value) => toTime(nanosOfInt96(value as bigint), times);
  if (is(element, "DATE")) return (value) => new Date((value as number) * DAY_MS);
  if (is(element, "DECIMAL")) {
    const { precision = 0, scale = 0 } = element.logical_type?.type === "DECIMAL" ? element.logical_type : element;
    if (precision <= NUMBER_DIGITS) return (value) => Number(unscaled(value)) / 10 ** scale;
    return (value) => decimalText(unscaled(value), scale);
  }
  if (element.type === "INT64") return (value) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);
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
  return new Date(Number(nanos / NANOS.MILLIS) - (rest < 0n ? 1 : 0));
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
