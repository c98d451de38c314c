// What the parsers that are generated for JSON Lines gain over the exact path through `JSON.parse`.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";

import { here, importTypeScript, median, printTable, sandbox, spread } from "./harness.js";

const LINES = 300_000;
const ROUNDS = Number(process.env.ROUNDS ?? 7);
const SELF = here("json-lines.js");

const timeOf = (i) => new Date(1.7e12 + i * 143).toISOString();
const RECORDS = {
  bids: (i) => ({
    auction: (i * 7919) % 10_000,
    bidder: (i * 31) % 100_003,
    price: (i * 104_729) % 10_000,
    ts: 1.7e12 + i,
    channel: `channel-${(i * 7919) % 10_000}`,
    note: `bid number ${i}`,
  }),
  orders: (i) => ({
    id: i,
    placed: timeOf(i),
    customer: `customer-${(i * 7919) % 500_000}`,
    country: ["DE", "FR", "NO"][i % 3],
    amount: ((i * 104_729) % 100_000) / 100,
    quantity: 1 + (i % 9),
    note: i % 3 ? `note ${i * 7907}` : "leave at the door, please",
  }),
  nested: (i) => ({
    id: i,
    at: timeOf(i),
    user: { id: (i * 7919) % 500_000, name: `user-${i % 5000}` },
    tags: ["a", `b${i % 9}`],
    amount: ((i * 104_729) % 100_000) / 100,
  }),
};

export function jsonLines() {
  return sandbox(({ folder }) => {
    const options = { cwd: folder, env: { ...process.env, XDG_CACHE_HOME: `${folder}/cache` } };
    const table = Object.entries(RECORDS).map(([name, recordOf]) => {
      const lines = Array.from({ length: LINES }, (_, i) => `${JSON.stringify(recordOf(i))}\n`);
      writeFileSync(`${folder}/${name}.jsonl`, lines.join(""));
      const times = { generated: [], plain: [] };
      for (let round = 0; round < ROUNDS; round++)
        for (const way of round % 2 ? ["generated", "plain"] : ["plain", "generated"])
          times[way].push(Number(execFileSync(process.execPath, [SELF, `${name}.jsonl`, way], options)));
      const gains = times.plain.map((ms, round) => ms / times.generated[round]);
      return [name, Math.round(median(times.generated)), Math.round(median(times.plain)), spread(gains, 2)];
    });
    printTable("CPU time that fileSource takes for JSON Lines: median (range)", [
      ["Records", "Generated, ms", "Plain, ms", "Gain"],
      ...table,
    ]);
  });
}

/** Resolves to the milliseconds of CPU time that reading takes. */
async function read(fileSource, file) {
  const context = { directory: process.cwd(), options: {}, signal: new AbortController().signal, batchSize: 1024 };
  const before = process.cpuUsage();
  const source = fileSource(file);
  const open = await source.splits(context);
  const found = await source.enumerator?.next({ state: undefined, ended: [], open }, context);
  let count = 0;
  for (const split of [...open, ...(found?.splits ?? [])])
    for await (const { records } of source.read(split, undefined, context)) count += records.length;
  assert.equal(count, LINES);
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

// Each measurement has a process of its own, so that neither way runs code that was optimised for the other.
if (process.argv[1] === SELF) {
  const [file, way] = process.argv.slice(2);
  const { fileSource, Shapes } = await importTypeScript("jobs/json-reader.ts", process.cwd());
  if (way === "plain") {
    Shapes.prototype.parse = (_bytes, _view, index) => index;
    Object.defineProperty(Shapes.prototype, "paused", { value: true });
  }
  await read(fileSource, file);
  console.log(await read(fileSource, file));
}
