// What it takes to write a format: records become the bytes of a file, wherever that is kept.
import type { Columns, ColumnType } from "./columns.ts";

export interface EncodingOptions {
  compression?: "gzip";
  columns?: readonly string[] | Readonly<Record<string, ColumnType>>;
  escapeFormulas?: boolean;
}

/** Turns one file's records into its bytes. */
export interface Encoder {
  /** The encoding's `columns` must have learned from these records. */
  add(records: readonly unknown[]): void;
  /** About how many bytes `take` would give. */
  readonly buffered: number;
  /** About how much memory those records hold. */
  readonly memoryBytes: number;
  /** The revision of the columns that the file is bound to, once it is. It cannot take records of a later one. */
  readonly revision?: number;
  /** Gives up the buffered records, in a form that only `putBack` reads. */
  setAside(): Uint8Array;
  putBack(piece: Uint8Array): void;
  take(last: boolean): string | Uint8Array | Promise<Uint8Array>;
}

/** One for each writer, whose files then have the same columns. */
export interface Encoding {
  /** It is time to call `take` when this much is buffered. */
  chunkBytes: number;
  /** Of a format that has columns. */
  columns?: Columns;
  /** `inFolders` names the fields that the file's folders hold. */
  newFile(inFolders: readonly string[]): Encoder;
  /** Makes one file with today's columns of files that this format wrote, which may have had fewer. */
  join(files: AsyncIterable<Uint8Array>, inFolders: readonly string[]): AsyncIterable<string | Uint8Array>;
}

export interface OutputFormat {
  extension: string;
  hasColumns?: boolean;
  /** Its files state their columns' types, and compress themselves. Readers refuse a column that a folder has too. */
  typed?: boolean;
  encoding(options: EncodingOptions): Encoding | Promise<Encoding>;
}
