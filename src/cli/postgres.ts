// `millrace postgres`: lists and clears what jobs have left in a PostgreSQL database.
import { badOption } from "../base/errors.ts";
import { Database } from "../connectors/postgres/database.ts";
import type { Leftover } from "../connectors/postgres/leftover.ts";
import { clearLeftovers, listLeftovers } from "../connectors/postgres/leftovers.ts";
import { formatTable, printJson, printResult, say } from "./terminal.ts";

interface PostgresFlags {
  url?: string;
  json?: boolean;
  force?: boolean;
}

export async function list(flags: PostgresFlags): Promise<number> {
  const leftovers = await withDatabase(flags, listLeftovers);
  if (flags.json) await printJson(leftovers.map(dataOf));
  else if (leftovers.length === 0) say("Jobs have left nothing in this database.");
  else
    await printResult(formatTable([["KIND", "NAME", "SCHEMA", "STATE", "ENDED", "HOLDS"], ...leftovers.map(lineOf)]));
  return 0;
}

export async function clear(names: string[], flags: PostgresFlags): Promise<number> {
  const cleared = await withDatabase(flags, (database) => clearLeftovers(database, names, flags.force === true));
  if (flags.json) await printJson(cleared.map(dataOf));
  else for (const { kind, name, holds } of cleared) say(`Cleared the ${kind} ${name}: ${holds}.`);
  return 0;
}

async function withDatabase<T>(flags: PostgresFlags, work: (database: Database) => Promise<T>): Promise<T> {
  const url = flags.url ?? process.env.DATABASE_URL;
  if (!url) throw badOption("No database is named.", "Set DATABASE_URL, or pass --url postgres://user@host/database.");
  const database = new Database(url, "millrace postgres");
  try {
    return await work(database);
  } finally {
    await database.close();
  }
}

function dataOf({ kind, name, schema, state, endTime, holds }: Leftover): object {
  return { kind, name, schema, state, endTime, holds };
}

function lineOf({ kind, name, schema, state, endTime, holds }: Leftover): string[] {
  const ended = endTime === undefined ? "" : new Date(endTime).toISOString().replace(/\.\d+/, "");
  return [kind, name, schema, state, ended, holds];
}
