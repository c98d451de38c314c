// Clears an ended run out of `millrace_commits`.
//
// A job's end is stored only after its sinks have been told of it. A crash in between restarts the job from its last
// checkpoint, which repeats its commits. If nothing were left of them they would look lost, so the run's rows become
// one receipt, which expires.

import type { EarlyEnd } from "../kit/index.ts";
import type { Query } from "./database.ts";
import { accessTo, ownTable, provide } from "./own-tables.ts";

const RECEIPT_DAYS = 7;

export type Ending = EarlyEnd | "finished";

/** Keeps the rows of the `needed` writers. False if this user may not clear any. */
export async function endRun(
  query: Query,
  schema: string,
  runId: string,
  ending: Ending,
  needed: string[],
): Promise<boolean> {
  if ((await accessTo(query, schema, "commits")) !== "full") return false;
  if ((await provide(query, schema, "receipts")) !== "full") return false;
  const [commits, receipts] = [ownTable(schema, "commits"), ownTable(schema, "receipts")];
  await query(
    `WITH cleared AS (DELETE FROM ${commits} WHERE run = $1 AND writer <> ALL ($3::uuid[]) RETURNING writer, batch)
    INSERT INTO ${receipts} AS receipt (run, ending, ended, batches)
    SELECT $1, $2, now(), coalesce(jsonb_object_agg(writer, batch), '{}') FROM cleared
    ON CONFLICT (run) DO UPDATE
    SET ending = excluded.ending, ended = excluded.ended, batches = receipt.batches || excluded.batches`,
    [runId, ending, needed],
  );
  // The receipt of a run that still has rows stays, to tell how it ended.
  await query(
    `DELETE FROM ${receipts} receipt WHERE ended < now() - interval '${RECEIPT_DAYS} days'
    AND NOT EXISTS (SELECT FROM ${commits} commits WHERE commits.run = receipt.run)`,
  );
  return true;
}

/** Notes that a run goes on, so that it is not listed as ended. */
export async function resumeRun(query: Query, schema: string, runId: string): Promise<void> {
  if ((await accessTo(query, schema, "receipts")) !== "full") return;
  await query(`UPDATE ${ownTable(schema, "receipts")} SET ending = NULL WHERE run = $1`, [runId]);
}

export async function hasReceipt(
  query: Query,
  schema: string,
  runId: string,
  { writer, number }: { writer: string; number: number },
): Promise<boolean> {
  if ((await accessTo(query, schema, "receipts")) !== "full") return false;
  const found = await query(
    `SELECT FROM ${ownTable(schema, "receipts")} WHERE run = $1 AND (batches ->> $2::text)::bigint >= $3`,
    [runId, writer, number],
  );
  return found.length > 0;
}
