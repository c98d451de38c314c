// Which PostgreSQL columns take a result's values without rounding them, and the text that carries those values.
import { secondDigitsOf } from "../../../schema/value-text.ts";
import { rangeOf, type ValueType } from "../../../schema/values.ts";
import { MillraceError, type ResultColumn } from "../../kit/index.ts";
import { sizesOf } from "../column-values.ts";
import { encode, isJson, Unfit } from "../encode.ts";
import { type Column, quote, type Table } from "../table.ts";

const TEXT = /^(text|varchar|bpchar)$/;
/** The server reads text as one of these by dropping what it has no room for. */
const ROUNDS_TEXT = /^(float[48]|money|date|name|char|interval|time(stamp)?(tz)?)$/;
const FLOAT_DIGITS: Record<string, number | undefined> = { float4: 6, float8: 15 };
const TYPE_NAMES: Record<string, string | undefined> = {
  BOOLEAN: "boolean",
  TINYINT: "smallint",
  SMALLINT: "smallint",
  INTEGER: "integer",
  BIGINT: "bigint",
  FLOAT: "real",
  DOUBLE: "double precision",
  BLOB: "bytea",
  DATE: "date",
  TIME: "time",
  TIMESTAMP: "timestamp",
  "TIMESTAMP WITH TIME ZONE": "timestamptz",
  INTERVAL: "interval",
  UUID: "uuid",
};

function isList({ id }: ValueType): boolean {
  return id === "LIST" || id === "ARRAY";
}

function elementOf(type: ValueType): ValueType {
  return isList(type) && type.items ? elementOf(type.items[0]) : type;
}

/** A narrower range is allowed, since the server refuses a value beyond it. */
function takes(column: Column, type: ValueType, secondDigits = secondDigitsOf(type)): boolean {
  const { kind } = column;
  const { id, scale = 0 } = type;
  const [size, places = 0] = sizesOf(column);
  const range = rangeOf(type);
  if (id === "NULL") return true;
  if (type.items) return isJson(column);
  if (id === "BLOB") return kind === "bytea";
  if (TEXT.test(kind) || isJson(column)) return true;
  if (kind === "numeric" && size === undefined) return Boolean(range) || /^(FLOAT|DOUBLE|VARCHAR)$/.test(id);
  if (id === "VARCHAR" || id === "ENUM") return kind !== "numeric" && kind !== "bytea" && !ROUNDS_TEXT.test(kind);
  if (range && kind === "numeric") return places >= scale;
  if (range) return scale === 0 && (/^int\d$/.test(kind) || String(range[1]).length <= (FLOAT_DIGITS[kind] ?? 0));
  if (id === "FLOAT" || id === "DOUBLE") return kind === "float8" || (kind === "float4" && id === "FLOAT");
  if (id === "DATE") return /^(date|timestamp(tz)?)$/.test(kind);
  if (id.startsWith("TIMESTAMP")) return kind.startsWith("timestamp") && (size ?? 6) >= secondDigits;
  if (id === "TIME" || id === "TIME_NS") return kind === "time" && (size ?? 6) >= secondDigits;
  return id === "BOOLEAN" ? kind === "bool" : column.baseType.replace("[]", "") === TYPE_NAMES[id];
}

/** The PostgreSQL type that holds all values of this one. */
export function postgresTypeOf(type: ValueType): string {
  const element = elementOf(type);
  if (element.items) return "jsonb";
  const number = element.width ? `numeric(${element.width}, ${element.scale})` : rangeOf(element) && "numeric";
  return `${TYPE_NAMES[element.id] ?? number ?? "text"}${isList(type) ? "[]" : ""}`;
}

export function assertTakes(table: Table, column: Column, { type, secondDigits }: ResultColumn): void {
  const isText = type.id === "VARCHAR" || type.id === "NULL";
  const fits = column.isArray ? isList(type) || isText : true;
  if (fits && takes(column, column.isArray ? elementOf(type) : type, secondDigits)) return;
  const [name, wanted] = [quote(column.name), postgresTypeOf(type)];
  throw new MillraceError("POSTGRES_TYPE", {
    message: `The column ${name} of ${table.quoted} is ${column.type}, which does not hold each ${type.sql} as it is.`,
    fix: `CAST it in the query, or run: ALTER TABLE ${table.quoted} ALTER ${name} TYPE ${wanted} USING ${name}::${wanted}`,
  });
}

/** Takes a value in the form of `schema/to-js.ts` that is not NULL. Throws an `Unfit`. */
export function textWriter(column: Column, type: ValueType): (value: unknown) => string {
  const element = elementOf(type);
  // Text for a JSON column is the document, and not a string within one.
  const target = isJson(column) && element.id === "VARCHAR" && (column.isArray || !isList(type));
  const own = target ? { ...column, kind: "text" } : column;
  const prepare = preparerOf(column, element);
  if (!prepare && rangeOf(type) && !isJson(column)) return String;
  const each = (value: unknown): unknown =>
    Array.isArray(value) ? value.map(each) : value === null || !prepare ? value : prepare(value);
  return (value) => encode(each(value), own) as string;
}

function preparerOf(column: Column, { id }: ValueType): ((value: unknown) => unknown) | undefined {
  const [length] = /^(varchar|bpchar)$/.test(column.kind) ? sizesOf(column) : [];
  if (length !== undefined) {
    // The server would cut off spaces without a word.
    return (value) => {
      const text = String(value);
      if (text.length > length && [...text].length > length) throw new Unfit(`is too long for ${column.type}`);
      return value;
    };
  }
  if (id === "FLOAT" && column.kind === "float8") return (value) => Math.fround(value as number);
  if (/^(date|timestamp)/.test(column.kind)) return (value) => String(value).replace(/ \(BC\)(.*)/, "$1 BC");
  return undefined;
}
