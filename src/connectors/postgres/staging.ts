// The exactly-once sink's two steps: rows are staged before a checkpoint, and moved to their table after it.

import { MillraceError, type SinkContext } from "../kit/index.ts";
import type { Query, TextRow } from "./database.ts";
import { ownTable, provide } from "./own-tables.ts";
import { hasReceipt } from "./receipts.ts";
import { type Chunk, fieldsOf, jsonOf, type Row, typedRows } from "./rows.ts";
import { type Column, columnsOf, listOf, quote, type Table } from "./table.ts";
import { zonedTypeOf } from "./times.ts";

export const BATCH_FORMAT = 2;
/** The protocol allows 65,535 in a statement. */
const MAX_PARAMETERS = 10_000;

/** What one writer has staged between two flushes. Checkpoints hold it. */
export interface Batch {
  /** Absent in format 1, where every row of a part has all of its columns. */
  format?: number;
  table: [schema: string, table: string];
  writer: string;
  /** Counts from 1. A writer's batches are committed in this order. */
  number: number;
  parts: number;
}

/** The names of a part's columns. They are `sparse` if some rows lack one that may have a default. */
type PartColumns = string[] | { sparse: string[] };

const stagedOf = ({ name }: Table): string => ownTable(name[0], "staged");
const commitsOf = ({ name }: Table): string => ownTable(name[0], "commits");

export async function createStaging(query: Query, table: Table): Promise<void> {
  for (const own of ["staged", "commits"] as const) {
    if ((await provide(query, table.name[0], own)) !== "missing") continue;
    throw new MillraceError("POSTGRES_DENIED", {
      message: `postgresSink() lacks the permission to create its tables ${stagedOf(table)} and ${commitsOf(table)}.`,
      fix: `Grant CREATE on schema ${quote(table.name[0])} to the user in url, for the first run.`,
    });
  }
}

/** Whether two rows can be staged in one part. There an absent value is checked as a NULL, which a domain may refuse. */
export function canShareAPart(a: Row, b: Row): boolean {
  const lacksNone = (row: Row, other: Row): boolean =>
    row.columns.every((column) => !(column.isDomain && column.hasDefault) || other.columns.includes(column));
  return lacksNone(a, b) && lacksNone(b, a);
}

/** Has the server plan an insert, so that a column that it would refuse fails before a checkpoint owes its commit. */
export async function checkInsertable(query: Query, table: Table, columns: Column[]): Promise<void> {
  await query(`EXPLAIN ${insertOf(table, columns, "'[]'::json")}`);
}

/** Also reads the values as their types, so that a bad one fails before a checkpoint owes its commit. */
export async function stage(
  query: Query,
  table: Table,
  { writer, number, part }: { writer: string; number: number; part: number },
  chunk: Chunk,
  context: SinkContext,
): Promise<void> {
  const names = chunk.columns.map(({ name }) => name);
  // The defaults of the table beneath a view are not known here.
  const isSparse = chunk.columns.some(
    (column) => (column.hasDefault || table.isView) && chunk.rows.some((row) => !row.columns.includes(column)),
  );
  const columns: PartColumns = isSparse ? { sparse: names } : names;
  await query(
    `INSERT INTO ${stagedOf(table)} AS staged (writer, batch, part, run, sink, attempt, columns, rows)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING (SELECT count(typed) FROM ${typedRows(chunk.columns, "staged.rows")})`,
    [writer, number, part, context.runId, context.id, context.attempt, JSON.stringify(columns), jsonOf(chunk)],
  );
}

export async function move(query: Query, table: Table, batch: Batch, runId: string): Promise<void> {
  const { writer, number } = batch;
  // This locks the writer's row, so a second committer waits here and then finds the work done.
  const claimed = await query(
    `INSERT INTO ${commitsOf(table)} AS commits (writer, run, batch) VALUES ($1, $2, $3)
    ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch WHERE commits.batch < excluded.batch RETURNING 1`,
    [writer, runId, number],
  );
  if (claimed.length === 0) return;

  const own = `FROM ${stagedOf(table)} WHERE writer = $1 AND batch = $2`;
  const parts = await query(`SELECT part, columns ${own} ORDER BY part FOR UPDATE`, [writer, number]);
  if (parts.length === 0 && (await hasReceipt(query, table.name[0], runId, batch))) return;
  if (parts.length !== batch.parts) {
    throw new MillraceError("OUTPUT_LOST", {
      message: `Rows that a checkpoint owes to table ${table.quoted} are gone from ${stagedOf(table)}, and ${commitsOf(table)} does not show them as committed.`,
      fix: `Run ${runId} was cleared, or the database was replaced by an older copy. Restore it, or start the job from a savepoint or afresh.`,
    });
  }
  for (const [part, stored] of parts) {
    const names: PartColumns = JSON.parse(stored as string);
    const [rows, values] = [`SELECT rows ${own} AND part = $3`, [writer, number, part]];
    if (Array.isArray(names)) await query(insertOf(table, columnsOf(table, names), `(${rows})`), values);
    else {
      const [[json]] = await query(rows, values);
      await insertSparse(query, table, columnsOf(table, names.sparse), JSON.parse(json as string));
    }
  }
  await query(`DELETE ${own}`, [writer, number]);
}

function insertOf(table: Table, columns: Column[], json: string): string {
  return `INSERT INTO ${table.quoted} (${listOf(columns)})
    SELECT ${fieldsOf(columns)} FROM ${typedRows(columns, json)} ORDER BY place`;
}

/** Only `VALUES` can ask for a default row by row. A statement for each change of shape would be far slower. */
async function insertSparse(query: Query, table: Table, columns: Column[], rows: Partial<TextRow>[]): Promise<void> {
  const casts = columns.map((column) => (zonedTypeOf(column) ? `::${zonedTypeOf(column)}::${column.type}` : ""));
  const rowsAtOnce = Math.floor(MAX_PARAMETERS / columns.length);
  for (let start = 0; start < rows.length; start += rowsAtOnce) {
    const values: unknown[] = [];
    const tuples = rows
      .slice(start, start + rowsAtOnce)
      .map((row) => casts.map((cast, at) => (row[at] === undefined ? "DEFAULT" : `$${values.push(row[at])}${cast}`)));
    await query(`INSERT INTO ${table.quoted} (${listOf(columns)}) VALUES (${tuples.join("), (")})`, values);
  }
}

export async function discard(query: Query, table: Table, { runId, id, attempt }: SinkContext): Promise<void> {
  await query(`DELETE FROM ${stagedOf(table)} WHERE run = $1 AND sink = $2 AND attempt < $3`, [runId, id, attempt]);
}
