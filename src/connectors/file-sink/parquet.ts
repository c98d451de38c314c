// Parquet files, a row group at a time.
import { deserialize, serialize } from "node:v8";
import { gzipSync } from "node:zlib";
import { type BasicType, ByteWriter, ParquetWriter, schemaFromColumnData } from "hyparquet-writer";
import { toJsonLines } from "../../formats/json/encode.ts";
import { MillraceError, show } from "../kit/index.ts";
import { Columns } from "./columns.ts";
import type { Encoder, Encoding } from "./encoders.ts";
import type { ColumnType, FileSinkOptions } from "./options.ts";

const ROW_GROUP_BYTES = 4 * 1024 * 1024;
/** What V8 spends on an array, and on a value in it, beyond their content. */
const ROW_BYTES = 48;
const VALUE_BYTES = 16;
const WRONG = Symbol("wrong");

const wholeIn = (bits: number, value: unknown): bigint | typeof WRONG =>
  (typeof value === "bigint" || Number.isSafeInteger(value)) &&
  BigInt.asIntN(bits, BigInt(value as number)) === BigInt(value as number)
    ? BigInt(value as number)
    : WRONG;

/** Each type's name in the library, and a value as the library takes it, or as JSON text. None is converted with a loss. */
const TYPES: Record<ColumnType, [BasicType, (value: unknown) => unknown]> = {
  boolean: ["BOOLEAN", (value) => (typeof value === "boolean" ? value : WRONG)],
  int32: ["INT32", (value) => (wholeIn(32, value) === WRONG ? WRONG : Number(value))],
  int64: ["INT64", (value) => wholeIn(64, value)],
  double: ["DOUBLE", (value) => (typeof value === "number" ? value : WRONG)],
  string: ["STRING", (value) => (typeof value === "string" ? value : WRONG)],
  timestamp: [
    "TIMESTAMP",
    (value) =>
      wholeIn(64, value instanceof Date ? value.getTime() : value) === WRONG ? WRONG : new Date(Number(value)),
  ],
  bytes: ["BYTE_ARRAY", (value) => (value instanceof Uint8Array ? value : WRONG)],
  json: ["JSON", (value) => toJsonLines([value])],
};

export function parquetEncoding({ columns: given, compression }: FileSinkOptions): Encoding {
  const columns = new Columns(given);
  const types = new Map<string, ColumnType>(
    Array.isArray(given) ? [] : Object.entries((given ?? {}) as Record<string, ColumnType>),
  );
  return {
    extension: "parquet",
    chunkBytes: ROW_GROUP_BYTES,
    newFile: () => new ParquetEncoder(columns, types, compression === "gzip"),
  };
}

/** A column's type is that of its first value in any of the writer's files. Until there is one, a file has it as text. */
class ParquetEncoder implements Encoder {
  buffered = 0;
  readonly #columns: Columns;
  readonly #known: Map<string, ColumnType>;
  readonly #gzip: boolean;
  #file: { out: ByteWriter; writer: ParquetWriter; types: ColumnType[] } | undefined;
  /** Converted at once, which leaves plain values that can be set aside. */
  #rows: unknown[][] = [];

  constructor(columns: Columns, known: Map<string, ColumnType>, gzip: boolean) {
    this.#columns = columns;
    this.#known = known;
    this.#gzip = gzip;
  }

  get memoryBytes(): number {
    return this.buffered + this.#rows.length * (ROW_BYTES + this.#columns.names.length * VALUE_BYTES);
  }

  add(records: readonly unknown[]): void {
    for (const record of records) {
      const row = this.#columns.valuesOf(record);
      for (let at = 0; at < row.length; at++) {
        row[at] = this.#convert(row[at], at);
        this.buffered += roughBytes(row[at]);
      }
      this.#rows.push(row);
    }
  }

  setAside(): Uint8Array {
    return serialize([this.buffered, this.#takeRows()]);
  }

  putBack(piece: Uint8Array): void {
    const [buffered, rows]: [number, unknown[][]] = deserialize(piece);
    this.buffered += buffered;
    for (const row of rows) this.#rows.push(row);
  }

  take(last: boolean): Uint8Array {
    this.#file ??= this.#open();
    const { out, writer, types } = this.#file;
    const rows = this.#takeRows();
    const columnData = this.#columns.names.map((name, at) => {
      const data = rows.map((row) => row[at]);
      // The file was begun before the column had a value, and so a type.
      const misfit = types[at] === this.#known.get(name) ? undefined : data.find((value) => value !== null);
      if (misfit !== undefined) throw doesNotFit(misfit, name, types[at]);
      return { name, data: types[at] === "json" ? data.map((text) => JSON.parse(text as string)) : data };
    });
    if (rows.length > 0) writer.write({ columnData, rowGroupSize: rows.length });
    if (last) {
      writer.finish();
      // Whoever closes thousands of files holds on to their encoders until the last is done.
      this.#file = undefined;
    }
    const bytes = new Uint8Array(out.getBuffer());
    out.index = 0;
    return bytes;
  }

  #convert(value: unknown, at: number): unknown {
    if (value === null || value === undefined) return null;
    const name = this.#columns.names[at];
    let type = this.#known.get(name);
    if (type === undefined) {
      type = typeOf(value);
      this.#known.set(name, type);
    }
    const converted = TYPES[type][1](value);
    if (converted === WRONG) throw doesNotFit(value, name, type);
    return converted;
  }

  #takeRows(): unknown[][] {
    const rows = this.#rows;
    this.#rows = [];
    this.buffered = 0;
    return rows;
  }

  #open(): { out: ByteWriter; writer: ParquetWriter; types: ColumnType[] } {
    const { names } = this.#columns;
    const types = names.map((name) => this.#known.get(name) ?? "string");
    const schema = schemaFromColumnData({
      columnData: names.map((name, at) => ({ name, data: [], type: TYPES[types[at]][0] })),
    });
    const codec = this.#gzip
      ? ({ codec: "GZIP", compressors: { GZIP: (bytes: Uint8Array) => gzipSync(bytes) } } as const)
      : {};
    const out = new ByteWriter();
    return { out, types, writer: new ParquetWriter({ writer: out, schema, ...codec }) };
  }
}

function roughBytes(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length + 4;
  return typeof value === "object" ? 64 : 8;
}

function typeOf(value: unknown): ColumnType {
  if (value instanceof Date) return "timestamp";
  if (value instanceof Uint8Array) return "bytes";
  if (typeof value === "object") return "json";
  if (typeof value === "number") return "double";
  if (typeof value === "bigint") return "int64";
  return typeof value === "boolean" ? "boolean" : "string";
}

function doesNotFit(value: unknown, name: string, type: ColumnType): MillraceError {
  return new MillraceError("BAD_OUTPUT", {
    message: `${show(value)} does not fit the Parquet column "${name}", whose type is ${type}.`,
    fix: 'Convert it, or give fileSink() each column\'s type, as in columns: { id: "int64", note: "string" }.',
  });
}
