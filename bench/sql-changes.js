// What one updated row costs a continuous query, in a table and in one ten times as large.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { here, printTable, sandbox } from "./harness.js";

const ROWS = Number(process.env.ROWS ?? 1_000_000);
const UPDATES = Math.min(ROWS, 200_000);

export function sqlChanges() {
  return sandbox(({ folder }) => {
    const microsOf = (query, rows) => {
      const args = Object.entries({ query, rows, updates: UPDATES }).flatMap(([name, value]) => [
        "--arg",
        `${name}=${value}`,
      ]);
      const options = ["-p", "1", "--fresh", "-D", "execution.checkpointing.interval=1s"];
      options.push("-D", "worker.childopts=--max-old-space-size=16000", "-D", "restart-strategy.type=none");
      const { stderr } = spawnSync(
        process.execPath,
        [here("../bin/millrace.js"), "run", here("jobs/sql-changes.ts"), ...options, ...args],
        { cwd: folder, encoding: "utf8" },
      );
      const [, ms] = /updates took ([\d.]+) ms/.exec(stderr) ?? [];
      assert.ok(ms, stderr);
      return (ms * 1000) / UPDATES;
    };
    const table = (process.env.WORKLOADS?.split(",") ?? ["aggregate", "join", "top-N"]).map((query) => {
      const [small, large] = [microsOf(query, ROWS), microsOf(query, 10 * ROWS)];
      return [query, small.toFixed(1), large.toFixed(1), (large / small).toFixed(2)];
    });
    printTable("Microseconds of CPU time for each updated row, checkpoints included", [
      ["Query", `${ROWS} rows`, `${10 * ROWS} rows`, "Ratio"],
      ...table,
    ]);
  });
}
