import assert from "node:assert/strict";
import { availableParallelism } from "node:os";
import { cpuMeter, peakMiB, printTable, sandbox, spanOf, spread } from "./harness.js";
import { onCluster } from "./throughput.js";

const ROUNDS = 5;
const FULL_RECORDS = 12_000_000;
const MEASURED_S = 10;
const SETTLING_S = 3;

/** Every key is made first, and that stretch is left out. */
export async function latency() {
  const rows = [];
  for (const keys of [10_000, 5_000_000]) {
    await onCluster("latency", async (run) => {
      const rounds = { sleep: [], poll: [] };
      for (let round = 0; round < ROUNDS; round++) {
        rounds.sleep.push(await measureRound(run, keys));
        rounds.poll.push(await withCoresAwake(() => measureRound(run, keys)));
      }
      for (const [idle, results] of Object.entries(rounds)) rows.push(rowOf(keys, idle, results));
    });
  }
  printTable("Record latency at half of full load, with a checkpoint every second: median (range)", [
    [
      "Keys",
      "Idle cores",
      "Million records/s",
      "p50 ms",
      "p99 ms",
      "Longest pause ms",
      "Peak MiB of a worker",
      "CPU stolen, %",
    ],
    ...rows,
  ]);
}

function rowOf(keys, idle, rounds) {
  const over = (field, digits) =>
    spread(
      rounds.map((round) => round[field]),
      digits,
    );
  return [
    keys.toLocaleString("en-US"),
    idle,
    over("millions", 1),
    over("p50", 1),
    over("p99", 1),
    over("pauseMs"),
    rounds.at(-1).peak,
    over("stolen"),
  ];
}

/** A virtual core that sleeps goes to other guests, and may come back late. These loops run only when nothing else would. */
function withCoresAwake(work) {
  const spin = "for (const parent = process.ppid; process.ppid === parent; );";
  return sandbox(({ launch }) => {
    for (let core = 0; core < availableParallelism(); core++)
      launch("chrt", ["--idle", "0", process.execPath, "-e", spin], "inherit");
    return work();
  });
}

/** Full load is measured anew in each round, as the machine's speed drifts. */
async function measureRound(run, keys) {
  const measure = async (skipped, measured, perSecond) => {
    const meters = await run({ keys, skipped, records: skipped + measured, perSecond });
    assert.equal(meters[0].rows + meters[1].rows, measured);
    return meters;
  };
  const full = await measure(keys + 2_000_000, FULL_RECORDS);
  const perSecond = Math.round((FULL_RECORDS * 1000) / spanOf(full) / 2);
  const cpu = cpuMeter();
  const meters = await measure(keys + perSecond * SETTLING_S, perSecond * MEASURED_S, perSecond);

  const latencies = meters.flatMap((meter) => meter.latencies).sort(([a], [b]) => a - b);
  const quantile = (share) => {
    let left = share * perSecond * MEASURED_S;
    for (const [ms, count] of latencies) {
      left -= count;
      if (left <= 0) return ms;
    }
  };
  return {
    millions: perSecond / 1e6,
    stolen: cpu().stolen,
    p50: quantile(0.5),
    p99: quantile(0.99),
    pauseMs: Math.max(...meters.map(({ pauseMs }) => pauseMs)),
    peak: Math.max(...meters.map(({ pid }) => peakMiB(pid))),
  };
}
