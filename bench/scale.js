// What ten times the work costs. WORKLOADS="keys,files" runs some of the cases, and SHRINK=10 runs them at a tenth.
import assert from "node:assert/strict";
import { mkdtempSync, writeFileSync } from "node:fs";
import { here, peakMiB, printTable, sandbox, startCluster, until } from "./harness.js";
import { onCluster } from "./throughput.js";

const ROWS_PER_FILE = 20_000;
const KEYS_PER_SECOND = 1000;
const SMALL_CACHE = { "state.backend.type": "disk", "state.backend.disk.cache-keys": 200 };

/** `size` is the smaller of the two. All but the last are in jobs/scale.ts. */
const CASES = {
  records: { measure: times, size: 3_000_000 },
  keys: { measure: times, size: 200_000 },
  "open windows of one key": { measure: times, size: 30_000 },
  "sliding windows of one key": { measure: times, size: 30_000 },
  "sessions of one key": { measure: times, size: 30_000 },
  "timers of many keys": { measure: times, size: 200_000 },
  "timers of one key": { measure: times, size: 30_000 },
  files: { measure: times, size: 500, writeInput: writeTinyFiles },
  "outer interval join of one key": { measure: times, size: 20_000 },
  "slices of a sliding window": { measure: times, size: 8_640 },
  "open windows on disk": { measure: times, size: 100_000, config: SMALL_CACHE },
  "rows of ordered files": { measure: peaks, size: 300_000, writeInput: writeOrderedFiles },
  "outputs of one record": { measure: peaks, size: 5_000_000 },
  "records ahead of a table": { measure: peaks, size: 500_000 },
  "queued jobs": { measure: queueTimes, size: 500 },
};

export async function scale() {
  const rows = [];
  for (const kind of process.env.WORKLOADS?.split(",") ?? Object.keys(CASES)) {
    assert(Object.hasOwn(CASES, kind), `There is no case "${kind}". There are: ${Object.keys(CASES).join(", ")}.`);
    const { measure } = CASES[kind];
    const size = Math.ceil(CASES[kind].size / Number(process.env.SHRINK ?? 1));
    const [small, large] = await measure(kind, size);
    const unit = measure === peaks ? "peak MiB of a worker" : "ms";
    rows.push([
      kind,
      size.toLocaleString("en-US"),
      unit,
      Math.round(small),
      Math.round(large),
      (large / small).toFixed(1),
    ]);
  }
  printTable("Ten times the work", [["Of", "Size", "In", "At that size", "At ten times", "Ratio"], ...rows]);
}

async function runCase(run, root, kind, size) {
  const { writeInput, config } = CASES[kind];
  const folder = mkdtempSync(`${root}/input-`);
  writeInput?.(folder, size);
  const startMs = performance.now();
  const meters = await run({ kind, size, folder }, config);
  const ms = performance.now() - startMs;
  assert.equal(meters[0].rows + meters[1].rows, size);
  return { ms, pids: meters.map(({ pid }) => pid) };
}

/** The first run only warms the workers up. */
async function bothSizes(size, timeOf) {
  await timeOf(size);
  return [await timeOf(size), await timeOf(size * 10)];
}

function times(kind, smaller) {
  return onCluster("scale", (run, root) =>
    bothSizes(smaller, async (size) => (await runCase(run, root, kind, size)).ms),
  );
}

/** A cluster for each size, since a process never forgets its peak. */
async function peaks(kind, smaller) {
  const peakOf = (size) =>
    onCluster("scale", async (run, root) => Math.max(...(await runCase(run, root, kind, size)).pids.map(peakMiB)));
  return [await peakOf(smaller), await peakOf(smaller * 10)];
}

function queueTimes(_kind, smaller) {
  return sandbox(async (box) => {
    const { client } = await startCluster(box);
    const [empty, endless] = [await client.upload(here("jobs/empty.ts")), await client.upload(here("jobs/ticker.ts"))];
    const both = await bothSizes(smaller, async (size) => {
      const blocker = await client.submit(endless, {
        parallelism: 2,
        args: { folder: mkdtempSync(`${box.folder}/blocker-`) },
      });
      const startMs = performance.now();
      let last;
      for (let n = 0; n < size; n++) last = await client.submit(empty);
      await client.cancel(blocker.jobId);
      await until("the queue is empty", async () => (await client.status(last.jobId)).state === "FINISHED");
      return performance.now() - startMs;
    });
    await client.close();
    return both;
  });
}

function writeTinyFiles(folder, files) {
  for (let n = 0; n < files; n++) writeFileSync(`${folder}/${n}.jsonl`, `{"n":${n}}\n`);
}

/** Names and rows are in order of time, and each row is alone in its window. */
function writeOrderedFiles(folder, rows) {
  const line = (n) =>
    `{"key":${n % KEYS_PER_SECOND},"time":${Date.UTC(2024, 0) + Math.floor(n / KEYS_PER_SECOND) * 1000}}\n`;
  for (let from = 0; from < rows; from += ROWS_PER_FILE) {
    const lines = Array.from({ length: Math.min(ROWS_PER_FILE, rows - from) }, (_, at) => line(from + at));
    writeFileSync(`${folder}/${String(from).padStart(10, "0")}.jsonl`, lines.join(""));
  }
}
