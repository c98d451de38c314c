// The sink of a 'filesystem' table. It adds files to the folder, as a short INSERT does.
import { debeziumMessage } from "../../formats/debezium.ts";
import type { Encoding } from "../../formats/encoding.ts";
import { LineEncoder, lineEncoding } from "../../formats/line-encoder.ts";
import { csvHeader, csvWriter, jsonWriter } from "../../formats/table-text.ts";
import { toTextLines } from "../../formats/text/encode.ts";
import type { Change, Column, Row } from "../../schema/types.ts";
import type { GuardedTable } from "../file-guard.ts";
import { isGlob } from "../file-source/glob.ts";
import {
  badTable,
  checkWritable,
  csvDialectOf,
  type DeclaredTable,
  hasHeader,
  isIso,
  setField,
  storedColumns,
  type TableSink,
} from "../kit/index.ts";
import { localDisk } from "./disk.ts";
import { fileSinkOn } from "./index.ts";

const EXTENSIONS: Record<string, string | undefined> = { csv: "csv", parquet: "parquet", raw: "txt" };

export function fileTableSink(table: GuardedTable, folder: string): TableSink {
  const { options, partitionBy = [] } = table;
  const { format, "sink.rolling-policy.file-size": maxFileSize } = options;
  if (isGlob(folder))
    throw badTable(`Cannot insert into ${folder}: it is a pattern.`, "Give the table a folder as its 'path'.");
  checkWritable(table, []);
  const changes = format === "debezium-json";
  const columns = storedColumns(table).filter(({ name }) => !partitionBy.includes(name));
  const partitionsOf = (record: unknown): Row => {
    const row = changes ? (record as Change).row : (record as Row);
    const values: Row = {};
    for (const name of partitionBy) setField(values, name, row[name] ?? null);
    return values;
  };
  const sink = fileSinkOn(
    table.guard?.disk(localDisk) ?? localDisk,
    folder,
    { format: "jsonl", ifExists: "append", maxFileSize, partitionBy: table.partitionBy && partitionsOf },
    { extension: EXTENSIONS[format] ?? "jsonl", encoding: () => encodingOf(table, columns) },
  );
  return changes ? { changes: true, sink } : { changes: false, sink };
}

/** `columns` leaves out those that the folders hold. */
async function encodingOf(table: DeclaredTable, columns: Column[]): Promise<Encoding> {
  const { format, "parquet.compression": compression = "snappy" } = table.options;
  if (format === "parquet")
    return (await import("../../formats/parquet/encode-table.ts")).parquetTableEncoding(columns, compression);
  if (format === "raw") return lineEncoding((rows) => toTextLines(rows.map((row) => rawLine(row, columns[0]))), {});
  const dialect = csvDialectOf(table);
  const write = format === "csv" ? csvWriter(columns, dialect) : jsonWriter(columns, isIso(table, format));
  const lineOf = (record: unknown): string =>
    format === "debezium-json"
      ? debeziumMessage((record as Change).kind, write((record as Change).row))
      : write(record as Row);
  const header = hasHeader(table) ? `${csvHeader(columns, dialect)}\n` : "";
  const encode = (records: readonly unknown[], first: boolean): string => {
    let text = first ? header : "";
    for (const record of records) text += `${lineOf(record)}\n`;
    return text;
  };
  return { ...lineEncoding(encode, {}), newFile: () => new LineEncoder(encode, false) };
}

/** Bytes that are not UTF-8 stay bytes, which `toTextLines` refuses. */
function rawLine(row: unknown, { name }: Column): unknown {
  const value = (row as Row)[name];
  if (!(value instanceof Uint8Array)) return value;
  const text = Buffer.from(value).toString();
  return Buffer.from(text).equals(value) ? text : value;
}
