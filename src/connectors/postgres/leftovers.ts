// Finds and clears what jobs have left in a database, for `millrace postgres`.

import { MillraceError, show } from "../kit/index.ts";
import { slotLeftovers } from "./cdc/slot-watch.ts";
import type { Database, Query } from "./database.ts";
import type { Leftover } from "./leftover.ts";
import { runLeftovers } from "./run-leftovers.ts";

/** Each finds one kind of leftover. */
const FINDERS: ((query: Query) => Promise<Leftover[]>)[] = [runLeftovers, slotLeftovers];

export function listLeftovers(database: Database): Promise<Leftover[]> {
  return database.transaction("read", undefined, findAll);
}

/** Clears all that is named, or nothing if a name is unknown or, without `force`, may still be in use. */
export function clearLeftovers(database: Database, names: string[], force: boolean): Promise<Leftover[]> {
  return database.transaction("write", undefined, async (query) => {
    const named = (await findAll(query)).filter(({ name }) => names.includes(name));
    const unknown = names.find((name) => !named.some((leftover) => leftover.name === name));
    if (unknown !== undefined) {
      throw new MillraceError("POSTGRES_NOT_FOUND", {
        message: `This database has no leftover named ${show(unknown)} that this user can see.`,
        fix: "Take the name from `millrace postgres list`.",
      });
    }
    const risky = force ? undefined : named.find(({ risk }) => risk !== undefined);
    if (risky) {
      throw new MillraceError("POSTGRES_IN_USE", {
        message: `The ${risky.kind} ${risky.name} was not cleared: ${risky.risk}.`,
        fix: "If its job is not running and will never be resumed, add --force.",
      });
    }
    for (const leftover of named) await leftover.clear(query);
    return named;
  });
}

async function findAll(query: Query): Promise<Leftover[]> {
  const found: Leftover[] = [];
  for (const find of FINDERS) found.push(...(await find(query)));
  return found;
}
