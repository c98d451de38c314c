// Runs a continuous query through rounds of changes, and DuckDB over the rows that each round leaves.
import { DuckDBInstance } from "@duckdb/node-api";
import { expect } from "vitest";
import { defineJob, fromArray } from "../../src/index.ts";
import { checkpoint, crash, runJob } from "../../src/testing/index.ts";

export const duck = await (await DuckDBInstance.create(":memory:", { threads: "1" })).connect();
// With statistics_propagation, DuckDB drops some LIMITs over grouping sets, and gives too many rows.
await duck.run("SET TimeZone = 'UTC'; SET disabled_optimizers = 'statistics_propagation'");

export function seeded(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  const below = (limit) => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) % limit;
  };
  return { below, pick: (...items) => items[below(items.length)] };
}

/** Doubles agree to nine digits, and the two sides write exact numbers and times differently. */
function plain(value) {
  if (Array.isArray(value)) return value.map(plain);
  if (typeof value === "string" && /^\d{4}-\d\d-\d\d[T ]/.test(value))
    return value.replace("T", " ").replace(/Z$|\+00$/, "");
  if (typeof value === "object" && value !== null) return Object.values(value).map(plain);
  if (value === null || typeof value === "boolean" || value === "" || Number.isNaN(Number(value))) return value;
  if (/^-?\d+$/.test(String(value)) && String(value).length < 20) return String(value);
  return String(Math.abs(value) < 1e-12 ? 0 : Number(Number(value).toPrecision(9)));
}

export const textOf = (row) => JSON.stringify(plain(row));

export async function answerOf(query) {
  return (await duck.runAndReadAll(query)).getRowsJson().map(textOf).sort();
}

/** What the changes leave. A delete of a row that is not there is an error. */
export function applied(changes) {
  const counts = new Map();
  for (const { kind, row } of changes)
    counts.set(textOf(row), (counts.get(textOf(row)) ?? 0) + (kind === "insert" ? 1 : -1));
  return [...counts].flatMap(([text, count]) => new Array(count).fill(text)).sort();
}

export async function load(name, columns, rows) {
  const types = Object.entries(columns).map(
    ([column, type]) =>
      `"${column}" ${type
        .replace(/ARRAY<(.*)>/, "$1[]")
        .replace(/ROW<(.*)>/, "STRUCT($1)")
        .replace("TIMESTAMP(3)", "TIMESTAMP")}`,
  );
  if (Object.values(columns).every((type) => type === "INT" || type === "STRING")) {
    // Five times as fast as JSON, which counts over many seeds.
    await duck.run(`CREATE OR REPLACE TABLE ${name} (${types})`);
    const appender = await duck.createAppender(name);
    for (const row of rows) {
      for (const column of Object.keys(columns))
        if ((row[column] ?? null) === null) appender.appendNull();
        else appender.appendVarchar(String(row[column]));
      appender.endRow();
    }
    return appender.closeSync();
  }
  const json = `'${JSON.stringify(rows).replaceAll("'", "''")}'`;
  await duck.run(
    `CREATE OR REPLACE TABLE ${name} AS SELECT unnest(item, max_depth := 1) FROM (SELECT unnest(${json}::JSON::STRUCT(${types})[]) AS item)`,
  );
}

/**
 * `rounds` has each table's changes, by its name. `crashes` gives the parallelism after a crash in that round.
 * Resolves to how many rows the answers had in all.
 */
export async function expectEveryCheckpoint({ query, oracle = query, tables, rounds, crashes = [], parallelism = 1 }) {
  let round = 0;
  const job = defineJob("query", (job) => {
    const mark = (number) => {
      round = number;
      return number;
    };
    job
      .read("rounds", fromArray([]))
      .map(mark)
      .write("marks", { open: () => ({ write() {} }) });
    const inputs = Object.fromEntries(
      Object.entries(tables).map(([name, table]) => [name, job.table(name, { ...table, source: fromArray([]) })]),
    );
    job
      .sql("query", query, { tables: inputs })
      .changes()
      .map((change) => ({ ...change, round }))
      .write("out", { open: () => ({ write() {} }) });
  });
  const inputs = rounds.flatMap((changes, at) => [
    { rounds: [at] },
    Object.fromEntries(
      Object.entries(tables).map(([name, table]) => [
        name,
        (changes[name] ?? []).map((change) => (table.changes ? change : change.row)),
      ]),
    ),
    { rounds: [...(crashes[at] ? [crash({ parallelism: crashes[at] })] : []), checkpoint()] },
  ]);
  const { outputs } = await runJob(job, { inputs, keepOpen: true, parallelism });
  const rows = Object.fromEntries(Object.keys(tables).map((name) => [name, []]));
  let total = 0;
  for (const [at, changes] of rounds.entries()) {
    for (const [name, { columns }] of Object.entries(tables)) {
      for (const { row } of (changes[name] ?? []).filter(({ kind }) => kind === "insert")) rows[name].push(row);
      for (const { row } of (changes[name] ?? []).filter(({ kind }) => kind === "delete"))
        rows[name].splice(rows[name].indexOf(row), 1);
      const isRead = new RegExp(`\\b${name}\\b`, "i").test(oracle);
      if (isRead && (at === 0 || changes[name]?.length > 0)) await load(name, columns, rows[name]);
    }
    const answer = await answerOf(oracle);
    expect(applied(outputs.out.filter((change) => change.round <= at)), `checkpoint ${at + 1} of ${query}`).toEqual(
      answer,
    );
    total += answer.length;
  }
  return total;
}

/** Rounds of inserts and deletes, in which a delete may come ahead of its insert. */
export function randomRounds({ below }, tables, rowOf, { count = 4, most = 8 } = {}) {
  const live = Object.fromEntries(Object.keys(tables).map((name) => [name, []]));
  return Array.from({ length: count }, () =>
    Object.fromEntries(
      Object.entries(tables).map(([name, table]) => {
        const changes = [];
        for (let left = below(most + 1); left > 0; left--) {
          const deletes = table.changes && live[name].length > 0 && below(3) === 0;
          const row = deletes ? live[name].splice(below(live[name].length), 1)[0] : rowOf(name);
          if (!deletes) live[name].push(row);
          changes.splice(below(changes.length + 1), 0, { kind: deletes ? "delete" : "insert", row });
        }
        return [name, changes];
      }),
    ),
  );
}
