// The connector 'filesystem': Flink's options, and what they are to `fileSource`.
import { fileURLToPath } from "node:url";
import { isNested } from "../../schema/types.ts";
import {
  badTable,
  type DeclaredTable,
  FLAG,
  isEncoding,
  isOn,
  isS3Location,
  matching,
  parseS3Location,
  type TableConnector,
  tableNotSupported,
  z,
} from "../kit/index.ts";
import type { FileSourceOptions } from "./options.ts";

const CHARACTER = matching(/^([^\0\r\n]|\\t|\\u00[0-7][0-9a-f])$/i, "one character");
const TEXT = matching(/^[^\0]*$/, "text");

export const filesystemTable: TableConnector = {
  required: ["path", "format"],
  example: "'path' = '…', 'format' = 'csv'",
  options: {
    path: matching(/^[^\0]+$/, "a path"),
    format: matching(/^(csv|json|parquet)$/, "'csv', 'json' or 'parquet'"),
    encoding: z.custom(isEncoding).describe("the name of an encoding, such as 'windows-1252'"),
    "csv.decimal": matching(/^[.,]$/, "'.' or ','"),
    "csv.header-line": matching(/^[1-9]\d{0,8}$/, "a line number, counted from 1"),
    "csv.date-order": matching(/^(day|month)-first$/, "'day-first' or 'month-first'"),
    "csv.summary-rows": matching(/^(skip|keep)$/, "'skip' or 'keep'"),
    "csv.field-delimiter": CHARACTER,
    "csv.quote-character": CHARACTER,
    "csv.disable-quote-character": FLAG,
    "csv.escape-character": CHARACTER,
    "csv.allow-comments": matching(/^false$/i, "'false'"),
    "csv.null-literal": TEXT,
    "csv.ignore-parse-errors": FLAG,
    "csv.ignore-first-line": FLAG,
    "json.ignore-parse-errors": FLAG,
    "json.fail-on-missing-field": matching(/^false$/i, "'false'"),
    "json.timestamp-format.standard": matching(/^(SQL|ISO-8601)$/, "'SQL' or 'ISO-8601'"),
    "parquet.compression": matching(/^(snappy|gzip|zstd|uncompressed)$/i, "'snappy', 'gzip', 'zstd' or 'uncompressed'"),
    "source.monitor-interval": TEXT,
  },

  check({ options, columns }) {
    const { format, path } = options;
    if ("source.monitor-interval" in options)
      throw tableNotSupported("Streaming SQL ('source.monitor-interval')", "Watch the folder in a job.");
    const foreign = Object.keys(options).find((key) => key.includes(".") && !key.startsWith(`${format}.`));
    if (foreign) throw badTable(`The option '${foreign}' does not belong to the format '${format}'.`, "Remove it.");
    if (isS3Location(path)) parseS3Location(path, "The table's 'path'");
    else if (/^(?!file:)[a-z][a-z\d+.-]+:\/\//i.test(path))
      throw tableNotSupported(
        "A table outside the file system and S3",
        "Give a path, file:///path or s3://bucket/path.",
      );
    const nested = columns.find(({ logicalType }) => isNested(logicalType));
    if (nested && format === "csv")
      throw tableNotSupported(`The nested column ${nested.name} in a CSV table`, "Use 'json' or 'parquet'.");
  },
};

export function withoutFileScheme(path: string): string {
  return /^file:/i.test(path) ? fileURLToPath(path) : path;
}

export function sourceOptionsOf(table: DeclaredTable): FileSourceOptions {
  const { options: given, columns } = table;
  const format = given.format as "csv" | "json" | "parquet";
  const onBadRecord = isOn(table, `${format}.ignore-parse-errors`) ? "skip" : "fail";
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
    columns: hasHeader(table) ? undefined : columns.map(({ name }) => name),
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
