// Writes values as the text that the server reads.

import { show } from "../kit/index.ts";
import type { Column } from "./table.ts";
import { timeText } from "./times.ts";

/** A value that would not arrive as it is. */
export class Unfit extends Error {}

const INSTANTS = new Set(["timestamptz", "timestamp", "date"]);
const NOT_TEXT = /[\0\p{Surrogate}]/u;

export function isJson({ kind }: Column): boolean {
  return kind === "json" || kind === "jsonb";
}

/** The text that the server reads as this value. */
export function encode(value: unknown, column: Column): string | null {
  if (value === null || value === undefined) return null;
  return column.isArray && Array.isArray(value) ? arrayText(value, column) : scalarText(value, column);
}

function arrayText(values: unknown[], column: Column): string {
  const items = Array.from(values, (value) => {
    if (value === null || value === undefined) return "NULL";
    if (Array.isArray(value) && !isJson(column)) return arrayText(value, column);
    return `"${scalarText(value, column).replace(/["\\]/g, "\\$&")}"`;
  });
  return `{${items.join(",")}}`;
}

function scalarText(value: unknown, column: Column): string {
  if (isJson(column)) return jsonText(value);
  if (column.kind === "bytea") {
    if (!(value instanceof Uint8Array)) throw new Unfit(`is ${show(value)}, not a Uint8Array`);
    return `\\x${Buffer.from(value.buffer, value.byteOffset, value.length).toString("hex")}`;
  }
  if (value instanceof Date) return instantText(value);
  switch (typeof value) {
    case "string":
      if (NOT_TEXT.test(value)) throw new Unfit("has a NUL or half a surrogate pair, which text cannot hold");
      return timeText(value, column);
    case "number":
      if (INSTANTS.has(column.kind)) return instantText(new Date(value));
      if (column.kind === "int8" && Math.abs(value) > Number.MAX_SAFE_INTEGER)
        throw new Unfit("is a number too large to be exact, and should be a bigint or text");
      return Object.is(value, -0) ? "-0" : String(value);
    case "bigint":
    case "boolean":
      return String(value);
    default:
      throw new Unfit(`is ${show(value)}, which a column of type ${column.type} cannot hold`);
  }
}

function instantText(date: Date): string {
  if (Number.isNaN(date.getTime())) throw new Unfit("is not a valid time");
  const year = date.getUTCFullYear();
  const rest = date.toISOString().replace(/^[+-]?\d+/, "");
  return `${String(year > 0 ? year : 1 - year).padStart(4, "0")}${rest}${year > 0 ? "" : " BC"}`;
}

/** `JSON.stringify` would refuse a bigint, and turn NaN into null and a Map into `{}`. */
function jsonText(value: unknown): string {
  if (value === null || value === undefined) return "null";
  if (typeof value === "bigint") return String(value);
  if (typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) return JSON.stringify(value);
  if (value instanceof Date && !Number.isNaN(value.getTime())) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, jsonText).join(",")}]`;
  if (!isObject(value)) throw new Unfit(`has ${show(value)}, which JSON cannot hold`);
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{${fields.map(([name, field]) => `${JSON.stringify(name)}:${jsonText(field)}`).join(",")}}`;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}
