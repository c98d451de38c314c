import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { toJsonLines } from "../../formats/json/encode.ts";
import { csvField, MillraceError, show, spreadsheetText } from "../kit/index.ts";
import { Columns } from "./columns.ts";
import type { FileSinkOptions } from "./options.ts";

const BUFFER_CHARACTERS = 256 * 1024;
/** What V8 spends on joining two strings without copying them, a few times over for each batch. */
const JOIN_BYTES = 128;

/** Turns one file's records into its bytes. */
export interface Encoder {
  add(records: readonly unknown[]): void;
  /** About how many bytes `take` would give. */
  readonly buffered: number;
  /** About how much memory those records hold. */
  readonly memoryBytes: number;
  /** Gives up the buffered records, in a form that only `putBack` reads. */
  setAside(): Uint8Array;
  putBack(piece: Uint8Array): void;
  take(last: boolean): string | Uint8Array | Promise<Uint8Array>;
}

export interface Encoding {
  extension: string;
  /** It is time to call `take` when this much is buffered. */
  chunkBytes: number;
  newFile(): Encoder;
}

export function extensionOf({ format = "jsonl", compression }: FileSinkOptions): string {
  return format === "parquet" ? format : `${format === "text" ? "txt" : format}${compression ? ".gz" : ""}`;
}

/** An encoding for each writer, whose files then all have the same columns. */
export async function encodingFor(options: FileSinkOptions): Promise<Encoding> {
  const { format = "jsonl", compression, escapeFormulas = true } = options;
  if (format === "parquet") return (await import("./parquet.ts")).parquetEncoding(options);
  const columns = new Columns(options.columns);
  const cell = (value: unknown): string => cellOf(value, escapeFormulas);
  // A lone null would make an empty line, which readers skip.
  const row = (values: readonly unknown[]): string =>
    `${values.map(cell).join(format === "csv" ? "," : "\t") || '""'}\n`;
  const encode = (records: readonly unknown[], first: boolean): string => {
    if (format === "jsonl") return toJsonLines(records);
    if (format === "text") return records.map(lineOf).join("");
    const rows = records.map((record) => row(columns.valuesOf(record))).join("");
    return first ? row(columns.names) + rows : rows;
  };
  return {
    extension: extensionOf(options),
    chunkBytes: BUFFER_CHARACTERS,
    newFile: () => new LineEncoder(encode, compression === "gzip"),
  };
}

type Encode = (records: readonly unknown[], first: boolean) => string;

class LineEncoder implements Encoder {
  memoryBytes = 0;
  readonly #encode: Encode;
  readonly #compress: boolean;
  #text = "";
  #first = true;

  constructor(encode: Encode, compress: boolean) {
    this.#encode = encode;
    this.#compress = compress;
  }

  get buffered(): number {
    return this.#text.length;
  }

  add(records: readonly unknown[]): void {
    const text = this.#encode(records, this.#first);
    this.#text += text;
    this.#first = false;
    this.memoryBytes += text.length + JOIN_BYTES;
  }

  setAside(): Uint8Array {
    return Buffer.from(this.#takeText());
  }

  putBack(piece: Uint8Array): void {
    this.#text += Buffer.from(piece.buffer, piece.byteOffset, piece.length).toString();
  }

  take(): string | Promise<Uint8Array> {
    const text = this.#takeText();
    // Members that follow each other are one gzip file.
    return this.#compress && text ? promisify(gzip)(text) : text;
  }

  #takeText(): string {
    const text = this.#text;
    this.#text = "";
    this.memoryBytes = 0;
    return text;
  }
}

function cellOf(value: unknown, escapeFormulas: boolean): string {
  if (value === null || value === undefined) return "";
  if (typeof value === "number" || typeof value === "bigint" || typeof value === "boolean") return String(value);
  const json = typeof value === "string" ? undefined : toJsonLines([value]).trimEnd();
  const text: string = json === undefined ? value : json[0] === '"' ? JSON.parse(json) : json;
  return csvField(escapeFormulas ? spreadsheetText(text) : text);
}

function lineOf(record: unknown): string {
  if (typeof record === "string" && !/[\r\n]/.test(record)) return `${record}\n`;
  throw new MillraceError("BAD_OUTPUT", {
    message: `${show(record)} is not one line of text.`,
    fix: 'Map each record to a string without a line end, or use the format "jsonl".',
  });
}
