// What CREATE TABLE says of a table. The catalog stores it.
import type { Column } from "./types.ts";

/** Whether a computed column is `PROCTIME()`, the time at which its row is read. */
export function isProcessingTime(expression: string): boolean {
  return /^PROCTIME\s*\(\s*\)$/i.test(expression);
}

/** A computed column as DuckDB can bind it. */
export function bindable(expression: string): string {
  return isProcessingTime(expression) ? "now()" : expression;
}

export interface DeclaredTable {
  /** The columns that the connector reads and writes, metadata columns among them. */
  columns: Column[];
  /** As `WITH (…)` gives them. */
  options: Record<string, string>;
  /** The columns of the primary key, spelt as in `columns`. */
  key?: string[];
  partitionBy?: string[];
  /** Those of `columns` that the connector fills, such as a Kafka offset. A virtual one is never written. */
  metadata?: { column: string; key: string; virtual: boolean }[];
  /** Each `expression` is in DuckDB's dialect, over `columns`. `position` counts all columns from 0. */
  computed?: { name: string; expression: string; position: number }[];
  /** `column`, which may be a computed one, is the rows' event time. */
  watermark?: { column: string; delayMs: number };
}
