// The connector 'filesystem': Flink's options, and what they are to `fileSource`.
import { fileURLToPath } from "node:url";
import { LIMITS } from "../../formats/format.ts";
import { type Change, isNested, type Row } from "../../schema/types.ts";
import {
  badTable,
  checkRawColumns,
  type DeclaredTable,
  FLAG,
  isEncoding,
  isOn,
  MESSAGE_FORMAT_OPTIONS,
  parseDuration,
  type Source,
  storedColumns,
  type TableConnector,
  type TableOption,
  type TableSource,
  tableNotSupported,
} from "../kit/index.ts";
import type { FileSourceOptions } from "./options.ts";
import { createFileSource } from "./source.ts";
import { FILE_METADATA, tableReading } from "./table-rows.ts";

const CHARACTER: TableOption = [/^([^\0\r\n]|\\t|\\u00[0-7][0-9a-f])$/i, "one character"];
const TEXT: TableOption = [/^[^\0]*$/, "text"];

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
    path: [/^[^\0]+$/, "a path"],
    format: [/^(csv|json|parquet|raw|debezium-json)$/, "'csv', 'json', 'parquet', 'raw' or 'debezium-json'"],
    encoding: [{ test: isEncoding }, "the name of an encoding, such as 'windows-1252'"],
    "csv.decimal": [/^[.,]$/, "'.' or ','"],
    "csv.header-line": [/^[1-9]\d{0,8}$/, "a line number, counted from 1"],
    "csv.date-order": [/^(day|month)-first$/, "'day-first' or 'month-first'"],
    "csv.summary-rows": [/^(skip|keep)$/, "'skip' or 'keep'"],
    "csv.field-delimiter": CHARACTER,
    "csv.quote-character": CHARACTER,
    "csv.disable-quote-character": FLAG,
    "csv.escape-character": CHARACTER,
    "csv.allow-comments": [/^false$/i, "'false'"],
    "csv.null-literal": TEXT,
    "csv.ignore-parse-errors": FLAG,
    "csv.ignore-first-line": FLAG,
    "json.ignore-parse-errors": FLAG,
    "json.fail-on-missing-field": [/^false$/i, "'false'"],
    "json.timestamp-format.standard": [/^(SQL|ISO-8601)$/, "'SQL' or 'ISO-8601'"],
    "parquet.compression": [/^(snappy|gzip|zstd|uncompressed)$/i, "'snappy', 'gzip', 'zstd' or 'uncompressed'"],
    "source.monitor-interval": TEXT,
    ...MESSAGE_FORMAT_OPTIONS,
  },
  metadata: Object.fromEntries(Object.keys(FILE_METADATA).map((key) => [key, { types: ["STRING"] }])),
  partitions: true,
  source: tableSource,

  check(table) {
    const { options, columns, partitionBy = [] } = table;
    const { format, path } = options;
    const interval = options["source.monitor-interval"];
    if (interval !== undefined && !parseDuration(interval))
      throw badTable(
        `The option 'source.monitor-interval' cannot be '${interval}'.`,
        "Give a duration such as '10 s'.",
      );
    const inFiles = storedColumns(table).filter(({ name }) => !partitionBy.includes(name));
    if (inFiles.length === 0) throw badTable("PARTITIONED BY names every column.", "Leave one for the files to hold.");
    if (format === "raw") checkRawColumns(inFiles);
    const foreign = Object.keys(options).find(
      (key) => /^(?!source\.|sink\.).*\./.test(key) && !key.startsWith(`${format}.`),
    );
    if (foreign) throw badTable(`The option '${foreign}' does not belong to the format '${format}'.`, "Remove it.");
    if (/^(?!file:)[a-z][a-z\d+.-]+:\/\//i.test(path))
      throw tableNotSupported("A table outside the file system", "Give a path, or file:///path.");
    const nested = columns.find(({ logicalType }) => isNested(logicalType));
    if (nested && format === "csv")
      throw tableNotSupported(`The nested column ${nested.name} in a CSV table`, "Use 'json' or 'parquet'.");
  },
};

function tableSource(table: DeclaredTable): TableSource {
  const { format, "source.monitor-interval": watch } = table.options;
  const path = withoutFileScheme(table.options.path);
  const options = { ...sourceOptionsOf(table), watch };
  const skipsBadRows = options.onBadRecord === "skip";
  const files = createFileSource(path, options, LIMITS, tableReading(table));
  const source: Source<unknown> = { ...files, readsFiles: path, skipsBadRecords: skipsBadRows };
  if (format === "debezium-json") return { skipsBadRows, changes: true, source: source as Source<Change> };
  return { skipsBadRows, changes: false, source: source as Source<Row> };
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

export function hasHeader(table: DeclaredTable): boolean {
  return isOn(table, "csv.ignore-first-line") || "csv.header-line" in table.options;
}

export function characterOf({ options }: DeclaredTable, key: string): string | undefined {
  return options[key]
    ?.replace(/^\\t$/, "\t")
    .replace(/^\\u(\w{4})$/i, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}
