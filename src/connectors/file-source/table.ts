// The connector 'filesystem': Flink's options, and what they are to `fileSource`.
import { fileURLToPath } from "node:url";
import { LIMITS } from "../../formats/format.ts";
import type { Upsert } from "../../schema/keyed-change.ts";
import type { Change, Row } from "../../schema/types.ts";
import { LARGEST_FILE_BYTES } from "../file-sink/options.ts";
import { fileTableSink } from "../file-sink/table.ts";
import {
  badTable,
  characterOf,
  checkFormat,
  checkReadable,
  type DeclaredTable,
  FLAG,
  FORMAT_OPTIONS,
  hasHeader,
  isEncoding,
  isOn,
  isS3Location,
  matching,
  parseDuration,
  parseS3Location,
  parseSize,
  type Source,
  storedColumns,
  type TableConnector,
  type TableSource,
  tableNotSupported,
  type UsedColumns,
  withTableAdvice,
  z,
} from "../kit/index.ts";
import { inOrder } from "./in-order.ts";
import type { FileSourceOptions } from "./options.ts";
import { createFileSource } from "./source.ts";
import { FILE_METADATA, tableReading } from "./table-rows.ts";

/** What `fileSource` calls each of a table's formats. */
const FILE_FORMATS: Record<string, FileSourceOptions["format"]> = {
  csv: "csv",
  json: "json",
  parquet: "parquet",
  raw: "text",
  "debezium-json": "jsonl",
};

export const filesystemTable: TableConnector = {
  required: ["path", "format"],
  example: "'path' = '…', 'format' = 'csv'",
  options: {
    path: matching(/^[^\0]+$/, "a path"),
    format: matching(/^(csv|json|parquet|raw|debezium-json)$/, "'csv', 'json', 'parquet', 'raw' or 'debezium-json'"),
    encoding: z.custom(isEncoding).describe("the name of an encoding, such as 'windows-1252'"),
    ...FORMAT_OPTIONS,
    "csv.decimal": matching(/^[.,]$/, "'.' or ','"),
    "csv.header-line": matching(/^[1-9]\d{0,8}$/, "a line number, counted from 1"),
    "csv.date-order": matching(/^(day|month)-first$/, "'day-first' or 'month-first'"),
    "csv.summary-rows": matching(/^(skip|keep)$/, "'skip' or 'keep'"),
    "csv.ignore-first-line": FLAG,
    "parquet.compression": matching(/^(snappy|gzip|zstd|uncompressed)$/i, "'snappy', 'gzip', 'zstd' or 'uncompressed'"),
    "source.monitor-interval": z.custom(parseDuration).describe("a duration such as '10 s'"),
    "sink.rolling-policy.file-size": z.custom(isFileSize).describe("a size such as '128MB', up to 4 GB"),
  },
  metadata: Object.fromEntries(Object.keys(FILE_METADATA).map((key) => [key, { types: ["STRING"] }])),
  partitions: true,
  source: tableSource,
  sink: (table) => fileTableSink(table, withoutFileScheme(table.options.path)),

  check(table) {
    const { options, partitionBy = [] } = table;
    const { path } = options;
    const inFiles = storedColumns(table).filter(({ name }) => !partitionBy.includes(name));
    if (inFiles.length === 0) throw badTable("PARTITIONED BY names every column.", "Leave one for the files to hold.");
    checkFormat(table, inFiles);
    if (isS3Location(path)) parseS3Location(path, "The table's 'path'");
    else if (/^(?!file:)[a-z][a-z\d+.-]+:\/\//i.test(path))
      throw tableNotSupported(
        "A table outside the file system and S3",
        "Give a path, file:///path or s3://bucket/path.",
      );
  },
};

function isFileSize(text: unknown): boolean {
  const bytes = parseSize(String(text));
  return bytes !== undefined && bytes > 0 && bytes <= LARGEST_FILE_BYTES;
}

function tableSource(table: DeclaredTable, used?: UsedColumns): TableSource {
  checkReadable(table);
  const { format, "source.monitor-interval": watch } = table.options;
  const path = withoutFileScheme(table.options.path);
  const options = { ...sourceOptionsOf(table), watch };
  const skipsBadRows = options.onBadRecord === "skip";
  const isKeyed = format === "debezium-json" && table.key !== undefined;
  const ranges = createFileSource(path, options, LIMITS, tableReading(table, used));
  const files: Source<unknown> = isKeyed ? inOrder(ranges) : ranges;
  const source = withTableAdvice({ ...files, readsFiles: path, skipsBadRecords: skipsBadRows }, format);
  if (isKeyed) {
    checkKeysStayInFolders(table);
    return { skipsBadRows, changes: "upserts", source: source as Source<Upsert> };
  }
  if (format === "debezium-json") return { skipsBadRows, changes: true, source: source as Source<Change> };
  return { skipsBadRows, changes: false, source: source as Source<Row> };
}

function checkKeysStayInFolders({ key = [], partitionBy = [] }: DeclaredTable): void {
  const loose = partitionBy.find((name) => !key.includes(name));
  if (loose === undefined) return;
  throw badTable(
    `The table is partitioned by ${loose}, so the changes of one key may lie in several folders, in no known order.`,
    `Add ${loose} to the PRIMARY KEY, or read the table without one.`,
  );
}

export function withoutFileScheme(path: string): string {
  return /^file:/i.test(path) ? fileURLToPath(path) : path;
}

export function sourceOptionsOf(table: DeclaredTable): FileSourceOptions {
  const { options: given } = table;
  const format = FILE_FORMATS[given.format];
  const onBadRecord = isOn(table, `${given.format}.ignore-parse-errors`) ? "skip" : "fail";
  const options: FileSourceOptions = { format, encoding: given.encoding, onBadRecord };
  if (format !== "csv") return options;
  return {
    ...options,
    delimiter: characterOf(table, "csv.field-delimiter"),
    quote: isOn(table, "csv.disable-quote-character") ? "" : characterOf(table, "csv.quote-character"),
    escape: characterOf(table, "csv.escape-character"),
    nullLiteral: given["csv.null-literal"],
    decimal: given["csv.decimal"] as FileSourceOptions["decimal"],
    dateOrder: given["csv.date-order"] as FileSourceOptions["dateOrder"],
    summaryRows: given["csv.summary-rows"] as FileSourceOptions["summaryRows"],
    headerLine: Number(given["csv.header-line"]) || undefined,
    // Flink's CSV has no header.
    columns: hasHeader(table) ? undefined : storedColumns(table).map(({ name }) => name),
  };
}
