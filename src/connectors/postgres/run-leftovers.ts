// The leftovers that are rows in the sinks' own tables: one for each run and schema.

import { plural } from "../kit/index.ts";
import type { Query, TextRow } from "./database.ts";
import type { Leftover } from "./leftover.ts";
import { OWN_TABLES, type OwnTable, ownTable } from "./own-tables.ts";

/** For each table: how much a run has there, and for a receipt how and when the run ended. */
const SUMMARIES: Record<OwnTable, { select: string; unit: string }> = {
  staged: { select: "sum(json_array_length(rows))", unit: "uncommitted row" },
  commits: { select: "count(*)", unit: "commit mark" },
  receipts: { select: "count(*), max(ending), floor(extract(epoch FROM max(ended)) * 1000)", unit: "receipt" },
  writers: { select: "count(*)", unit: "upsert writer" },
  targets: { select: "count(*)", unit: "table claim" },
};

type Holdings = Map<OwnTable, TextRow>;

export async function runLeftovers(query: Query): Promise<Leftover[]> {
  const schemas = await query(
    `SELECT nspname, json_agg(relname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = ANY ($1) AND relkind = 'r' AND has_schema_privilege(n.oid, 'USAGE')
    AND has_table_privilege(c.oid, 'SELECT') GROUP BY 1 ORDER BY 1`,
    [OWN_TABLES.map((table) => `millrace_${table}`)],
  );
  const leftovers: Leftover[] = [];
  for (const [schema, present] of schemas as string[][]) {
    const runs = new Map<string, Holdings>();
    for (const table of OWN_TABLES.filter((own) => JSON.parse(present).includes(`millrace_${own}`))) {
      const sql = `SELECT run, ${SUMMARIES[table].select} FROM ${ownTable(schema, table)} GROUP BY 1 ORDER BY 1`;
      for (const [run, ...summary] of (await query(sql)) as string[][])
        runs.set(run, (runs.get(run) ?? new Map()).set(table, summary));
    }
    for (const [run, holdings] of runs) leftovers.push(leftoverOf(schema, run, holdings));
  }
  return leftovers;
}

function leftoverOf(schema: string, run: string, holdings: Holdings): Leftover {
  const [, ending, endTime] = holdings.get("receipts") ?? [];
  const owes = holdings.has("staged") ? "it has rows that are not in their table yet" : undefined;
  return {
    kind: "run",
    name: run,
    schema,
    state: ending ?? "unknown",
    endTime: ending ? Number(endTime) : undefined,
    holds: [...holdings].map(([table, [count]]) => plural(Number(count), SUMMARIES[table].unit)).join(", "),
    risk: owes ?? (ending ? undefined : "its job is not known to have ended"),
    async clear(query) {
      for (const table of holdings.keys()) await query(`DELETE FROM ${ownTable(schema, table)} WHERE run = $1`, [run]);
    },
  };
}
