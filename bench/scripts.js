// Everyday queries over CSV files: the whole `millrace run` command, the same job written by hand, and Flink.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { flink, here, median, printTable, sandbox, spread } from "./harness.js";
import { batchOf, inputQueries, QUERIES, scriptOf } from "./trips.js";

const TRIPS = Number(process.env.TRIPS ?? 2_000_000);
/** The time for so few is what the command costs before any work. */
const FEW_TRIPS = 100;
const ROUNDS = Number(process.env.ROUNDS ?? 3);

export function scripts({ withFlink }) {
  return sandbox(async (box) => {
    const { folder } = box;
    const duck = await (await DuckDBInstance.create()).connect();
    const few = `${folder}/few`;
    for (const [input, trips] of [
      [few, FEW_TRIPS],
      [folder, TRIPS],
    ]) {
      for (const table of ["trips", "zones"]) mkdirSync(`${input}/${table}`, { recursive: true });
      await duck.run(inputQueries(input, trips));
    }
    const names = Object.keys(QUERIES);

    /** The files in `output` must hold the query's answer, `copies` times. */
    async function check(name, output, { header = false, copies = 1 } = {}) {
      const { columns, answer } = QUERIES[name];
      const types = Object.values(columns).map((type, at) => `c${at}: '${type.replace("(3)", "")}'`);
      const digest = async (rows) =>
        (await duck.runAndReadAll(`SELECT count(*), sum(hash(row::VARCHAR)) FROM (${rows}) row`)).getRowsJS()[0];
      const wanted = await digest(`FROM (${answer}) _(${types.map((_, at) => `c${at}`)})`);
      assert(wanted[0] > 0n, `${name} has no rows`);
      assert.deepEqual(
        await digest(`FROM read_csv('${output}/part-*', header = ${header}, columns = {${types}})`),
        wanted.map((figure) => figure * BigInt(copies)),
        `${output} is wrong`,
      );
    }

    const results = [];
    for (const name of names) {
      const [sql, byHand, fixed, alone] = [[], [], [], []];
      for (let round = 0; round < ROUNDS; round++) {
        const output = `${folder}/${name}-${round}`;
        writeFileSync(`${output}.sql`, scriptOf(name, folder, `${output}-sql`));
        sql.push(await timeRun(box, `${output}-1`, [`${output}.sql`]));
        await check(name, `${output}-sql`);
        const args = [`query=${name}`, `input=${folder}`, `output=${output}-ts`].flatMap((each) => ["--arg", each]);
        byHand.push(await timeRun(box, `${output}-2`, [here("jobs/trips.ts"), ...args]));
        await check(name, `${output}-ts`, { header: true });
        writeFileSync(`${output}-few.sql`, scriptOf(name, few, `${output}-few`));
        fixed.push(await timeRun(box, `${output}-3`, [`${output}-few.sql`]));
        mkdirSync(`${output}-duck`);
        const startMs = performance.now();
        await duck.run(batchOf(name, folder, `${output}-duck/part-0`));
        alone.push(performance.now() - startMs);
        await check(name, `${output}-duck`);
      }
      results.push({ name, sql, byHand, fixed, alone });
    }
    if (withFlink) {
      for (const name of names) writeFileSync(`${folder}/${name}.sql`, scriptOf(name, folder, `${folder}/${name}`));
      const peer = flink(["script", ...names.map((name) => `${folder}/${name}.sql`)], { ROUNDS: `${ROUNDS}` });
      for (const [at, { ms }] of peer.results.entries()) {
        await check(names[at], `${folder}/${names[at]}`, { copies: ms.length });
        results[at].peer = ms;
      }
    }
    return report(results);
  });
}

/** Each run has a folder of its own for state and cache, so it resumes nothing and remembers nothing of the files. */
async function timeRun({ bin, launch }, own, args) {
  const startMs = performance.now();
  const flags = ["-p", "2", "--state-dir", `${own}/state`];
  const child = launch(process.execPath, [bin, "run", ...args, ...flags], ["ignore", "ignore", "pipe"], {
    XDG_CACHE_HOME: `${own}/cache`,
  });
  const [said, [code]] = await Promise.all([child.stderr.toArray(), once(child, "exit")]);
  assert.equal(code, 0, said.join(""));
  return performance.now() - startMs;
}

function report(results) {
  const inSeconds = (times) =>
    spread(
      times.map((ms) => ms / 1000),
      1,
    );
  const ratio = (times, sql) => (median(times) / median(sql)).toFixed(2);
  printTable(`Seconds for ${TRIPS.toLocaleString("en-US")} trips in CSV, parallelism 2. All checksums are right`, [
    ["Query", "SQL", "By hand", "Flink", "By hand / SQL", "Flink / SQL", `SQL over ${FEW_TRIPS} trips`, "DuckDB alone"],
    ...results.map(({ name, sql, byHand, peer, fixed, alone }) => [
      name,
      inSeconds(sql),
      inSeconds(byHand),
      peer ? inSeconds(peer) : "-",
      ratio(byHand, sql),
      peer ? ratio(peer, sql) : "-",
      inSeconds(fixed),
      inSeconds(alone),
    ]),
  ]);
  if (!results[0].peer) return [];
  const meanOf = (engine) =>
    results.reduce((product, each) => product * (median(each[engine]) / 1000), 1) ** (1 / results.length);
  return [
    { work: "SQL scripts, whole command", unit: "s", ours: meanOf("sql"), flink: meanOf("peer"), lowerIsBetter: true },
  ];
}
