// The tables that the sinks keep beside the table that they write. docs/postgres.md describes them.
import type { Query } from "./database.ts";
import { quote } from "./table.ts";

// A sink's user may not own these, and so could not alter them. A new need gets a new table.
const DEFINITIONS = {
  staged: `writer uuid, batch bigint, part int, run text NOT NULL, sink text NOT NULL, attempt bigint NOT NULL,
    columns json NOT NULL, rows json NOT NULL, PRIMARY KEY (writer, batch, part)`,
  commits: "writer uuid PRIMARY KEY, run text NOT NULL, batch bigint NOT NULL",
  receipts: `run text PRIMARY KEY, format int NOT NULL DEFAULT 1, ending text, ended timestamptz NOT NULL,
    batches jsonb NOT NULL`,
  writers: `writer uuid PRIMARY KEY, format int NOT NULL DEFAULT 1, run text NOT NULL, sink text NOT NULL,
    target text NOT NULL, attempt bigint NOT NULL`,
  targets: `run text, sink text, target text, format int NOT NULL DEFAULT 1, attempt bigint NOT NULL, checkpoint bigint,
    digest numeric NOT NULL, PRIMARY KEY (run, sink, target)`,
};

export type OwnTable = keyof typeof DEFINITIONS;

export const OWN_TABLES = Object.keys(DEFINITIONS) as OwnTable[];

/** An arbitrary number, for the advisory lock under which the tables are created. */
const CREATION_LOCK = 0x6d696c6c;

export function ownTable(schema: string, table: OwnTable): string {
  return quote(schema, `millrace_${table}`);
}

/** Whether the table is missing, or else whether this user may read and change it. */
export async function accessTo(query: Query, schema: string, table: OwnTable): Promise<"missing" | "denied" | "full"> {
  const [[allowed]] = await query(
    "SELECT bool_and(has_table_privilege(to_regclass($1), p)) FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p",
    [ownTable(schema, table)],
  );
  return allowed === null ? "missing" : allowed === "t" ? "full" : "denied";
}

/** Creates the table if it is missing and this user may. */
export async function provide(query: Query, schema: string, table: OwnTable): ReturnType<typeof accessTo> {
  // IF NOT EXISTS needs the permission to create even when there is nothing to do.
  const access = await accessTo(query, schema, table);
  if (access !== "missing") return access;
  const [[mayCreate]] = await query("SELECT has_schema_privilege($1, 'CREATE')", [schema]);
  if (mayCreate !== "t") return access;
  await query("SELECT pg_advisory_xact_lock($1)", [CREATION_LOCK]);
  await query(`CREATE TABLE IF NOT EXISTS ${ownTable(schema, table)} (${DEFINITIONS[table]})`);
  return accessTo(query, schema, table);
}
