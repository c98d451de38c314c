// The values of Debezium's JSON: times that are counts, decimals that are bytes, and large values that are left out.
import { isObject, Misfit, NumberText } from "../schema/convert.ts";
import { foldName } from "../schema/names.ts";
import type { LogicalType, Row } from "../schema/types.ts";

/** A field in Kafka Connect's schema. */
export interface FieldSchema {
  field?: string;
  name?: string;
  fields?: FieldSchema[];
  items?: FieldSchema;
  parameters?: { scale?: string };
}

/** `exact` gives the value with its numbers as they are written. */
type Decode = (value: unknown, exact: () => unknown) => unknown;

/** A value whose meaning only the schema tells. The rest of its column is no better, so it is never skipped. */
export class Undecodable extends Misfit {}

const DAY_NANOS = 86_400_000_000_000n;
const BASE64 = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}[A-Za-z\d+/=][A-Za-z\d+/=])$/;
const SCHEMAS = "Set value.converter.schemas.enable=true";
const NO_UNIT = `Without its schema, a count of Debezium's has no unit. ${SCHEMAS}, or declare the column BIGINT and compute the time from it.`;
const NO_SCALE = `Without its schema, a decimal that Debezium writes as base64 has no scale. ${SCHEMAS}. With decimal.handling.mode=string, declare the column STRING and cast it.`;

/** Nanoseconds in the unit of each of the types that count time, and the part of a timestamp's text that they stand for. */
const TIME_TYPES: Record<string, [nanos: bigint, part: "date" | "time" | "both"]> = {
  Date: [DAY_NANOS, "date"],
  Time: [1_000_000n, "time"],
  MicroTime: [1_000n, "time"],
  NanoTime: [1n, "time"],
  Timestamp: [1_000_000n, "both"],
  MicroTimestamp: [1_000n, "both"],
  NanoTimestamp: [1n, "both"],
};

const UNAVAILABLE = "__debezium_unavailable_value";
const UNAVAILABLE_BYTES = Buffer.from(UNAVAILABLE);
/** As text, as base64, as hex, as the UUID of that name, and as an hstore. */
const UNAVAILABLE_TEXTS = [
  UNAVAILABLE,
  UNAVAILABLE_BYTES.toString("base64"),
  UNAVAILABLE_BYTES.toString("hex"),
  "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
  `{"${UNAVAILABLE}":"${UNAVAILABLE}"}`,
];

/** Whether it is what Debezium puts for a large value that PostgreSQL left out of its log, since it did not change. */
export function isUnavailable(value: unknown): boolean {
  if (typeof value === "string") return UNAVAILABLE_TEXTS.includes(value);
  if (!Array.isArray(value)) return isObject(value) && Object.hasOwn(value, UNAVAILABLE);
  if (value.length === 1) return isUnavailable(value[0]);
  return value.length === UNAVAILABLE_BYTES.length && value.every((item, at) => item === UNAVAILABLE_BYTES[at]);
}

/** A copy with text in the place of counts and bytes. What cannot be decoded stays, for its column to refuse. */
export function bySchema(value: unknown, schema: FieldSchema | undefined): unknown {
  if (value === null || !schema) return value;
  if (Array.isArray(value)) return value.map((item) => bySchema(item, schema.items));
  const type = typeof schema.name === "string" ? schema.name.slice(schema.name.lastIndexOf(".") + 1) : "";
  if (type === "VariableScaleDecimal") return scaledText(value) ?? value;
  if (isObject(value)) {
    const copy = { ...value };
    for (const inner of Array.isArray(schema.fields) ? schema.fields : [])
      if (inner?.field && Object.hasOwn(copy, inner.field)) copy[inner.field] = bySchema(copy[inner.field], inner);
    return copy;
  }
  if (type === "Decimal" && typeof value === "string") return decimalText(value, Number(schema.parameters?.scale));
  if (!Object.hasOwn(TIME_TYPES, type) || !isCount(value)) return value;
  return timeText(BigInt(textOf(value)), ...TIME_TYPES[type]) ?? `${textOf(value)} (${schema.name})`;
}

/**
 * For a message without a schema: decodes what the declared type leaves no doubt about, and throws an `Undecodable` for
 * the rest. Undefined for a type whose values need neither.
 */
export function byType(logical: LogicalType, path: string): Decode | undefined {
  const { type, elementType, fields } = logical;
  const refuse = (value: unknown, hint: string): never => {
    throw Object.assign(new Undecodable(logical, value, hint), { path });
  };
  if (elementType) {
    const decode = byType(elementType, path);
    return (
      decode &&
      ((value, exact) =>
        Array.isArray(value) ? value.map((item, at) => decode(item, () => (exact() as unknown[])[at])) : value)
    );
  }
  if (fields) return fieldsByType(fields.map(({ name, fieldType }) => [name, byType(fieldType, `${path}.${name}`)]));
  if (type === "DATE")
    return (value) =>
      isCount(value) ? (timeText(BigInt(textOf(value)), DAY_NANOS, "date") ?? `${textOf(value)} days`) : value;
  if (type.startsWith("TIME")) return (value) => (isCount(value) ? refuse(value, NO_UNIT) : value);
  if (!/^(DECIMAL|DOUBLE|FLOAT|\w*INT|INTEGER)$/.test(type)) return undefined;
  const isFloating = type === "DOUBLE" || type === "FLOAT";
  return (value, exact) => {
    if (typeof value !== "string") return scaledText(value) ?? value;
    // Base64 may be all digits, as "1234" is for -2658824. A long number, though, is text only since it was parsed.
    const mayBeBytes = BASE64.test(value) && !(isFloating && value === "Infinity") && typeof exact() === "string";
    return mayBeBytes ? refuse(value, NO_SCALE) : value;
  };
}

/** Gives a copy of an object. Its fields may be spelled otherwise than they are declared. */
export function fieldsByType(decoders: [name: string, decode: Decode | undefined][]): Decode {
  const needed = decoders.filter((entry): entry is [string, Decode] => entry[1] !== undefined);
  return (value, exact) => {
    if (!isObject(value)) return value;
    const copy = { ...value };
    for (const [name, decode] of needed) {
      const key = keyIn(value, name);
      if (key !== undefined) copy[key] = decode(value[key], () => (exact() as Row)[key]);
    }
    return copy;
  };
}

/** The record's own spelling of a column's name. */
export function keyIn(record: Row, name: string): string | undefined {
  if (Object.hasOwn(record, name)) return name;
  const folded = foldName(name);
  return Object.keys(record).find((key) => foldName(key) === folded);
}

function textOf(value: unknown): string {
  return value instanceof NumberText ? value.text : String(value);
}

function isCount(value: unknown): boolean {
  return /^-?\d+$/.test(textOf(value));
}

/** Undefined beyond the years 1 to 9999, which is also where PostgreSQL's infinities end up. */
function timeText(count: bigint, unitNanos: bigint, part: "date" | "time" | "both"): string | undefined {
  const nanos = count * unitNanos;
  const fraction = ((nanos % 1_000_000_000n) + 1_000_000_000n) % 1_000_000_000n;
  const date = new Date(Number((nanos - fraction) / 1_000_000n));
  const year = date.getUTCFullYear();
  if (!(year >= 1 && year <= 9999) || (part === "time" && (nanos < 0n || nanos >= DAY_NANOS))) return undefined;
  const [day, clock] = date.toISOString().slice(0, -5).split("T");
  const time = `${clock}.${String(fraction).padStart(9, "0")}`.replace(/\.?0+$/, "");
  return part === "date" ? day : part === "time" ? time : `${day} ${time}`;
}

/** A decimal whose column has no scale brings its own. */
function scaledText(value: unknown): string | undefined {
  if (!isObject(value) || typeof value.value !== "string" || !isCount(value.scale)) return undefined;
  return decimalText(value.value, Number(textOf(value.scale)));
}

function decimalText(base64: string, scale: number): string {
  if (!BASE64.test(base64)) return base64;
  const bytes = Buffer.from(base64, "base64");
  const value = BigInt.asIntN(bytes.length * 8, BigInt(`0x0${bytes.toString("hex")}`));
  if (!(scale > 0 && scale < 1_000)) return scale === 0 ? String(value) : `${value}e${-scale}`;
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
