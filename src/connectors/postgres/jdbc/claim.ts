// A run's claim on a table: one row of `millrace_targets`, which every commit locks. It fences earlier attempts and
// runs, says which checkpoint the table shows, and has a digest that tells whether all of its rows are the run's.
import { MillraceError, type SinkContext } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import { ownTable } from "../own-tables.ts";
import { quote, type Table } from "../table.ts";
import { digestOf } from "./apply.ts";
import type { SinkPlan, Target } from "./target.ts";

const CLAIM_FORMAT = 1;
const OWN = "run = $1 AND sink = $2 AND target = $3";

export interface Claim {
  attempt: number;
  /** The last checkpoint that has changed the table. Undefined until the run's first answer. */
  checkpoint: number | undefined;
  /** The sum of the hashes of the keys, or of the rows where there is no key. */
  digest: string;
}

const targetsOf = ({ name }: Table): string => ownTable(name[0], "targets");
const idOf = ({ name }: Table, { runId, id }: SinkContext): string[] => [runId, id, name[1]];

/** With `KEY SHARE`, the claim is not taken away until the transaction ends. With `NO KEY UPDATE`, nor is it changed. */
export async function readClaim(
  query: Query,
  table: Table,
  context: SinkContext,
  lock: "KEY SHARE" | "NO KEY UPDATE",
): Promise<Claim | undefined> {
  const [row] = await query(
    `SELECT format, attempt, checkpoint, digest FROM ${targetsOf(table)} WHERE ${OWN} FOR ${lock}`,
    idOf(table, context),
  );
  if (!row) return undefined;
  const [format, attempt, checkpoint, digest] = row;
  if (Number(format) > CLAIM_FORMAT) throw tooNew(table, Number(format), CLAIM_FORMAT);
  return {
    attempt: Number(attempt),
    checkpoint: checkpoint === null ? undefined : Number(checkpoint),
    digest: digest as string,
  };
}

export async function writeClaim(query: Query, table: Table, context: SinkContext, claim: Claim): Promise<void> {
  await query(
    `INSERT INTO ${targetsOf(table)} (run, sink, target, attempt, checkpoint, digest) VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT (run, sink, target) DO UPDATE SET attempt = $4, checkpoint = $5, digest = $6`,
    [...idOf(table, context), claim.attempt, claim.checkpoint, claim.digest],
  );
}

export async function dropClaim(query: Query, table: Table, context: SinkContext): Promise<void> {
  await query(`DELETE FROM ${targetsOf(table)} WHERE ${OWN} AND attempt <= $4`, [
    ...idOf(table, context),
    context.attempt,
  ]);
}

export function assertHeld(claim: Claim | undefined, table: Table, context: SinkContext): asserts claim is Claim {
  if (!claim) {
    throw new MillraceError("OUTPUT_LOST", {
      message: `Table ${table.quoted} does not hold this job's answer so far, so its changes cannot be applied: another run has taken the table over, run ${context.runId} has finished or was cleared, or it wrote elsewhere.`,
      fix: "Start the job afresh, without a checkpoint or savepoint.",
    });
  }
  if (claim.attempt <= context.attempt) return;
  throw new MillraceError("ATTEMPT_REPLACED", {
    message: `Attempt ${context.attempt} of run ${context.runId} may not write to table ${table.quoted}: a later attempt has taken over.`,
    fix: "If two jobs that started from one savepoint write to this table, cancel one.",
    retry: "limited",
  });
}

/** Runs once in each attempt, after the commits that it owes. */
export async function claimTable(query: Query, target: Target, plan: SinkPlan, context: SinkContext): Promise<void> {
  const { table, changing } = target;
  const { attempt, restoredId, runId } = context;
  // Runs that have no claim yet take turns as well.
  await query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", [`millrace ${table.quoted}`]);
  const claim = await readClaim(query, table, context, "NO KEY UPDATE");
  if (!claim && restoredId === undefined) return takeOver(query, target, plan, context);
  if (!claim && !changing) return writeClaim(query, table, context, { attempt, checkpoint: restoredId, digest: "0" });
  // A crash just after the sink has finished restarts the job, which then has nothing more to write.
  const receipt = `SELECT FROM ${ownTable(table.name[0], "receipts")} WHERE run = $1`;
  if (!claim && (await query(receipt, [runId])).length > 0) return;
  assertHeld(claim, table, context);
  if (changing && claim.checkpoint !== undefined) await assertInStep(query, table, claim, plan, context);
  await writeClaim(query, table, context, { ...claim, attempt });
}

/** Changes are right only for a table that holds the answer of the checkpoint that was restored. */
async function assertInStep(
  query: Query,
  table: Table,
  { checkpoint = 0, digest }: Claim,
  { replaceOption }: SinkPlan,
  { restoredId = 0 }: SinkContext,
): Promise<void> {
  if (checkpoint > restoredId) {
    throw new MillraceError("POSTGRES_TABLE_AHEAD", {
      message: `Table ${table.quoted} holds the answer of checkpoint ${checkpoint}, but the job starts from ${restoredId}, which is earlier.`,
      fix: `Start it from its latest checkpoint, or afresh with ${replaceOption}.`,
    });
  }
  if (digest === "0" || (await query(`SELECT FROM ${table.quoted} LIMIT 1`)).length > 0) return;
  throw new MillraceError("OUTPUT_LOST", {
    message: `Table ${table.quoted} is empty, though this job has written rows to it and sends only their changes.`,
    fix: "Restore the table, or start the job afresh.",
  });
}

/** A new run inherits the digest of the run that it replaces, since that one's rows stay until the first answer. */
async function takeOver(query: Query, target: Target, plan: SinkPlan, context: SinkContext): Promise<void> {
  const { table } = target;
  const [schema, name] = table.name;
  const { replaces = [], runId, attempt } = context;
  const exclusive = target.changing || plan.replaces;
  const others = (await query(
    `DELETE FROM ${targetsOf(table)} WHERE target = $1 AND ($2 OR run = ANY ($3)) RETURNING run, sink, digest`,
    [name, exclusive, replaces],
  )) as string[][];
  const twin = others.find(([run]) => run === runId);
  if (twin) {
    throw new MillraceError("POSTGRES_IN_USE", {
      message: `Both ${quote(twin[1])} and ${quote(context.id)} write to table ${table.quoted}, which can hold one result.`,
      fix: "Unite the two with UNION ALL, or give each a table. If you have renamed the sink, start the job afresh.",
    });
  }
  const digest = others.find(([run]) => replaces.includes(run))?.[2] ?? "0";
  await mayReplace(query, target, plan, digest);
  for (const [run, sink] of others) {
    await query(`DELETE FROM ${ownTable(schema, "staged")} WHERE run = $1 AND sink = $2`, [run, sink]);
    if (!replaces.includes(run)) continue;
    for (const own of ["commits", "receipts"] as const)
      await query(`DELETE FROM ${ownTable(schema, own)} WHERE run = $1`, [run]);
  }
  await writeClaim(query, table, context, { attempt, checkpoint: undefined, digest });
}

/**
 * Whether the first answer takes the place of the table's rows, of which `digest` is the job's. Other rows stay beside a
 * result that only appends, and are refused for one that changes.
 */
export async function mayReplace(query: Query, target: Target, plan: SinkPlan, digest: string): Promise<boolean> {
  const { table, changing } = target;
  if (plan.replaces) return true;
  if (digest !== "0" && (await digestOf(query, target)) === digest) return true;
  if (!changing || (await query(`SELECT FROM ${table.quoted} LIMIT 1`)).length === 0) return false;
  const whose =
    digest === "0"
      ? "has rows that are not known to be from an unfinished run of this job"
      : "has other rows than those that this job's earlier run wrote";
  throw new MillraceError("POSTGRES_NOT_EMPTY", {
    message: `Table ${table.quoted} ${whose}. It is to hold the query's answer and nothing else.`,
    fix: `To have the first answer replace all its rows, add ${plan.replaceOption}. Or write to another table, or run: DELETE FROM ${table.quoted}`,
  });
}

export function tooNew({ quoted }: Pick<Table, "quoted">, format: number, known: number): MillraceError {
  return new MillraceError("FORMAT_TOO_NEW", {
    message: `What the job keeps for table ${quoted} has format ${format}, and this release reads up to ${known}.`,
    fix: "Resume the job with the release that wrote it, or a later one.",
  });
}
