// A run's replication slot, and the publication of the same name, whose comment says who they belong to.
import { createHash } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { MillraceError, type SourceContext } from "../../kit/index.ts";
import type { Database, Query } from "../database.ts";
import { literal, quote } from "../table.ts";
import type { Root } from "./catalog.ts";
import type { Wire } from "./wire.ts";

const OWNER_FORMAT = 1;
const POLL_MS = 20;
const LINGER_MS = 500;
const SLOW_MS = 10_000;

/** The comment of a publication. docs/formats.md describes it. */
export interface Owner {
  millrace: number;
  run: string;
  source: string;
  attempt: number;
  /** Its slot has been made, and ends with its connection. */
  temporary?: boolean;
  /** How its job ended, and when. */
  ending?: string;
  ended?: number;
}

export interface Owned extends Owner {
  name: string;
}

/** A position in the log, which a double holds exactly up to 8 PiB. */
export function lsnOf(text: string): number {
  const [high, low] = text.split("/").map((part) => Number.parseInt(part, 16));
  return high * 2 ** 32 + low;
}

export function lsnText(lsn: number): string {
  return `${Math.floor(lsn / 2 ** 32).toString(16)}/${(lsn % 2 ** 32).toString(16)}`.toUpperCase();
}

export function slotNameOf({ runId, id }: SourceContext): string {
  return `millrace_${runId}_${createHash("sha256").update(id).digest("hex").slice(0, 6)}`;
}

export async function ownedSlots(query: Query): Promise<Owned[]> {
  const rows = await query(
    `SELECT pubname, comment FROM pg_publication, obj_description(oid, 'pg_publication') comment
    WHERE comment LIKE '{"millrace":%' ORDER BY 1`,
  );
  return rows.map(([name, comment]) => ({ ...JSON.parse(comment as string), name }));
}

export async function noteOwner(query: Query, { name, ...owner }: Owned): Promise<void> {
  await query(`COMMENT ON PUBLICATION ${quote(name)} IS ${literal(JSON.stringify(owner))}`);
}

/** A text that differs after any change to what is published. */
export async function publicationFacts(query: Query, name: string): Promise<string> {
  const [found] = await query(
    `SELECT oid, pubinsert, pubupdate, pubdelete, pubtruncate, pubviaroot,
      ARRAY(SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid ORDER BY 1) FROM pg_publication p WHERE pubname = $1`,
    [name],
  );
  return String(found);
}

/** Refuses a server or a user that cannot have a slot. */
export async function assertServerFits(query: Query, name: string): Promise<void> {
  const [[version, level, standby, user, replicates, creates, database, slots, usedSlots, senders, usedSenders]] =
    (await query(
      `SELECT current_setting('server_version_num'), current_setting('wal_level'), pg_is_in_recovery(), current_user,
      (SELECT bool_or(rolname = current_user AND (rolsuper OR rolreplication) OR rolname = 'rds_replication')
        FROM pg_roles WHERE pg_has_role(oid, 'USAGE')),
      has_database_privilege(current_database(), 'CREATE'), current_database(),
      current_setting('max_replication_slots'), (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1),
      current_setting('max_wal_senders'), (SELECT count(*) FROM pg_stat_replication)`,
      [name],
    )) as string[][];
  const refuse = (code: string, message: string, fix: string): never => {
    throw new MillraceError(code, { message, fix });
  };
  const restart = (setting: string): string => `Run: ALTER SYSTEM SET ${setting}; and restart the server.`;
  if (Number(version) < 140_000)
    refuse("POSTGRES_CANNOT_CAPTURE", "Change capture needs PostgreSQL 14 or later.", "Upgrade the server.");
  if (standby === "t") refuse("POSTGRES_CANNOT_CAPTURE", "The server is a standby.", "Connect to its primary.");
  if (level !== "logical")
    refuse(
      "POSTGRES_CANNOT_CAPTURE",
      `The server's wal_level is ${level}, not logical.`,
      restart("wal_level = logical"),
    );
  if (replicates !== "t")
    refuse(
      "POSTGRES_DENIED",
      `The user ${quote(user)} may not replicate.`,
      `Run: ALTER ROLE ${quote(user)} REPLICATION`,
    );
  if (creates !== "t")
    refuse(
      "POSTGRES_DENIED",
      `The user ${quote(user)} may not create a publication.`,
      `Run: GRANT CREATE ON DATABASE ${quote(database)} TO ${quote(user)}`,
    );
  if (Number(usedSlots) >= Number(slots))
    refuse(
      "POSTGRES_NO_SLOT",
      `All of the server's ${slots} replication slots are taken.`,
      `\`millrace postgres list\` shows those that jobs keep. For more: ${restart(`max_replication_slots = ${Number(slots) + 10}`)}`,
    );
  if (Number(usedSenders) >= Number(senders))
    refuse(
      "POSTGRES_NO_SLOT",
      `All of the server's ${senders} replication connections are taken.`,
      restart(`max_wal_senders = ${Number(senders) + 10}`),
    );
}

/** Ends the slot's reader, if it has one. */
export async function dropSlot(query: Query, name: string): Promise<void> {
  const own = "FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()";
  await query(`SELECT pg_terminate_backend(active_pid, 10000) ${own} AND active`, [name]);
  await query(`SELECT pg_drop_replication_slot(slot_name) ${own}`, [name]);
  await query(`DROP PUBLICATION IF EXISTS ${quote(name)}`);
}

/** Whether some job goes on reading the slot. The connection of one that has just ended takes a moment to go. */
export async function staysInUse(query: Query, name: string, signal: AbortSignal): Promise<boolean> {
  const reader = `SELECT FROM pg_replication_slots JOIN pg_stat_get_activity(NULL) ON pid = active_pid
    WHERE slot_name = $1 AND application_name LIKE 'millrace % %'`;
  for (let waitedMs = 0; (await query(reader, [name])).length > 0; waitedMs += POLL_MS) {
    if (waitedMs >= LINGER_MS) return true;
    await setTimeout(POLL_MS, undefined, { signal });
  }
  return false;
}

/** Drops what an attempt without a checkpoint has left, and the slots of the runs that this one replaces. */
export async function dropForgotten(query: Query, name: string, context: SourceContext): Promise<void> {
  for (const owned of await ownedSlots(query)) {
    const isOwn = owned.run === context.runId && owned.source === context.id;
    if (isOwn && owned.attempt > context.attempt)
      throw new MillraceError("ATTEMPT_REPLACED", {
        message: `Attempt ${context.attempt} has been replaced.`,
        retry: "always",
      });
    if (isOwn || context.replaces.includes(owned.run)) await dropSlot(query, owned.name);
  }
  await dropOrphans(query);
  const [taken] = await query(
    "SELECT FROM pg_replication_slots WHERE slot_name = $1 UNION ALL SELECT FROM pg_publication WHERE pubname = $1",
    [name],
  );
  if (!taken) return;
  throw new MillraceError("POSTGRES_IN_USE", {
    message: `The slot or publication ${name} exists, and is not this job's.`,
    fix: `Leave 'slot.name' out. If an ended job keeps it, run: millrace postgres clear ${name}`,
  });
}

/** Drops the publications whose temporary slots have ended with a killed process, as far as this user may. */
async function dropOrphans(query: Query): Promise<void> {
  for (const { name, temporary } of await ownedSlots(query)) {
    if (!temporary) continue;
    const [orphan] = await query(
      `SELECT FROM pg_publication WHERE pubname = $1 AND pg_has_role(pubowner, 'USAGE')
      AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = pubname)`,
      [name],
    );
    if (orphan) await query(`DROP PUBLICATION IF EXISTS ${quote(name)}`);
  }
}

export async function publish(
  query: Query,
  name: string,
  roots: readonly Root[],
  context: SourceContext,
): Promise<void> {
  await query(`CREATE PUBLICATION ${quote(name)} FOR TABLE ${[...new Set(roots.map((root) => root.name))]}`);
  await noteOwner(query, {
    millrace: OWNER_FORMAT,
    run: context.runId,
    source: context.id,
    attempt: context.attempt,
    name,
  });
}

/**
 * Gives the position from which the slot has all changes. Every snapshot from then on sees those before it. With a
 * `holder`, the server drops the slot when that connection ends.
 */
export async function createSlot(
  database: Database,
  name: string,
  { signal, warn }: SourceContext,
  holder?: Wire,
): Promise<number> {
  const slow = globalThis.setTimeout(
    () =>
      warn(
        `The slot ${name} waits for the transactions that are open in any database of the server. pg_stat_activity lists them.`,
      ),
    SLOW_MS,
  );
  try {
    await holder?.run(`CREATE_REPLICATION_SLOT ${quote(name)} TEMPORARY LOGICAL pgoutput NOEXPORT_SNAPSHOT`);
    return await database.transaction("write", signal, async (query) => {
      await query("SET LOCAL statement_timeout = 0");
      const [[lsn]] = await query(
        holder
          ? "SELECT min(confirmed_flush_lsn) FROM pg_replication_slots WHERE slot_name = $1"
          : "SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput')",
        [name],
      );
      if (lsn === null) throw new Error("Connection terminated");
      const open = await query("SELECT transactionid FROM pg_locks WHERE locktype = 'transactionid' AND granted");
      await untilVisible(query, open.flat().map(Number), signal);
      // Only after the wait, which would otherwise be for this transaction too.
      const owned = holder && (await ownedSlots(query)).find((each) => each.name === name);
      if (owned) await noteOwner(query, { ...owned, temporary: true });
      return lsnOf(lsn as string);
    });
  } finally {
    clearTimeout(slow);
  }
}

/** The log has a transaction's commit a moment before queries see it, and its locks go only after that. */
export async function untilVisible(query: Query, transactions: number[], signal: AbortSignal): Promise<void> {
  const locks = "SELECT FROM pg_locks WHERE locktype = 'transactionid' AND transactionid = ANY ($1::xid[]) LIMIT 1";
  while (transactions.length > 0 && (await query(locks, [transactions])).length > 0)
    await setTimeout(POLL_MS, undefined, { signal });
}

/** A position that all committed transactions lie before. The message makes sure that the log goes on beyond it. */
export async function markLog(database: Database, signal: AbortSignal): Promise<number> {
  const [[lsn]] = await database.transaction("write", signal, (query) =>
    query("SELECT pg_logical_emit_message(true, 'millrace', ''::text)"),
  );
  return lsnOf(lsn as string);
}
