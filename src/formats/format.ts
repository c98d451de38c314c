// What a format is: it turns bytes into records, and knows nothing of where the bytes are kept.
import type { StandardSchema } from "../base/standard-schema.ts";
import type { Evidence } from "../schema/evidence.ts";
import type { DateOrder } from "../schema/times.ts";
import type { Readable } from "./bytes.ts";
import type { Problem } from "./errors.ts";
import type { Places, TextWindow } from "./text-window.ts";

export interface FormatOptions {
  /** Parquet: whether a timestamp is a Date, which is the default, or a bigint of nanoseconds since 1970. */
  timestamps?: "date" | "nanoseconds";
  /** CSV: the character between fields. By default, a comma, semicolon, tab or `|` is detected. */
  delimiter?: string;
  /** CSV: the character around a field, `"` by default. With `""`, no field is quoted. */
  quote?: string;
  /** CSV: the character ahead of a quote within quotes. By default the quote itself. */
  escape?: string;
  /** CSV: the text that stands for null when it is not in quotes, such as `"NA"`. By default an empty field does. */
  nullLiteral?: string;
  /** CSV: the decimal mark, for files that leave it in doubt. */
  decimal?: "." | ",";
  /** CSV: the line, counted from 1, that holds the header. Lines above it are left out. */
  headerLine?: number;
  /** CSV: the names of the columns of a file without a header. With `headerLine`, they replace the header's. */
  columns?: readonly string[];
  /** CSV: how to read dates such as `01/02/2024`, which then become `2024-02-01` or `2024-01-02`. */
  dateOrder?: DateOrder;
  /** CSV: whether rows that look like totals or units are left out or read. By default, one stops the job. */
  summaryRows?: "skip" | "keep";
}

export interface Limits {
  splitBytes: number;
  readBytes: number;
  recordBytes: number;
}

export const LIMITS: Limits = { splitBytes: 32 * 2 ** 20, readBytes: 2 ** 20, recordBytes: 64 * 2 ** 20 };

/** The records that start from `start` and before `end`. Offsets count bytes of the text as UTF-8, or Parquet's rows. */
export interface Range<Layout> {
  start: number;
  /** Where the range ends. Null for the end of the input. */
  end: number | null;
  /** What the format learned about the input. Plain data, so that a resumed job reads it in the same way. */
  layout: Layout;
}

export interface RawBatch {
  records: unknown[];
  /** Where each record starts. */
  offsets: number[];
  /** Where reading resumes. */
  position: number;
}

/** The columns that a table declares. */
export interface Declared {
  names: readonly string[];
  /** By column: whether its values are text, whatever they look like. */
  texts: readonly boolean[];
  /** By column: whether a partition folder has its value, so that the input need not. */
  inFolders: readonly boolean[];
}

export interface Planning {
  /** At the start of the text. */
  window: TextWindow;
  places: Places;
  options: FormatOptions;
  /** Whether the user chose the format, and not the input's name. */
  chosen?: boolean;
  /** Which part of Millrace wrote it, if any did. Every space and every row in it is then data. */
  verbatim?: "sink" | "insert";
  declared?: Declared;
  /** How long a range should be. Infinite for text that is watched, or can only be read from its start. */
  splitBytes: number;
  /** Whether the layout must keep what it takes to plan rows that are appended later. */
  growing?: boolean;
  /** Lends another window at the start of the text, if that can be read twice. */
  again?<T>(use: (unread: Pick<Planning, "window" | "places">) => Promise<T>): Promise<T>;
  /** Hears of a decision that the user may not expect. */
  note?(message: string): void;
}

/** What all of an input's records have shown. Plain data. */
export interface Survey<Layout = unknown> {
  ranges: Range<Layout>[];
  /** The evidence of the records. Its fields are the columns. */
  evidence: Evidence;
  /** Set if the input has nothing that another reader of the format could divide or take otherwise. */
  regular?: { longestRecord: number; crlf?: boolean };
}

/**
 * Adds records to the batch, up to `count` in all, for the rows that start from `start` and before `stop` in the window.
 * It may stop at any row, and gives the index of the first that it has not read.
 */
export type Shortcut = (window: TextWindow, start: number, stop: number, count: number, batch: RawBatch) => number;

export interface Reading {
  /** A quicker way to read rows, which is tried first. */
  shortcut?: Shortcut;
  /** Not yet filled: the format seeks first. */
  window: TextWindow;
  places: Places;
  /** `schema` leaves CSV's values as text. `exact` does too, apart from null, and gives JSON's numbers as `NumberText`. */
  values: "typed" | "schema" | "exact";
  batchSize(): number;
  /** Throws, unless bad records are left out. */
  bad(offset: number, problem: Problem): void;
}

export interface TextFormat<Layout = unknown> {
  /** Reads no more than a job needs to start. */
  plan(planning: Planning): Promise<Range<Layout>[]>;
  /** Reads everything, for a table's types. Records without fields have no survey. */
  survey?(planning: Planning): Promise<Survey<Layout>>;
  /** Changes what was found in several inputs so that they agree with each other. */
  reconcile?(inputs: { ranges: Range<Layout>[]; evidence?: Evidence }[]): void;
  read(range: Range<Layout>, position: number | undefined, reading: Reading): AsyncIterable<RawBatch>;
  /** For a format whose records are text until a schema asks for more: gives the schema that takes them. */
  adapt?(schema: StandardSchema, layout: Layout): Promise<StandardSchema>;
  /** Gives the text of the record at an offset in the window, for a dead letter. */
  texts(layout: Layout, window: TextWindow): Promise<(offset: number, record: unknown) => string>;
}

/** Bytes that a binary format reads from anywhere. */
export interface BinaryInput {
  name: string;
  /** Equal only for inputs with the same bytes. */
  identity: string;
  size: number;
  bytes: Readable;
}

export interface BinaryReading {
  readonly batchSize: number;
  readonly signal: AbortSignal;
  warn(message: string): void;
  /** Whether dates and times are wanted as text with every digit, for a table that types them itself. */
  exact?: boolean;
  /** Hears of a row that no record can hold. Throws, unless bad records are left out. */
  bad?(row: number, problem: Problem): void;
}

/** What a partition folder's value is in a record. An `integer` beyond 2^53 is a bigint. */
export type FolderKind = "text" | "number" | "integer" | "boolean" | "time";

/** What an input says of itself. Plain data. */
export interface Description {
  /** The names of the file's columns. */
  names: string[];
  /** Equal for inputs whose columns have the same names, order and types. */
  signature: string;
  /** The columns that hold decimals of more digits than SQL has. */
  tooWide: string[];
  /** The columns of the null type, which hold no value and say nothing of a type. */
  untyped: string[];
  /** For the fields that its writer left to the partition folders. */
  folderKinds?: Record<string, FolderKind>;
}

/** A format that is not text. Its offsets count rows. */
export interface BinaryFormat {
  describe(input: BinaryInput): Promise<Description>;
  plan(input: BinaryInput): Promise<Range<null>[]>;
  read(input: BinaryInput, from: number, to: number, reading: BinaryReading): AsyncIterable<RawBatch>;
}
