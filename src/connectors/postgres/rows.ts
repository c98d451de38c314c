// Turns records into rows of text, and groups those into chunks that one statement can read as typed values.

import { isMillraceError } from "../kit/index.ts";
import type { TextRow, Transactions } from "./database.ts";
import { encode, isJson, isObject, Unfit } from "./encode.ts";
import { badRecord } from "./errors.ts";
import { MAX_RECORD_BYTES, TOO_LARGE } from "./options.ts";
import { type Column, columnsOf, quote, type Table } from "./table.ts";
import { zonedTypeOf } from "./times.ts";

export const CHUNK_BYTES = 2 ** 20;
/** About what JSON adds to each value. */
const FIELD_BYTES = 8;

export interface Row {
  record: unknown;
  /** The fields that are not undefined. The other columns are left to the server. */
  columns: Column[];
  /** Equal for rows with the same columns. */
  shape: string;
  /** The value for each of `columns`. */
  texts: TextRow;
  bytes: number;
}

/** Rows for one statement. */
export interface Chunk {
  /** Each column that any of the rows has. */
  columns: Column[];
  rows: Row[];
}

export function toRow(record: unknown, table: Table, required: Column[]): Row {
  const unfit = (problem: string): Error => badRecord(table.quoted, record, problem);
  if (!isObject(record)) throw unfit("it is not an object.");
  const names = Object.keys(record).filter((name) => record[name] !== undefined);
  if (names.length === 0) throw unfit("it has no fields.");
  const columns = columnsOf(table, names.sort());
  const generated = columns.find(({ isGenerated }) => isGenerated);
  if (generated) throw unfit(`column ${quote(generated.name)} is GENERATED ALWAYS, so its field must be left out.`);
  const absent =
    required.find((column) => !columns.includes(column) || record[column.name] === null) ??
    columns.find(({ name, notNull }) => notNull && record[name] === null);
  if (absent) throw unfit(`column ${quote(absent.name)} needs a value.`);

  let bytes = 0;
  const texts = columns.map((column) => {
    try {
      const text = encode(record[column.name], column);
      bytes += Buffer.byteLength(text ?? "");
      if (bytes > MAX_RECORD_BYTES) throw unfit(`it ${TOO_LARGE}.`);
      return text;
    } catch (error) {
      throw error instanceof Unfit ? unfit(`field ${quote(column.name)} ${error.message}.`) : error;
    }
  });
  return { record, columns, shape: names.join("\0"), texts, bytes: bytes + FIELD_BYTES * texts.length };
}

/** Keeps the order. Neighbours of different shapes share a chunk only if they `mix`. */
export function chunksOf(rows: Row[], mix?: (a: Row, b: Row) => boolean): Chunk[] {
  const chunks: Chunk[] = [];
  let bytes = 0;
  for (const [index, row] of rows.entries()) {
    const previous = rows[index - 1];
    const isAlike = row.shape === previous?.shape;
    if (!previous || bytes >= CHUNK_BYTES || !(isAlike || mix?.(previous, row))) {
      chunks.push({ columns: [...row.columns], rows: [] });
      bytes = 0;
    }
    const chunk = chunks[chunks.length - 1];
    if (!isAlike) chunk.columns.push(...row.columns.filter((column) => !chunk.columns.includes(column)));
    chunk.rows.push(row);
    bytes += row.bytes;
  }
  return chunks;
}

/** An object for each row, with the text of each value under the index of its column in the chunk. */
export function jsonOf({ columns, rows }: Chunk): string {
  const indexes = new Map(columns.map((column, index) => [column, index]));
  return JSON.stringify(
    rows.map((row) => {
      const texts: Record<number, string | null> = {};
      for (const [own, column] of row.columns.entries()) texts[indexes.get(column) as number] = row.texts[own];
      return texts;
    }),
  );
}

/**
 * SQL that turns the expression `json` into typed columns `"0"`, `"1"`, … and their `place` in the array. A cast would
 * cut text to a column's length, where this refuses it. JSON is cast, or its text would become a JSON string, and so
 * are times without a zone.
 */
export function typedRows(columns: Column[], json: string): string {
  const readAs = columns.map((column) => (isJson(column) ? "text" : zonedTypeOf(column)));
  const declared = columns.map(({ type }, index) => `"${index}" ${readAs[index] ?? type}`);
  const selected = columns.map(({ type }, index) => `"${index}"${readAs[index] ? `::${type}` : ""}`);
  return `(SELECT ${selected}, ordinality AS place
    FROM ROWS FROM (json_to_recordset(${json}) AS (${declared})) WITH ORDINALITY) typed`;
}

export function fieldsOf(columns: Column[]): string {
  return columns.map((_, index) => `"${index}"`).join(", ");
}

/** An error that names the first record of the chunk with a value that the server cannot read, if there is one. */
export async function findUnreadable(
  database: Transactions,
  signal: AbortSignal,
  table: Table,
  { columns, rows: all }: Chunk,
): Promise<Error | undefined> {
  const refusalOf = (rows: Row[]): Promise<string | undefined> =>
    database
      .transaction("read", signal, (query) =>
        query(`SELECT count(typed) FROM ${typedRows(columns, "$1::json")}`, [jsonOf({ columns, rows })]),
      )
      .then(
        () => undefined,
        (error) => (isMillraceError(error, "BAD_RECORD") ? error.message : Promise.reject(error)),
      );
  let rows = all;
  while (rows.length > 1) {
    const half = rows.slice(0, rows.length >> 1);
    rows = (await refusalOf(half)) ? half : rows.slice(half.length);
  }
  const refusal = await refusalOf(rows);
  return refusal ? badRecord(table.quoted, rows[0].record, refusal) : undefined;
}
