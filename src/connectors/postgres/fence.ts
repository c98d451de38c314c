// Keeps a replaced attempt of the upsert sink from writing. Each writer holds a pass, which a later attempt takes away
// before it writes anything itself. The pass is a row, or for a user who may not have a table, a connection.
import { createHash, randomUUID } from "node:crypto";
import { ignore, MillraceError, type SinkContext } from "../kit/index.ts";
import type { Database, Query } from "./database.ts";
import { ownTable, provide } from "./own-tables.ts";
import { quote, type Table } from "./table.ts";

const CLOSE_TIMEOUT_MS = 5_000;
/** A lock has room for the low bits of an attempt. Two live attempts differ by far less than half of this range. */
const ATTEMPT_RANGE = 2 ** 31;

export interface Fence {
  /** A transaction that commits only if no later attempt has opened the sink. */
  write(work: (query: Query) => Promise<void>): Promise<void>;
  close(): Promise<void>;
}

export async function openFence(database: Database, table: Table, context: SinkContext): Promise<Fence> {
  const access = await database.transaction("write", context.signal, (query) =>
    provide(query, table.name[0], "writers"),
  );
  return access === "full" ? fenceByRow(database, table, context) : fenceByConnection(database, table, context);
}

async function fenceByRow(database: Database, table: Table, context: SinkContext): Promise<Fence> {
  const writers = ownTable(table.name[0], "writers");
  const writer = randomUUID();
  const values = [context.runId, context.id, table.name[1], context.attempt];
  const peers = `FROM ${writers} WHERE run = $1 AND sink = $2 AND target = $3`;
  await database.transaction("write", context.signal, async (query) => {
    await takeOver(query, table, context);
    if ((await query(`SELECT ${peers} AND attempt > $4`, values)).length > 0) throw replaced(table, context);
    // This waits for the writes that hold those rows, so none of them lands after one of ours.
    await query(`DELETE ${peers} AND attempt < $4`, values);
    await query(`INSERT INTO ${writers} (run, sink, target, attempt, writer) VALUES ($1, $2, $3, $4, $5)`, [
      ...values,
      writer,
    ]);
  });
  return {
    write: (work) =>
      database.transaction("write", context.signal, async (query) => {
        const held = await query(`SELECT FROM ${writers} WHERE writer = $1 FOR KEY SHARE`, [writer]);
        if (held.length === 0) throw replaced(table, context);
        await work(query);
      }),
    // The attempt's own signal may have been aborted. A row that stays behind is deleted by the next attempt.
    close: () =>
      database
        .transaction("write", AbortSignal.timeout(CLOSE_TIMEOUT_MS), (query) =>
          query(`DELETE FROM ${writers} WHERE writer = $1`, [writer]),
        )
        .then(ignore, ignore),
  };
}

/** The writer has one connection, which an advisory lock labels with its attempt. A later attempt ends it. */
async function fenceByConnection(database: Database, table: Table, context: SinkContext): Promise<Fence> {
  const session = await database.session(context.signal);
  try {
    await session.transaction("write", context.signal, async (query) => {
      const [[pid]] = await query("SELECT pg_backend_pid()");
      if (Number(pid) !== session.pid) throw needsTable(table);
      const label = await takeOver(query, table, context);
      for (const lock of label) await query("SELECT pg_advisory_lock_shared($1, $2)", lock);
    });
  } catch (error) {
    session.end();
    throw error;
  }
  return { write: (work) => session.transaction("write", context.signal, work), close: async () => session.end() };
}

/**
 * Ends the labelled connections of earlier attempts, which may have had other permissions than this one. Gives the keys
 * of the locks that label this attempt: two, so that the connection of another job is not taken for one of this job's.
 */
async function takeOver(query: Query, table: Table, context: SinkContext): Promise<number[][]> {
  const hash = createHash("sha256")
    .update(JSON.stringify([context.runId, context.id, table.name]))
    .digest();
  // A sink's writers open one at a time.
  await query("SELECT pg_advisory_xact_lock($1::bigint)", [String(hash.readBigInt64LE(8))]);
  const [high, low] = [hash.readUInt32LE(0) >>> 1, hash.readUInt32LE(4) >>> 1];
  const attempt = context.attempt % ATTEMPT_RANGE;
  const held = `FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
  const others = await query(
    `SELECT pid, objid ${held} AND classid = $1 AND objid <> $3 AND pid IN (SELECT pid ${held} AND classid = $2)`,
    [high, low, attempt],
  );
  const isLater = (other: number): boolean => (other - attempt + ATTEMPT_RANGE) % ATTEMPT_RANGE < ATTEMPT_RANGE / 2;
  if (others.some(([, other]) => isLater(Number(other)))) throw replaced(table, context);
  for (const [otherPid] of others) await query("SELECT pg_terminate_backend($1)", [otherPid]);
  // Their locks are freed only once their last transactions are over.
  for (const [, other] of others) await query("SELECT pg_advisory_xact_lock($1, $2)", [high, other]);
  return [high, low].map((half) => [half, attempt]);
}

function replaced(table: Table, { attempt, runId }: SinkContext): MillraceError {
  return new MillraceError("ATTEMPT_REPLACED", {
    message: `Attempt ${attempt} of run ${runId} may not write to table ${table.quoted}: a later attempt has taken over, or the run was cleared.`,
    fix: "If two jobs that started from one savepoint write to this table, cancel one.",
    retry: "limited",
  });
}

function needsTable({ name: [schema] }: Table): MillraceError {
  return new MillraceError("POSTGRES_DENIED", {
    message: `Behind a connection pooler, postgresUpsertSink() needs its table ${ownTable(schema, "writers")}, which this user may not create or change.`,
    fix: `Grant CREATE on schema ${quote(schema)} to the user in url, for the first run. If the table exists, grant SELECT, INSERT, UPDATE and DELETE on it.`,
  });
}
