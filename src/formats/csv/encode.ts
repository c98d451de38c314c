// Writes CSV and TSV so that text stays text: whatever could pass for a number, a boolean or null is in quotes.
import { gunzipSync } from "node:zlib";
import { csvField, spreadsheetText } from "../../base/csv-field.ts";
import { Columns } from "../columns.ts";
import type { Encoding, EncodingOptions } from "../encoding.ts";
import { toJsonLines } from "../json/encode.ts";
import { compressed, LINE_CHUNK_BYTES, LineEncoder } from "../line-encoder.ts";

/** Also dates and times that a reader would put in another order. One in ISO's form means the same as a date. */
const LOOKS_TYPED =
  /^(?!\d{4}-\d\d-\d\d$)(?:[+\u2212-]?(?:[.,]?\d[\d.,\u00a0\u202f/e+-]*|inf|infinity|nan)|true|false)$/i;
const QUOTED = /"[^"]*"/g;
const QUOTED_OR_LINE_END = /"[^"]*"|\n/g;
/** A lone null would make an empty line, which readers skip. */
const LONE_NULL = '""';

export function csvEncoding(delimiter: string, options: EncodingOptions): Encoding {
  const { escapeFormulas = true } = options;
  const gzip = options.compression === "gzip";
  const columns = new Columns(options.columns, false);
  const lineOf = (cells: string[]): string => `${cells.join(delimiter) || LONE_NULL}\n`;
  const header = (): string =>
    lineOf(columns.names.map((name) => csvField(escapeFormulas ? spreadsheetText(name) : name)));
  const encode = (records: readonly unknown[], first: boolean): string => {
    const rows = records.map((record) => lineOf(columns.valuesOf(record).map((own) => cellOf(own, escapeFormulas))));
    return (first ? header() : "") + rows.join("");
  };

  /** A file's columns are the first of today's, so its rows lack only cells at their ends. */
  function widenedRows(text: string): string {
    const rows: string[] = [];
    let start = 0;
    for (const { 0: found, index } of text.matchAll(QUOTED_OR_LINE_END)) {
      if (found !== "\n") continue;
      rows.push(text.slice(start, index));
      start = index + 1;
      if (rows.length === 1 && text.startsWith(header())) return text.slice(start);
    }
    const padding = delimiter.repeat(columns.names.length - rows[0].replace(QUOTED, "").split(delimiter).length);
    return rows
      .slice(1)
      .map((row) => `${row === LONE_NULL && padding ? "" : row}${padding}\n`)
      .join("");
  }

  return {
    chunkBytes: LINE_CHUNK_BYTES,
    columns,
    newFile: () => new LineEncoder(encode, gzip, columns.revision),
    async *join(files) {
      yield await compressed(header(), gzip);
      for await (const file of files)
        yield await compressed(widenedRows(Buffer.from(gzip ? gunzipSync(file) : file).toString()), gzip);
    },
  };
}

function cellOf(value: unknown, escapeFormulas: boolean): string {
  if (value === null || value === undefined) return "";
  // In plain digits, it would be read as an integer that it is not.
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) return (value as number).toExponential();
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  const json = typeof value === "string" ? undefined : toJsonLines([value]).trimEnd();
  const text: string = json === undefined ? value : json[0] === '"' ? JSON.parse(json) : json;
  const safe = escapeFormulas ? spreadsheetText(text) : text;
  return LOOKS_TYPED.test(safe) ? `"${safe}"` : csvField(safe);
}
