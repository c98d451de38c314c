// What it costs to decide a file's types from all of it, beside DuckDB alone, which guesses them from a sample.
import assert from "node:assert/strict";
import { statSync, utimesSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { DuckDBInstance } from "@duckdb/node-api";
import { median, printTable, sandbox, spread, startCluster } from "./harness.js";

const BYTES = Number(process.env.MEGABYTES ?? 500) * 1e6;
const ROUNDS = Number(process.env.ROUNDS ?? 3);
/** With the bytes that a row takes, roughly. */
const FILES = { "orders.csv": 77, "orders.jsonl": 146, "orders.parquet": 27 };
/** A file that was written within the last tick of its clock is not remembered. */
const TICK_MS = 50;

const ordersOf = (rows) => `SELECT range AS id, TIMESTAMP '2024-01-01' + to_seconds(range // 7) AS placed,
  'customer-' || hash(range) % 500000 AS customer, ['DE', 'FR', 'NO', 'US', 'JP'][1 + (hash(range + 1) % 5)::INT] AS country,
  ((hash(range + 2) % 100000) / 100)::DECIMAL(8, 2) AS amount, (1 + hash(range + 3) % 9)::INT AS quantity,
  CASE WHEN range % 3 = 0 THEN 'leave at the door, please' ELSE 'note ' || hash(range) % 100000000 END AS note FROM range(${rows})`;

const queryOf = (path) => `SELECT country, count(*)::INT n, sum(quantity)::INT items, round(avg(amount), 4) mean,
  max(placed)::VARCHAR latest FROM '${path}' GROUP BY 1 ORDER BY 1`;

export function sqlFiles() {
  return sandbox(async (box) => {
    const env = { XDG_CACHE_HOME: `${box.folder}/cache` };
    const { client } = await startCluster(box, { "taskmanager.numberOfTaskSlots": 1 }, env);
    const direct = await (await DuckDBInstance.create(":memory:", { enable_external_file_cache: "false" })).connect();
    const table = [];
    for (const [name, rowBytes] of Object.entries(FILES)) {
      if (process.env.WORKLOADS && !process.env.WORKLOADS.split(",").includes(name)) continue;
      const path = `${box.folder}/${name}`;
      await direct.run(`COPY (${ordersOf(Math.round(BYTES / rowBytes))}) TO '${path}'`);
      const alone = async () => (await direct.runAndReadAll(queryOf(path))).getRowObjectsJS();
      const ours = async () => {
        const rows = [];
        for await (const row of client.sql(queryOf(path))) rows.push(row);
        return rows;
      };
      const expected = await alone();
      await ours();
      const times = { alone: [], first: [], repeat: [] };
      for (let round = 0; round < ROUNDS; round++) {
        utimesSync(path, new Date(), new Date());
        await setTimeout(TICK_MS);
        for (const [kind, run] of Object.entries({ first: ours, alone, repeat: ours })) {
          const startMs = performance.now();
          assert.deepEqual(await run(), expected);
          times[kind].push(performance.now() - startMs);
        }
      }
      const ratio = (own) =>
        spread(
          own.map((ms, round) => ms / times.alone[round]),
          2,
        );
      const megabytes = Math.round(statSync(path).size / 1e6);
      table.push([name, megabytes, Math.round(median(times.alone)), ratio(times.first), ratio(times.repeat)]);
    }
    await client.close();
    printTable("A GROUP BY over one file, as a ratio to DuckDB alone: median (range)", [
      ["File", "MB", "DuckDB alone, ms", "First query", "Repeat"],
      ...table,
    ]);
  });
}
