// The exactly-once sink.
import { randomUUID } from "node:crypto";
import { isMillraceError, MillraceError, type Sink, type SinkContext, type SinkWriter } from "../kit/index.ts";
import { Database, type Query } from "./database.ts";
import { checkedTableName, type PostgresOptions, SINK_RULES } from "./options.ts";
import { type Ending, resumeRun } from "./receipts.ts";
import { CHUNK_BYTES, chunksOf, findUnreadable, type Row, toRow } from "./rows.ts";
import {
  BATCH_FORMAT,
  type Batch,
  canShareAPart,
  checkInsertable,
  createStaging,
  discard,
  move,
  stage,
} from "./staging.ts";
import { type Column, describeTable, quote, type Table } from "./table.ts";
import { endCommits, inTurn } from "./task-commits.ts";

const OWNER = "postgresSink()";

/**
 * Inserts each record as a row, exactly once. Rows appear when a checkpoint completes.
 *
 * @example
 * orders.write("orders", postgresSink({ url: secret("DATABASE_URL"), table: "orders" }));
 */
export function postgresSink<T extends object>(options: PostgresOptions): Sink<T> {
  const name = checkedTableName(OWNER, options, SINK_RULES);
  const database = new Database(options.url, OWNER);

  const withTable = <R>({ signal }: SinkContext, work: (query: Query, table: Table) => Promise<R>): Promise<R> =>
    database.transaction("write", signal, async (query) => work(query, await prepare(query, name)));

  const end = (ending: Ending, context: SinkContext): Promise<void> =>
    withTable(context, (query, table) => endCommits(query, table.name[0], ending, context));

  const sink: Sink<T, Batch> = {
    check: (context) => withTable(context, (query, table) => resumeRun(query, table.name[0], context.runId)),
    open: (context) => withTable(context, async (_, table) => writerOf(database, table, context)),
    async commit(batch, { signal, runId }) {
      assertKnownFormat(batch);
      const commit = inTurn(signal, [batch.writer], () =>
        database.transaction("write", signal, async (query) =>
          move(query, await prepare(query, batch.table), batch, runId),
        ),
      );
      await commit.catch((error) => {
        if (!isMillraceError(error, "BAD_RECORD")) throw error;
        throw new MillraceError("BAD_RECORD", {
          message: error.message,
          fix: "The rows wait in millrace_staged. Remove the conflict or relax the constraint, and resume the job.",
        });
      });
    },
    sweep: (context) => withTable(context, (query, table) => discard(query, table, context)),
    finish: (context) => end("finished", context),
    release: end,
  };
  return sink;
}

async function prepare(query: Query, name: string[]): Promise<Table> {
  const table = await describeTable(query, name, ["INSERT"]);
  await createStaging(query, table);
  return table;
}

function assertKnownFormat({ format = 1, table }: Batch): void {
  if (format <= BATCH_FORMAT) return;
  throw new MillraceError("FORMAT_TOO_NEW", {
    message: `The rows that a checkpoint owes to table ${quote(...table)} have format ${format}, and this release reads up to ${BATCH_FORMAT}.`,
    fix: "Resume the job with the release that wrote the checkpoint, or a later one.",
  });
}

function writerOf(database: Database, table: Table, context: SinkContext): SinkWriter<unknown, Batch> {
  const required = [...table.columns.values()].filter(({ notNull, hasDefault }) => notNull && !hasDefault);
  const insertable = new Set<Column>();
  let batch: Batch = { format: BATCH_FORMAT, table: table.name, writer: randomUUID(), number: 1, parts: 0 };
  let rows: Row[] = [];
  let bytes = 0;

  async function stageRows(): Promise<void> {
    const chunks = chunksOf(rows, canShareAPart);
    let [current] = chunks;
    rows = [];
    bytes = 0;
    try {
      await database.transaction("write", context.signal, async (query) => {
        for (const [index, chunk] of chunks.entries()) {
          current = chunk;
          if (!chunk.columns.every((column) => insertable.has(column)))
            await checkInsertable(query, table, chunk.columns);
          for (const column of chunk.columns) insertable.add(column);
          await stage(query, table, { ...batch, part: batch.parts + index + 1 }, chunk, context);
        }
      });
    } catch (error) {
      if (!isMillraceError(error, "BAD_RECORD")) throw error;
      throw (await findUnreadable(database, context.signal, table, current)) ?? error;
    }
    batch.parts += chunks.length;
  }

  return {
    async write(records) {
      for (const record of records) {
        const row = toRow(record, table, required);
        rows.push(row);
        bytes += row.bytes;
        if (bytes >= CHUNK_BYTES) await stageRows();
      }
    },
    async flush() {
      if (rows.length > 0) await stageRows();
      if (batch.parts === 0) return undefined;
      const flushed = batch;
      batch = { ...batch, number: batch.number + 1, parts: 0 };
      return flushed;
    },
  };
}
