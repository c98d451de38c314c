// Every format that can be read or written. A new one is a folder beside this file, and its name and a line here.
import { csvFormat } from "./csv/csv.ts";
import { csvEncoding } from "./csv/encode.ts";
import type { OutputFormat } from "./encoding.ts";
import type { BinaryFormat, FormatOptions, TextFormat } from "./format.ts";
import { toJsonLines } from "./json/encode.ts";
import { jsonFormat } from "./json/json.ts";
import { jsonLinesFormat } from "./json/jsonl.ts";
import { lineEncoding } from "./line-encoder.ts";
import { parquetFormat } from "./parquet/parquet.ts";
import { toTextLines } from "./text/encode.ts";
import { textFormat } from "./text/text.ts";

/** Each source makes its own, since a format may learn from what it reads. */
type Entry = { extensions: string[] } & ({ text(): TextFormat } | { binary(options: FormatOptions): BinaryFormat });

export type FormatName = "jsonl" | "json" | "csv" | "text" | "parquet";

export const FORMATS: Record<FormatName, Entry> = {
  jsonl: { extensions: [".jsonl", ".ndjson"], text: jsonLinesFormat },
  json: { extensions: [".json"], text: () => jsonFormat },
  csv: { extensions: [".csv", ".tsv"], text: () => csvFormat },
  text: { extensions: [".txt", ".log"], text: () => textFormat },
  parquet: { extensions: [".parquet"], binary: parquetFormat },
};

export type OutputFormatName = "jsonl" | "csv" | "tsv" | "text" | "parquet";

export const OUTPUT_FORMATS: Record<OutputFormatName, OutputFormat> = {
  jsonl: { extension: "jsonl", encoding: (options) => lineEncoding(toJsonLines, options) },
  csv: { extension: "csv", hasColumns: true, encoding: (options) => csvEncoding(",", options) },
  tsv: { extension: "tsv", hasColumns: true, encoding: (options) => csvEncoding("\t", options) },
  text: { extension: "txt", encoding: (options) => lineEncoding(toTextLines, options) },
  parquet: {
    extension: "parquet",
    hasColumns: true,
    typed: true,
    encoding: async (options) => (await import("./parquet/encode.ts")).parquetEncoding(options),
  },
};

export const FORMAT_NAMES = Object.keys(FORMATS) as FormatName[];

export function createFormat(name: FormatName, options: FormatOptions): TextFormat | BinaryFormat {
  const entry = FORMATS[name];
  return "text" in entry ? entry.text() : entry.binary(options);
}

export function isTextFormat(format: TextFormat | BinaryFormat): format is TextFormat {
  return "texts" in format;
}
