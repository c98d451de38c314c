// The form in which DuckDB serialises a bound plan. It changes between versions, so only this folder knows it.
import {
  decimalType,
  integer,
  listType,
  mapType,
  plainType,
  structType,
  type Value,
  type ValueType,
} from "../../../schema/values.ts";
import { quoteText } from "../../syntax/quoting.ts";
import { cannotRun } from "../expression.ts";

// biome-ignore lint/suspicious/noExplicitAny: DuckDB publishes no schema for it
export type Json = any;

/**
 * Whole numbers that a double would round become text, as do the bare words for the doubles that JSON lacks. A field
 * with an empty list is left out, as DuckDB leaves out most.
 */
export function parsePlan(text: string): Json {
  const exact = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?Infinity|NaN|-?\d[\d.eE+-]*/g, (token) =>
    /^(-?(\d{16,}|Infinity)|NaN)$/.test(token) ? `"${token}"` : token,
  );
  return JSON.parse(exact, (name, value) =>
    Array.isArray(value) && value.length === 0 && !/^\d/.test(name) ? undefined : value,
  );
}

/** An index that is absent is 2^64 - 1. */
export function isSet(index: unknown): index is number {
  return typeof index === "number";
}

export function nameOf(json: Json): string {
  return json.qname.path.at(-1);
}

export function typeOf({ id, type_info: info }: Json): ValueType {
  if (id === "DECIMAL") return decimalType(info.width, info.scale ?? 0);
  if (id === "LIST") return listType(typeOf(info.child_type));
  if (id === "ARRAY")
    return { id, items: [typeOf(info.child_type)], sql: `${typeOf(info.child_type).sql}[${info.size}]` };
  if (id === "MAP") return mapType(...(typeOf(info.child_type).items as [ValueType, ValueType]));
  if (id === "STRUCT" || id === "TUPLE") {
    const items: ValueType[] = info.child_types.map(({ second }: Json) => typeOf(second));
    return id === "TUPLE"
      ? { id, items, sql: `TUPLE(${items.map(({ sql }) => sql)})` }
      : structType(
          info.child_types.map(({ first }: Json) => first),
          items,
        );
  }
  if (id === "ENUM") return { id, sql: `ENUM(${info.values.map(quoteText)})` };
  if (id === "UNION" || id === "VARIANT") throw cannotRun(`The type ${id}`, undefined, "Use a STRUCT or JSON.");
  if (id === "NULL") return { id, sql: '"NULL"' };
  return info?.alias === "JSON" ? { id, sql: "JSON" } : plainType(id === "TIMESTAMP_SEC" ? "TIMESTAMP_S" : id);
}

export function constantOf({ value, is_null: isNull }: Json, type: ValueType): Value {
  const { id, items } = type;
  if (isNull) return null;
  if (items) {
    const parts = id === "MAP" ? [{ ...type, id: "STRUCT" }] : items;
    return (value?.children ?? []).map((child: Json, at: number) => constantOf(child, parts[at] ?? parts[0]));
  }
  if (id === "VARCHAR" || id === "BOOLEAN") return value ?? "";
  if (id === "DOUBLE" || id === "FLOAT") return id === "FLOAT" ? Math.fround(Number(value)) : Number(value);
  if (id === "INTERVAL") return [value.months, value.days, integer(BigInt(value.micros))];
  if (id === "BLOB")
    return (value ?? "").replace(/\\x(..)/g, (_: string, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  if (!/INT(EGER)?$|^(DECIMAL|DATE|TIME|TIME_NS|TIMESTAMP.*)$/.test(id))
    throw cannotRun(`A constant of type ${id}`, undefined, "Cast it from text.");
  return integer(typeof value === "object" ? (BigInt(value.upper) << 64n) + BigInt(value.lower) : BigInt(value));
}
