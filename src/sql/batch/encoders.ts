import {
  type DuckDBBlobValue,
  type DuckDBDateValue,
  type DuckDBListValue,
  type DuckDBMapValue,
  type DuckDBStructValue,
  type DuckDBType,
  type DuckDBValue,
  DuckDBTypeId as Id,
} from "@duckdb/node-api";
import { MillraceError } from "../../base/errors.ts";
import { type LogicalType, MAX_LENGTH, STRING_TYPE } from "../../schema/types.ts";

/** One of DuckDB's types as Flink's clients know it, and its values as JSON text. */
export interface Encoder {
  logicalType: LogicalType;
  encode(value: DuckDBValue): string;
}

const INTEGERS: Partial<Record<Id, string>> = {
  [Id.TINYINT]: "TINYINT",
  [Id.UTINYINT]: "SMALLINT",
  [Id.SMALLINT]: "SMALLINT",
  [Id.USMALLINT]: "INTEGER",
  [Id.INTEGER]: "INTEGER",
  [Id.UINTEGER]: "BIGINT",
  [Id.BIGINT]: "BIGINT",
};

/** The field that holds the count since the epoch, and the digits of a second in it. */
const TIMESTAMPS: Partial<Record<Id, [field: string, precision: number, local?: true]>> = {
  [Id.TIMESTAMP_S]: ["seconds", 0],
  [Id.TIMESTAMP_MS]: ["millis", 3],
  [Id.TIMESTAMP]: ["micros", 6],
  [Id.TIMESTAMP_NS]: ["nanos", 9],
  [Id.TIMESTAMP_TZ]: ["micros", 6, true],
  [Id.TIMESTAMP_TZ_NS]: ["nanos", 9, true],
};

/** `sample` has the column's first values. */
export function encoderFor(type: DuckDBType, sample: () => readonly DuckDBValue[] = () => []): Encoder {
  const integer = INTEGERS[type.typeId];
  if (integer) return encoder({ type: integer }, String);
  const [field, precision = 0, local] = TIMESTAMPS[type.typeId] ?? [];
  if (field) {
    const root = local ? "TIMESTAMP_WITH_LOCAL_TIME_ZONE" : "TIMESTAMP_WITHOUT_TIME_ZONE";
    return encoder(
      { type: root, precision },
      (value: Record<string, bigint>) => `"${isoText(value[field], precision)}${local ? "Z" : ""}"`,
    );
  }
  switch (type.typeId) {
    case Id.BOOLEAN:
      return encoder({ type: "BOOLEAN" }, String);
    case Id.FLOAT:
      return encoder({ type: "FLOAT" }, floatText);
    case Id.DOUBLE:
      return encoder({ type: "DOUBLE" }, doubleText);
    case Id.DECIMAL:
      return encoder({ type: "DECIMAL", precision: type.width, scale: type.scale }, decimalText);
    case Id.UBIGINT:
      return encoder({ type: "DECIMAL", precision: 20, scale: 0 }, decimalText);
    case Id.HUGEINT:
    case Id.UHUGEINT:
      return hugeIntegerEncoder(sample() as (bigint | null)[]);
    case Id.DATE:
      return encoder(
        { type: "DATE" },
        ({ days }: DuckDBDateValue) => `"${isoText(BigInt(days) * 86_400n, 0).split("T")[0]}"`,
      );
    case Id.TIME:
    case Id.TIME_NS:
      return encoder(
        { type: "TIME_WITHOUT_TIME_ZONE", precision: type.typeId === Id.TIME ? 6 : 9 },
        (value) => `"${value}"`,
      );
    case Id.BLOB:
      return encoder(
        { type: "VARBINARY", length: MAX_LENGTH },
        ({ bytes }: DuckDBBlobValue) => `"${Buffer.from(bytes).toString("base64")}"`,
      );
    case Id.LIST:
    case Id.ARRAY: {
      const { logicalType, encode } = encoderFor(type.valueType);
      return encoder(
        { type: "ARRAY", elementType: logicalType },
        ({ items }: DuckDBListValue) => `[${items.map(encode)}]`,
      );
    }
    case Id.MAP: {
      // Flink's JSON has text keys only.
      const [keys, values] = [encoderFor(type.keyType), encoderFor(type.valueType)];
      const keyText = (key: DuckDBValue): string => {
        const json = keys.encode(key);
        return json[0] === '"' ? json : JSON.stringify(json);
      };
      const logical = { type: "MAP", keyType: STRING_TYPE, valueType: values.logicalType };
      return encoder(
        logical,
        ({ entries }: DuckDBMapValue) =>
          `{${entries.map(({ key, value }) => `${keyText(key)}:${values.encode(value)}`)}}`,
      );
    }
    case Id.STRUCT: {
      // DuckDB's client puts the fields in a plain object, where this one is lost.
      if (type.entryNames.includes("__proto__"))
        throw outOfRange("a field named __proto__", "Cast the column to JSON, or select its fields one by one.");
      const names = type.entryNames.map((name, index) => name || `EXPR$${index}`);
      const encoders = type.entryTypes.map((entry) => encoderFor(entry));
      const fields = names.map((name, index) => ({ name, fieldType: encoders[index].logicalType }));
      return encoder({ type: "ROW", fields }, (value: DuckDBStructValue | DuckDBListValue) => {
        const items = "items" in value ? value.items : type.entryNames.map((name) => value.entries[name]);
        return `{${items.map((item, index) => `${JSON.stringify(names[index])}:${encoders[index].encode(item)}`)}}`;
      });
    }
    default:
      return encoder(STRING_TYPE, (value) => JSON.stringify(String(value)));
  }
}

function encoder<Value>(type: Omit<LogicalType, "nullable">, text: (value: Value) => string): Encoder {
  return {
    logicalType: { ...type, nullable: true },
    encode: (value) => (value === null ? "null" : text(value as Value)),
  };
}

/** DuckDB sums integers to 128 bits. Clients expect a BIGINT for that, so it is one unless the first rows say otherwise. */
function hugeIntegerEncoder(sample: (bigint | null)[]): Encoder {
  const fits = (value: bigint): boolean => BigInt.asIntN(64, value) === value;
  const values = sample.filter((value) => value !== null);
  if (values.some((value) => value >= 10n ** 38n || value <= -(10n ** 38n)))
    return encoder(STRING_TYPE, (value) => `"${value}"`);
  const wide = !values.every(fits);
  return encoder(wide ? { type: "DECIMAL", precision: 38, scale: 0 } : { type: "BIGINT" }, (value: bigint) => {
    if (wide ? value < 10n ** 38n && value > -(10n ** 38n) : fits(value))
      return wide ? decimalText(value) : String(value);
    throw outOfRange(`${value}`, "Cast the column to DECIMAL(38, 0) or VARCHAR.");
  });
}

function doubleText(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  if (Object.is(value, -0)) return "-0.0";
  return Number.isInteger(value) && Math.abs(value) < 1e21 ? `${value}.0` : `${value}`;
}

/** The fewest digits that give the same FLOAT back. */
function floatText(value: number): string {
  for (let digits = 6; digits < 10 && Number.isFinite(value) && value !== 0; digits++) {
    const shorter = Number(value.toPrecision(digits));
    if (Math.fround(shorter) === value) return doubleText(shorter);
  }
  return doubleText(value);
}

/** Most JSON parsers, Flink's among them, read a number as a double. One that would not survive that goes as text. */
function decimalText(value: unknown): string {
  const text = String(value).replace(/^(-?)\./, "$10.");
  const significant = text.replace(/(\.\d*?)0+$/, "$1").replace(/^[-0.]+|\./g, "");
  return significant.length <= 15 && !/^-?0\.0{6}0*[1-9]/.test(text) ? text : `"${text}"`;
}

function isoText(count: bigint, precision: number): string {
  const unit = 10n ** BigInt(precision);
  const fraction = ((count % unit) + unit) % unit;
  const date = new Date(Number((count - fraction) / unit) * 1000);
  if (Number.isNaN(date.getTime()) || (precision === 9 && (count < 0n ? -count : count) === 2n ** 63n - 1n)) {
    throw outOfRange("an infinite or very distant time", "Cast the column to VARCHAR.");
  }
  const digits = fraction === 0n ? "" : `.${`${fraction}`.padStart(precision, "0").replace(/0+$/, "")}`;
  return date.toISOString().slice(0, -5) + digits;
}

function outOfRange(what: string, fix: string): MillraceError {
  return new MillraceError("SQL_FAILED", {
    message: `The result holds ${what}, which its column's type cannot carry.`,
    fix,
  });
}
