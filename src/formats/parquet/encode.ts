// Writes Parquet files, a row group at a time.
import { deserialize, serialize } from "node:v8";
import { gzipSync } from "node:zlib";
import { parquetMetadata, parquetScan, type SchemaElement } from "hyparquet";
import { type BasicType, ByteWriter, ParquetWriter, schemaFromColumnData } from "hyparquet-writer";
import { MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";
import { Columns, type ColumnType } from "../columns.ts";
import type { Encoder, Encoding, EncodingOptions } from "../encoding.ts";
import type { FolderKind } from "../format.ts";
import { toJsonLines } from "../json/encode.ts";
import { decompressors } from "./decompressors.ts";
import { noteOf } from "./folder-kinds.ts";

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

const FOLDER_KINDS: Partial<Record<ColumnType, FolderKind>> = {
  boolean: "boolean",
  int32: "integer",
  int64: "integer",
  double: "number",
  string: "text",
  timestamp: "time",
};

export function parquetEncoding({ columns: given, compression }: EncodingOptions): Encoding {
  const columns = new Columns(given, true);
  const newFile = (inFolders: readonly string[]): ParquetEncoder =>
    new ParquetEncoder(columns, inFolders, compression === "gzip");
  return {
    chunkBytes: ROW_GROUP_BYTES,
    columns,
    newFile,
    async *join(files, inFolders) {
      const encoder = newFile(inFolders);
      for await (const file of files) {
        for await (const rows of rowGroupsOf(file, columns.names)) {
          for (const row of rows) encoder.addRow(row);
          if (encoder.buffered >= ROW_GROUP_BYTES) yield encoder.take(false);
        }
      }
      yield encoder.take(true);
    },
  };
}

/** Reads a file of ours back into rows as the encoder keeps them. */
async function* rowGroupsOf(bytes: Uint8Array, names: string[]): AsyncGenerator<unknown[][]> {
  const file = new Uint8Array(bytes).buffer;
  const whole = parquetMetadata(file);
  const present = new Set(whole.schema.slice(1).map(({ name }) => name));
  const schema = whole.schema.map(
    (element): SchemaElement => (element.converted_type === "JSON" ? { ...element, converted_type: "UTF8" } : element),
  );
  const compressors = await decompressors();
  for (const group of whole.row_groups) {
    const metadata = { ...whole, schema, row_groups: [group], num_rows: group.num_rows };
    const scan = await parquetScan({ file, metadata, compressors, utf8: false, useOffsetIndex: false });
    const rowEnd = Number(group.num_rows);
    const columns: ArrayLike<unknown>[] = [];
    for (const column of names)
      columns.push(present.has(column) ? await scan.readColumn({ column, rowStart: 0, rowEnd }) : []);
    yield Array.from({ length: rowEnd }, (_, row) => columns.map((values) => values[row] ?? null));
  }
}

interface BegunFile {
  out: ByteWriter;
  writer: ParquetWriter;
  /** Each with its place in a row. */
  columns: { name: string; type: ColumnType | null; at: number }[];
}

/** A file gets the columns that are known when its first row group is written. One without a value has the null type. */
class ParquetEncoder implements Encoder {
  buffered = 0;
  revision: number | undefined;
  readonly #columns: Columns;
  readonly #inFolders: readonly string[];
  readonly #gzip: boolean;
  #file: BegunFile | undefined;
  /** Converted at once, which leaves plain values that can be set aside. Older rows may lack the last columns. */
  #rows: unknown[][] = [];

  constructor(columns: Columns, inFolders: readonly string[], gzip: boolean) {
    this.#columns = columns;
    this.#inFolders = inFolders;
    this.#gzip = gzip;
  }

  get memoryBytes(): number {
    return this.buffered + this.#rows.length * (ROW_BYTES + this.#columns.names.length * VALUE_BYTES);
  }

  add(records: readonly unknown[]): void {
    for (const record of records) {
      const row = this.#columns.valuesOf(record);
      for (let at = 0; at < row.length; at++) row[at] = this.#convert(row[at], at);
      this.addRow(row);
    }
  }

  addRow(row: unknown[]): void {
    for (const value of row) this.buffered += roughBytes(value);
    this.#rows.push(row);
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
    const { out, writer, columns } = this.#file;
    const rows = this.#takeRows();
    const columnData = columns.map(({ name, type, at }) => {
      const data = rows.map((row) => row[at] ?? null);
      return { name, data: type === "json" ? data.map((text) => JSON.parse(text as string)) : data };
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
    const type = this.#columns.typeOf(name) as ColumnType;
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

  #open(): BegunFile {
    this.revision = this.#columns.revision;
    const all = this.#columns.known.map(([name, type], at) => ({ name, type, at }));
    const columns = all.filter(({ name }) => !this.#inFolders.includes(name));
    const schema = schemaFromColumnData({
      columnData: columns.map(({ name, type }) => ({ name, data: [], type: TYPES[type ?? "int32"][0] })),
    });
    for (const [at, { type }] of columns.entries()) {
      if (!type) schema[at + 1].logical_type = { type: "NULL" };
      // The library writes only the older annotation, which DuckDB takes for a time without a zone.
      if (type === "timestamp")
        schema[at + 1].logical_type = { type: "TIMESTAMP", isAdjustedToUTC: true, unit: "MILLIS" };
    }
    const kvMetadata = noteOf(
      all.flatMap(({ name, type }): [string, FolderKind][] => {
        const kind = type && this.#inFolders.includes(name) && FOLDER_KINDS[type];
        return kind ? [[name, kind]] : [];
      }),
    );
    const codec = this.#gzip
      ? ({ codec: "GZIP", compressors: { GZIP: (bytes: Uint8Array) => gzipSync(bytes) } } as const)
      : {};
    const out = new ByteWriter();
    return { out, columns, writer: new ParquetWriter({ writer: out, schema, kvMetadata, ...codec }) };
  }
}

function roughBytes(value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return value.length + 4;
  return typeof value === "object" && value !== null ? 64 : 8;
}

function doesNotFit(value: unknown, name: string, type: ColumnType): MillraceError {
  return new MillraceError("BAD_OUTPUT", {
    message: `${show(value)} does not fit the Parquet column "${name}", whose type is ${type}.`,
    fix: 'Convert it, or give fileSink() each column\'s type, as in columns: { id: "int64", note: "string" }.',
  });
}
