// Which declared types hold a PostgreSQL column's values, and how the server's text becomes such a value.
import { fromJs } from "../../schema/from-js.ts";
import {
  type Column as Declared,
  INSTANT,
  INTEGER_BITS,
  type LogicalType,
  MAX_LENGTH,
  MAX_PRECISION,
  TIME,
  TIMESTAMP,
  typeText,
} from "../../schema/types.ts";
import { timeOf } from "../../schema/value-text.ts";
import { plainType, type Value } from "../../schema/values.ts";
import { ofBytes } from "../../schema/values-of-bytes.ts";
import { MillraceError } from "../kit/index.ts";
import { parseArray } from "./decode.ts";
import { type Column, quote } from "./table.ts";

/** Throws a `Misfit`. */
export type ValueReader = (bytes: Buffer, start: number, end: number) => Value;

const INTEGERS: Record<string, [type: string, bits: number, digits: number] | undefined> = {
  int2: ["SMALLINT", 16, 5],
  int4: ["INT", 32, 10],
  int8: ["BIGINT", 64, 19],
  oid: ["BIGINT", 33, 10],
};
const TIMES: Record<string, [type: string, name: string] | undefined> = {
  time: [TIME, "TIME"],
  timestamp: [TIMESTAMP, "TIMESTAMP"],
  timestamptz: [INSTANT, "TIMESTAMP_LTZ"],
};
const OTHERS: Record<string, string | undefined> = { bool: "BOOLEAN", date: "DATE", bytea: "VARBINARY" };
const DOT = 0x2e;

/** The numbers in brackets after the type beneath the column's domains. */
export function sizesOf({ baseType }: Column): (number | undefined)[] {
  return (
    /\((\d+)(?:,(-?\d+))?\)/
      .exec(baseType)
      ?.slice(1)
      .map((size) => (size ? Number(size) : undefined)) ?? []
  );
}

/** A `numeric` without a precision may be declared as any DECIMAL. A value that does not fit then stops the job. */
function holds(column: Column, { type, length = MAX_LENGTH, precision = 0, scale = 0 }: LogicalType): boolean {
  const { kind } = column;
  const [size, places = 0] = sizesOf(column);
  const [, bits, digits] = INTEGERS[kind] ?? [];
  if (type === "VARCHAR")
    return length === MAX_LENGTH || (/^(varchar|bpchar)$/.test(kind) && (size ?? Infinity) <= length);
  if (bits && digits)
    return (
      (INTEGER_BITS[type] ?? 0) >= bits ||
      (type === "DOUBLE" && bits < 64) ||
      (type === "DECIMAL" && precision - scale >= digits)
    );
  if (kind === "numeric")
    return type === "DECIMAL" && (size === undefined || (scale >= places && precision - scale >= size - places));
  if (kind === "float4" || kind === "float8") return type === "DOUBLE" || (type === "FLOAT" && kind === "float4");
  if (TIMES[kind]) return type === TIMES[kind][0] && precision >= (size ?? 6);
  return type === OTHERS[kind] && length === MAX_LENGTH;
}

function fittingType(column: Column): string {
  const { kind } = column;
  const [size, places = 0] = sizesOf(column);
  if (kind === "numeric" && size === undefined) return "DECIMAL(38, 10)";
  if (kind === "numeric" && size && size <= MAX_PRECISION && places >= 0 && places <= size)
    return `DECIMAL(${size}, ${places})`;
  if (TIMES[kind]) return `${TIMES[kind][1]}(${size ?? 6})`;
  return INTEGERS[kind]?.[0] ?? { float4: "FLOAT", float8: "DOUBLE", bytea: "BYTES" }[kind] ?? OTHERS[kind] ?? "STRING";
}

/** Any column may be declared as STRING, and then has the server's text. */
export function assertHolds(table: string, column: Column, { logicalType }: Declared): void {
  const { elementType, type, length } = logicalType;
  const isText = type === "VARCHAR" && length === MAX_LENGTH;
  if (isText || (column.isArray ? elementType && holds(column, elementType) : holds(column, logicalType))) return;
  throw new MillraceError("POSTGRES_TYPE", {
    message: `The column ${quote(column.name)} of ${table} is ${column.type}, whose values ${typeText(logicalType)} cannot hold.`,
    fix: `Declare it as ${column.isArray ? `ARRAY<${fittingType(column)}>` : fittingType(column)}.`,
  });
}

/** For text in UTC and ISO style, with bytes in hex. `kind` is the column's. */
export function valueReader(kind: string, logical: LogicalType): ValueReader {
  const { type, length = MAX_LENGTH } = logical;
  if (type === "VARCHAR" && length === MAX_LENGTH) return (bytes, start, end) => bytes.toString("utf8", start, end);
  const convert = valueOfText(kind, logical);
  const quick = kind !== "float4" && ofBytes(type === INSTANT ? { ...logical, type: TIMESTAMP } : logical, DOT);
  const zone = type === INSTANT ? "+00".length : 0;
  if (!quick) return (bytes, start, end) => convert(bytes.toString("utf8", start, end));
  return (bytes, start, end) => quick(bytes, start, end - zone) ?? convert(bytes.toString("utf8", start, end));
}

export function valueOfText(kind: string, logical: LogicalType): (text: string) => Value {
  const { type, elementType, precision = 0 } = logical;
  const take = fromJs(logical);
  if (elementType) {
    const item = valueOfText(kind, elementType);
    return (text) => {
      const items = parseArray(text, String) as (string | null)[];
      // An array of several dimensions, or a NULL that is not allowed, is refused in the usual words.
      if (items.some((each) => (each === null ? !elementType.nullable : typeof each !== "string"))) take(items);
      return items.map((each) => (each === null ? null : item(each)));
    };
  }
  if (type === "BOOLEAN") return (text) => text === "t";
  if (type === "VARBINARY") return (text) => Buffer.from(text.slice(2), "hex").toString("latin1");
  if (type === "FLOAT" || type === "DOUBLE") return kind === "float4" ? (text) => Math.fround(Number(text)) : Number;
  if (type === TIME) return (text) => timeOf(text, plainType(precision > 6 ? "TIME_NS" : "TIME"));
  if (type !== "DATE" && type !== TIMESTAMP && type !== INSTANT) return take;
  const endless = type === "DATE" ? 2 ** 31 - 1 : 2n ** 63n - 1n;
  return (text) => (text === "infinity" ? endless : text === "-infinity" ? -endless : take(text.replace(/\+00$/, "Z")));
}
