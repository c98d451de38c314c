// Reads a 'jdbc' table once: by ranges of its primary key, or as a whole if it has none.
import { createHash } from "node:crypto";
import type { Row } from "../../../schema/types.ts";
import { type DeclaredTable, MillraceError, type Source, type SourceBatch, type UsedColumns } from "../../kit/index.ts";
import type { Database, Query, TextRow } from "../database.ts";
import { MAX_RECORD_BYTES, TOO_LARGE } from "../options.ts";
import { type RangeReading, rangeSource, type Verdict } from "../source.ts";
import { type Column, quote, type Table } from "../table.ts";
import { findTable } from "./names.ts";
import { BAD_ROW_FIX, columnsFor, valuesReader } from "./reading.ts";
import { tableNameOf } from "./url.ts";

const WHOLE = "whole";
const ROWS_PER_SPLIT = 100_000;
const FIRST_PAGE_ROWS = 16;
const MOST_PAGE_ROWS = 2048;
const PAGE_BYTES = 8 * 2 ** 20;

/** How many rows of a whole table have been read, and a hash of them. */
type Prefix = [rows: number, hash: string];

export function tableSource(database: Database, declared: DeclaredTable, used: UsedColumns): Source<Row> {
  const name = tableNameOf(declared.options);
  const wanted = (): DeclaredTable["columns"] => declared.columns.filter((_, index) => used(index));
  const judges = new WeakMap<Column[], (row: TextRow) => Verdict>();

  function judgeOf(columns: Column[]): (row: TextRow) => Verdict {
    const read = valuesReader(columns, wanted());
    const own = wanted();
    const places = declared.columns.map((column) => own.indexOf(column));
    return (row) => {
      const values = Number(row[columns.length]) > MAX_RECORD_BYTES ? TOO_LARGE : read(row);
      if (typeof values === "string") return { problem: values };
      return { record: [1, ...places.map((at) => (at < 0 ? null : values[at]))] };
    };
  }

  const reading = {
    database,
    describe: (query) => findTable(query, name, ["SELECT"]),
    columnsIn: (table) => columnsFor(table, wanted()),
    judge(row, columns) {
      const judge = judges.get(columns) ?? judgeOf(columns);
      judges.set(columns, judge);
      return judge(row);
    },
    rowsPerSplit: ROWS_PER_SPLIT,
    onBadRecord: "fail",
    fix: BAD_ROW_FIX,
  } satisfies RangeReading;
  const ranges = rangeSource<Row>(reading);

  return {
    bounded: true,
    async splits(context) {
      const table = await database.transaction("read", context.signal, reading.describe);
      columnsFor(table, declared.columns);
      return table.primaryKey.length > 0 ? ranges.splits(context) : [{ id: WHOLE }];
    },
    async *read(split, position, context) {
      if (split.id !== WHOLE) return yield* ranges.read(split, position, context);
      const [query, end] = await openTransaction(database, context.signal);
      try {
        const table = await reading.describe(query);
        const columns = reading.columnsIn(table);
        yield* readWhole(query, table, columns, judgeOf(columns), position as Prefix | undefined);
      } finally {
        await end();
      }
    },
  };
}

/** A transaction that lasts until `end`, for a caller that cannot be a callback. */
function openTransaction(database: Database, signal: AbortSignal): Promise<[Query, end: () => Promise<void>]> {
  return new Promise((opened, failed) => {
    const done: Promise<void> = database.transaction(
      "read",
      signal,
      (query) =>
        new Promise<void>((commit, rollBack) => {
          // A failed query ends the transaction, and the caller gets that one's explained error.
          const asked: Query = (sql, values) =>
            query(sql, values).catch(async (error) => {
              rollBack(error);
              await done;
              throw error;
            });
          const end = (): Promise<void> => {
            commit();
            return done;
          };
          opened([asked, end]);
        }),
    );
    done.catch(failed);
  });
}

/**
 * Reads one snapshot, in the order of the rows' text. A later attempt has another snapshot, and goes on in that only if
 * it starts with the very rows that have been read.
 */
async function* readWhole(
  query: Query,
  table: Table,
  columns: Column[],
  judge: (row: TextRow) => Verdict,
  [skip, skippedHash]: Prefix = [0, ""],
): AsyncGenerator<SourceBatch<Row, Prefix>> {
  const values = columns.map(({ name }) => `t.${quote(name)}`);
  const text = `ROW(${values})::text`;
  await query(
    `SET LOCAL idle_in_transaction_session_timeout = 0; DECLARE whole NO SCROLL CURSOR FOR
    SELECT ${[...values, `octet_length(${text})`]} FROM ${table.quoted} t ORDER BY ${text} COLLATE "C"`,
  );
  const hash = createHash("sha256");
  for (let count = 0, limit = FIRST_PAGE_ROWS; ; ) {
    const skipping = count < skip;
    const rows = await query(`FETCH ${skipping ? Math.min(limit, skip - count) : limit} FROM whole`);
    for (const row of rows) hash.update(JSON.stringify(row));
    count += rows.length;
    const sofar = hash.copy().digest("base64");
    if (skipping && (rows.length === 0 || (count === skip && sofar !== skippedHash))) throw changedMeanwhile(table);
    if (rows.length === 0) return;
    const bytes = rows.reduce((sum, row) => sum + Number(row[columns.length]), 1);
    limit = Math.min(MOST_PAGE_ROWS, Math.ceil((PAGE_BYTES * rows.length) / bytes));
    if (skipping) continue;
    const records = rows.map((row) => {
      const { record, problem } = judge(row);
      if (problem === undefined) return record as Row;
      throw new MillraceError("BAD_RECORD", { message: `A row of ${table.quoted} ${problem}`, fix: BAD_ROW_FIX });
    });
    yield { records, position: [count, sofar] };
  }
}

function changedMeanwhile({ quoted }: Table): MillraceError {
  return new MillraceError("POSTGRES_NO_KEY", {
    message: `The rows of ${quoted} have changed since the job began to read them, and it has no primary key to resume by.`,
    fix: "Start the job afresh, or read a table that has a primary key.",
  });
}
