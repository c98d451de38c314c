// Writes a table's rows, which are in their exact form, as Parquet with the table's own types.
import { deserialize, serialize } from "node:v8";
import zlib from "node:zlib";
import { ByteWriter, ParquetWriter } from "hyparquet-writer";
import { MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";
import { type Column, INSTANT, INTEGER_BITS, type LogicalType, type Row, TIME, typeText } from "../../schema/types.ts";
import type { Encoder, Encoding } from "../encoding.ts";
import { notSupported } from "../errors.ts";

/** The writer has its own version of the reader's types. */
type WriterOptions = ConstructorParameters<typeof ParquetWriter>[0];
type SchemaElement = WriterOptions["schema"][number];

/** A type's part of the file's schema, and how a value that is not null becomes what the library takes. */
interface Stored {
  schema: SchemaElement[];
  convert(value: unknown): unknown;
}

const ROW_GROUP_BYTES = 4 * 1024 * 1024;
/** About what V8 spends on a value, beyond its content. */
const VALUE_BYTES = 24;
const DAY_MS = 86_400_000;
const TIME_TEXT = /^(?:([+-]?\d{4,6})-(\d\d)-(\d\d))?[T ]?(?:(\d\d):(\d\d):(\d\d)(?:\.(\d+))?)?Z?$/;
const COMPRESSORS = {
  GZIP: (bytes: Uint8Array): Uint8Array => zlib.gzipSync(bytes),
  ZSTD(bytes: Uint8Array): Uint8Array {
    const { zstdCompressSync } = zlib as { zstdCompressSync?(bytes: Uint8Array): Uint8Array };
    if (zstdCompressSync) return zstdCompressSync(bytes);
    throw notSupported("Writing Zstandard with this version of Node", "Use Node 22.15 or later, or 'snappy'.");
  },
};

export function parquetTableEncoding(columns: readonly Column[], compression: string): Encoding {
  const stored = columns.map(({ name, logicalType }) => storedAs(name, logicalType));
  const schema = [{ name: "root", num_children: columns.length }, ...stored.flatMap((column) => column.schema)];
  const codec = compression.toUpperCase() as WriterOptions["codec"];

  function newFile(): Encoder {
    const out = new ByteWriter();
    const writer = new ParquetWriter({ writer: out, schema, codec, compressors: COMPRESSORS });
    let rows: unknown[][] = [];
    const takeRows = (): unknown[][] => {
      const taken = rows;
      [rows, encoder.buffered, encoder.memoryBytes] = [[], 0, 0];
      return taken;
    };
    const keep = (row: unknown[]): void => {
      const bytes = roughBytes(row);
      encoder.buffered += bytes;
      encoder.memoryBytes += bytes + (row.length + 2) * VALUE_BYTES;
      rows.push(row);
    };
    const encoder = {
      buffered: 0,
      memoryBytes: 0,
      add(records: readonly unknown[]): void {
        for (const record of records) keep(columns.map(({ name }, at) => stored[at].convert((record as Row)[name])));
      },
      setAside: (): Uint8Array => serialize(takeRows()),
      putBack(piece: Uint8Array): void {
        for (const row of deserialize(piece)) keep(row);
      },
      take(last: boolean): Uint8Array {
        const taken = takeRows();
        const columnData = columns.map(({ name }, at) => ({ name, data: taken.map((row) => row[at]) }));
        if (taken.length > 0) writer.write({ columnData, rowGroupSize: taken.length });
        if (last) writer.finish();
        const bytes = new Uint8Array(out.getBuffer());
        out.index = 0;
        return bytes;
      },
    };
    return encoder;
  }

  return {
    chunkBytes: ROW_GROUP_BYTES,
    newFile,
    join() {
      throw new Error("A table's file has one segment, since its columns never change and each checkpoint closes it.");
    },
  };
}

function roughBytes(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length + 4;
  if (typeof value !== "object" || value === null) return 8;
  let bytes = 0;
  for (const part of Array.isArray(value) ? value : Object.values(value)) bytes += roughBytes(part);
  return bytes;
}

function storedAs(name: string, type: LogicalType, required = false): Stored {
  const { schema, convert } = nested(type) ?? scalar(type, name);
  const [own, ...inner] = schema;
  return {
    schema: [{ ...own, name, repetition_type: required ? "REQUIRED" : "OPTIONAL" }, ...inner],
    convert: (value) => (value === null || value === undefined ? null : convert(value)),
  };
}

function nested({ elementType, keyType, valueType, fields }: LogicalType): Stored | undefined {
  const group = (kind: "LIST" | "MAP", name: string, parts: Stored[]): SchemaElement[] => [
    { name: "", converted_type: kind, num_children: 1 },
    { name, repetition_type: "REPEATED", num_children: parts.length },
    ...parts.flatMap(({ schema }) => schema),
  ];
  if (elementType) {
    const element = storedAs("element", elementType);
    return { schema: group("LIST", "list", [element]), convert: (list) => (list as unknown[]).map(element.convert) };
  }
  if (keyType && valueType) {
    const [key, value] = [storedAs("key", keyType, true), storedAs("value", valueType)];
    return {
      schema: group("MAP", "key_value", [key, value]),
      convert: (map) =>
        Object.entries(map as Row).map(([text, item]) => ({ key: key.convert(text), value: value.convert(item) })),
    };
  }
  if (!fields) return undefined;
  const parts = fields.map(({ name, fieldType }) => storedAs(name, fieldType));
  return {
    schema: [{ name: "", num_children: parts.length }, ...parts.flatMap(({ schema }) => schema)],
    convert: (row) => Object.fromEntries(fields.map(({ name }, at) => [name, parts[at].convert((row as Row)[name])])),
  };
}

/** Each also takes its values as text, which a map's keys are. */
function scalar(logical: LogicalType, name: string): Stored {
  const { type, precision = 0, scale = 0 } = logical;
  const as = (element: Omit<SchemaElement, "name">, convert: Stored["convert"]): Stored => ({
    schema: [{ name, ...element }],
    convert,
  });
  const bits = INTEGER_BITS[type];
  if (bits === 64) return as({ type: "INT64" }, (value) => BigInt(value as number));
  if (bits) return as({ type: "INT32", converted_type: `INT_${bits as 8 | 16 | 32}` }, Number);
  if (type === "FLOAT" || type === "DOUBLE") return as({ type }, Number);
  if (type === "BOOLEAN") return as({ type }, (value) => value === true || value === "true");
  if (type === "VARCHAR") return as({ type: "BYTE_ARRAY", converted_type: "UTF8" }, String);
  if (type === "VARBINARY")
    return as({ type: "BYTE_ARRAY" }, (value) => (typeof value === "string" ? Buffer.from(value, "base64") : value));
  if (type === "DECIMAL") {
    const physical = precision > 18 ? ({ type: "FIXED_LEN_BYTE_ARRAY", type_length: 16 } as const) : undefined;
    return as({ type: "INT64", ...physical, converted_type: "DECIMAL", precision, scale }, (value) => {
      const [whole, fraction = ""] = String(value).split(".");
      return BigInt(whole + fraction.padEnd(scale, "0"));
    });
  }
  const digits = type === "DATE" || (precision <= 3 && type !== TIME) ? 3 : precision <= 6 ? 6 : 9;
  const count = (value: unknown): bigint => unitsOf(value as string, digits) ?? unwritable(value, name, logical);
  if (type === "DATE") return as({ type: "INT32", converted_type: "DATE" }, (value) => Number(count(value)) / DAY_MS);
  const unit = digits === 3 ? "MILLIS" : digits === 6 ? "MICROS" : "NANOS";
  const kind = type === TIME ? "TIME" : "TIMESTAMP";
  return as({ type: "INT64", logical_type: { type: kind, isAdjustedToUTC: type === INSTANT, unit } }, count);
}

/** Since 1970, or since midnight, in units of a second's last of `digits` decimals. */
function unitsOf(text: string, digits: number): bigint | undefined {
  const [found, year = 1970, month = 1, day = 1, hour = 0, minute = 0, second = 0, fraction = ""] =
    TIME_TEXT.exec(text) ?? [];
  const seconds = new Date(0).setUTCFullYear(+year, +month - 1, +day) / 1000 + +hour * 3600 + +minute * 60 + +second;
  if (!found || Number.isNaN(seconds) || /[1-9]/.test(fraction.slice(digits))) return undefined;
  const units = BigInt(seconds) * 10n ** BigInt(digits) + BigInt(fraction.slice(0, digits).padEnd(digits, "0"));
  return BigInt.asIntN(64, units) === units ? units : undefined;
}

function unwritable(value: unknown, name: string, type: LogicalType): never {
  throw new MillraceError("BAD_OUTPUT", {
    message: `${show(value)} does not fit Parquet's form of ${name}, which is ${typeText(type)}.`,
    fix: "Replace such values in the query, or declare another precision.",
  });
}
