// Applies all subtasks' batches of one checkpoint, once, within the caller's transaction.
import { MillraceError, plural, type SinkContext } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import { ownTable } from "../own-tables.ts";
import { hasReceipt } from "../receipts.ts";
import { columnsOf, describeTable, literal, quote } from "../table.ts";
import { applyChanges, SETTINGS } from "./apply.ts";
import { assertHeld, mayReplace, readClaim, tooNew, writeClaim } from "./claim.ts";
import type { SinkPlan } from "./target.ts";
import { CHANGES_FORMAT, type ChangeBatch } from "./writer.ts";

/** The batches say where they go, since the job's code may have changed since they were staged. */
export async function commitBatches(
  query: Query,
  batches: ChangeBatch[],
  plan: SinkPlan,
  context: SinkContext,
): Promise<void> {
  const [{ format, table: name, columns, key, changing }] = batches;
  if (format > CHANGES_FORMAT) throw tooNew({ quoted: quote(...name) }, format, CHANGES_FORMAT);
  const table = await describeTable(query, name, []);
  const [staged, commits] = [ownTable(name[0], "staged"), ownTable(name[0], "commits")];
  // A second committer waits here, and then finds the work done.
  const claim = await readClaim(query, table, context, "NO KEY UPDATE");
  const owed: ChangeBatch[] = [];
  for (const batch of batches) {
    const marks = await query(`SELECT FROM ${commits} WHERE writer = $1 AND batch >= $2`, [batch.writer, batch.number]);
    if (marks.length === 0 && !(await hasReceipt(query, name[0], context.runId, batch))) owed.push(batch);
  }
  if (owed.length === 0) return;
  assertHeld(claim, table, context);

  const listed = owed.map(({ writer, number }) => `(${literal(writer)}::uuid, ${Number(number)})`);
  const own = `FROM ${staged} WHERE (writer, batch) IN (VALUES ${listed})`;
  if ((await query(`SELECT ${own} FOR UPDATE`)).length !== owed.reduce((sum, { parts }) => sum + parts, 0)) {
    throw new MillraceError("OUTPUT_LOST", {
      message: `Changes that a checkpoint owes to table ${table.quoted} are gone from ${staged}, and ${commits} does not show them as committed.`,
      fix: "The database was replaced by an older copy, or those rows were deleted. Start the job afresh.",
    });
  }
  await query(SETTINGS);
  const target = { table, columns: columnsOf(table, columns), key: columnsOf(table, key), changing };
  const isFirst = claim.checkpoint === undefined;
  const replace = isFirst && (await mayReplace(query, target, plan, claim.digest));
  const { digest, missing } = await applyChanges(query, target, `SELECT rows ${own}`, replace);
  if (missing > 0) context.warn(`Table ${table.quoted} lacked ${plural(missing, "row")} that the job was to delete.`);
  await query(
    `DELETE ${own}; INSERT INTO ${commits} (writer, run, batch)
    SELECT column1, ${literal(context.runId)}, max(column2) FROM (VALUES ${listed}) owed GROUP BY 1
    ON CONFLICT (writer) DO UPDATE SET batch = excluded.batch`,
  );
  await writeClaim(query, table, context, {
    attempt: context.attempt,
    checkpoint: Math.max(...owed.map(({ checkpoint }) => checkpoint)),
    digest: String(digest + (isFirst ? 0n : BigInt(claim.digest))),
  });
}
