import type { StandardSchema } from "../../api/connector.ts";
import type { FileSourceOptions } from "./options.ts";
import type { Places } from "./places.ts";
import type { TextWindow } from "./text-window.ts";

export interface Limits {
  splitBytes: number;
  readBytes: number;
  recordBytes: number;
}

export const LIMITS: Limits = { splitBytes: 32 * 2 ** 20, readBytes: 2 ** 20, recordBytes: 64 * 2 ** 20 };

/** The records of a file that start from `start` and before `end`. Offsets count bytes of the text as UTF-8. */
export interface Range<Layout> {
  start: number;
  /** Null for the end of the file. */
  end: number | null;
  /** What the format learned about the file. Plain data, so that a resumed job reads it in the same way. */
  layout: Layout;
}

export interface RawBatch {
  records: unknown[];
  /** Where each record starts. */
  offsets: number[];
  /** Where reading resumes. */
  position: number;
}

export interface Planning {
  /** At the start of the file. */
  window: TextWindow;
  places: Places;
  options: FileSourceOptions;
  /** How long a range should be. Infinite for a file that is watched, or can only be read from its start. */
  splitBytes: number;
  /** Whether the layout must keep what it takes to plan rows that are appended later. */
  growing?: boolean;
}

export interface Reading {
  /** Not yet filled: the format seeks first. */
  window: TextWindow;
  places: Places;
  hasSchema: boolean;
  batchSize(): number;
  /** Throws, unless bad records are left out. */
  bad(offset: number, problem: Problem): void;
}

export interface Problem {
  /** Completes "The record at orders.csv:12 …". */
  cause: string;
  excerpt: string;
  /** What a dead letter holds, if not the excerpt. */
  record?: unknown;
  fix?: string;
}

export interface Format<Layout = unknown> {
  plan(planning: Planning): Promise<Range<Layout>[]>;
  /** Changes the layouts of a source's files so that they agree with each other. */
  reconcile?(layouts: Layout[]): void;
  read(range: Range<Layout>, position: number | undefined, reading: Reading): AsyncIterable<RawBatch>;
  /** For a format whose records are text until a schema asks for more: gives the schema that takes them. */
  adapt?(schema: StandardSchema, layout: Layout): Promise<StandardSchema>;
}
