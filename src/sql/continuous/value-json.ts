// A continuous query's values as JSON. They pass through the encoders of short queries, so that both have one form.
import { type DuckDBType, type DuckDBValue, DuckDBTypeId as Id, intervalValue } from "@duckdb/node-api";
import type { LogicalType } from "../../schema/types.ts";
import { decimalText, scalarText } from "../../schema/value-text.ts";
import { type Integer, isFloating, isStruct, TIMESTAMPTZ, type Value, type ValueType } from "../../schema/values.ts";
import { encoderFor } from "../batch/encoders.ts";

type Convert = (value: Value) => unknown;

const OTHER_NAMES: Record<string, Id | undefined> = {
  [TIMESTAMPTZ]: Id.TIMESTAMP_TZ,
  TIMESTAMPTZ_NS: Id.TIMESTAMP_TZ_NS,
  TIMESTAMP_SEC: Id.TIMESTAMP_S,
  TUPLE: Id.STRUCT,
};

export function valueEncoder(type: ValueType): { logicalType: LogicalType; encode(value: Value): string } {
  const { logicalType, encode } = encoderFor(duckType(type));
  const convert = toDuckValue(type);
  return { logicalType, encode: (value) => encode(convert(value) as DuckDBValue) };
}

/** As much of DuckDB's type as `encoderFor` reads. */
function duckType({ id, width, scale, items = [], names }: ValueType): DuckDBType {
  const types = items.map(duckType);
  return {
    typeId: OTHER_NAMES[id] ?? Id[id as keyof typeof Id],
    width,
    scale,
    keyType: types[0],
    valueType: types.at(-1),
    entryNames: names ?? types.map(() => ""),
    entryTypes: types,
  } as unknown as DuckDBType;
}

function toDuckValue(type: ValueType): Convert {
  const convert = converterOf(type);
  return (value) => (value === null ? null : convert(value));
}

function converterOf(type: ValueType): Convert {
  const { id, scale } = type;
  const items = type.items?.map(toDuckValue);
  if (items && id === "MAP")
    return (map) => ({
      entries: (map as Value[][]).map(([key, value]) => ({ key: items[0](key), value: items[1](value) })),
    });
  if (items) return (list) => ({ items: (list as Value[]).map((item, at) => items[isStruct(type) ? at : 0](item)) });
  if (scale !== undefined) return (value) => decimalText(value as Integer, scale);
  if (id.endsWith("HUGEINT")) return (value) => BigInt(value as Integer);
  if (id === "INTERVAL")
    return (value) => {
      const [months, days, micros] = value as [number, number, Integer];
      return intervalValue(months, days, BigInt(micros));
    };
  if (id === "DATE") return (days) => ({ days });
  if (id === "BLOB") return (value) => ({ bytes: Buffer.from(value as string, "latin1") });
  if (id.startsWith("TIMESTAMP"))
    return (value) => {
      const count = BigInt(value as Integer);
      return { seconds: count, millis: count, micros: count, nanos: count };
    };
  return isFloating(type) ? (value) => value : (value) => scalarText(value, type);
}
