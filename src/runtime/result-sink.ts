// The contract for a destination that keeps a copy of a table, and so must know its columns.
import type { Change } from "../schema/types.ts";
import type { ValueType } from "../schema/values.ts";
import type { Sink } from "./sink.ts";

export interface ResultColumn {
  /** The column's name, which is that of its field in a row. */
  name: string;
  /** The column's SQL type. */
  type: ValueType;
  /** How many digits of a second its times have, if that is known to be fewer than `type` counts. */
  secondDigits?: number;
}

export interface ResultShape {
  /** The table's columns, in order. */
  columns: ResultColumn[];
  /** Whether rows can leave. */
  changing: boolean;
}

declare const KEY: unique symbol;

export interface ResultSink<Key = never> {
  /** The columns that the sink names, which the table must have. Only the compiler sees this field. */
  readonly [KEY]?: Key;
  /** Where the copy is kept, such as a table's name. It leaves out servers, which may change while the rows stay. */
  readonly destination?: string;
  /** The sink gets each checkpoint's net changes, on any subtask, with rows in the form of `schema/to-js.ts`. */
  sinkFor(result: ResultShape): Sink<Change>;
}

export function isResultSink(given: unknown): given is ResultSink<unknown> {
  return typeof (given as Partial<ResultSink> | undefined)?.sinkFor === "function";
}
