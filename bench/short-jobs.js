import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import {
  cpuMeter,
  drive,
  during,
  flink,
  heapMiB,
  here,
  median,
  printTable,
  quantile,
  sandbox,
  spread,
  startCluster,
} from "./harness.js";
import { startZooKeeper } from "./zookeeper.js";

const CLIENTS = 16;
const ROUNDS = 15;
const ROUND_MS = 2_000;
const WARMUP_MS = 15_000;

export async function shortJobs({ withFlink }) {
  const ours = await measure();
  // Flink is at its best with more slots than cores, and is still compiling after a minute.
  const settings = { LOADS: `${CLIENTS}:20`, SLOTS: "8", WARMUP_S: "120" };
  const peer = (ha) => (withFlink ? flink(["short-jobs", ha], settings).results[0] : undefined);
  const theirs = [peer("none"), undefined, peer("zookeeper")];
  const rows = ["No HA", "ZooKeeper, recovery off", "ZooKeeper, recovery on"].map((setup, at) => {
    const [own, other] = [ours[at], theirs[at]];
    const share = median(own.jobsPerSec.map((rate, round) => rate / ours[0].jobsPerSec[round])).toFixed(2);
    const compared = other
      ? [spread(other.jobsPerSec), (median(own.jobsPerSec) / median(other.jobsPerSec)).toFixed(1)]
      : ["-", "-"];
    return [
      setup,
      spread(own.jobsPerSec),
      share,
      own.p50Ms.toFixed(1),
      own.p99Ms.toFixed(1),
      spread(own.busy),
      ...compared,
    ];
  });
  printTable(`Short jobs per second over HTTP, ${CLIENTS} clients, 2 slots`, [
    ["Setup", "Millrace", "Of no HA", "p50 ms", "p99 ms", "Cores busy, %", "Flink", "Ratio"],
    ...rows,
  ]);
  const compared = (work, at) =>
    theirs[at]
      ? [{ work, unit: "jobs/s", ours: median(ours[at].jobsPerSec), flink: median(theirs[at].jobsPerSec) }]
      : [];
  return [...compared("short jobs", 0), ...compared("short jobs, recovery on", 2)];
}

/** The three clusters are up at once and take turns, so that the machine's changing speed favours none. */
function measure() {
  return sandbox(async (box) => {
    const { settings } = await startZooKeeper(box);
    const ha = (recovery) => ({
      ...settings,
      "high-availability.cluster-id": `recovery-${recovery}`,
      "high-availability.enable-job-recovery": recovery,
    });
    const clusters = [];
    for (const more of [{}, ha(false), ha(true)]) {
      const { client } = await startCluster(box, more);
      const bundles = [await client.upload(here("jobs/empty.ts"))];
      await runJobs(client, bundles, during(WARMUP_MS));
      clusters.push({ client, bundles, rounds: [] });
    }
    for (let round = 0; round < ROUNDS; round++) {
      for (const { client, bundles, rounds } of round % 2 ? clusters.toReversed() : clusters) {
        const cpu = cpuMeter();
        rounds.push({ ...(await runJobs(client, bundles, during(ROUND_MS))), busy: cpu().busy });
      }
    }
    for (const { client } of clusters) await client.close();
    return clusters.map(({ rounds }) => {
      const latencies = rounds.flatMap((round) => round.latencies);
      return {
        jobsPerSec: rounds.map(({ perSecond }) => perSecond),
        busy: rounds.map(({ busy }) => busy),
        p50Ms: quantile(latencies, 0.5),
        p99Ms: quantile(latencies, 0.99),
      };
    });
  });
}

/** What stays behind in each process, and in ZooKeeper, as jobs from many bundles go by. */
export function leaks() {
  return sandbox(async (box) => {
    const zooKeeper = await startZooKeeper(box);
    const env = { NODE_OPTIONS: `--require ${JSON.stringify(here("heap-probe.cjs"))}` };
    // Results are kept on purpose, up to this many. It is reached before the first sample.
    const { client, pids } = await startCluster(box, { ...zooKeeper.settings, "jobstore.max-capacity": 1_000 }, env);
    const bundles = [];
    for (let n = 0; n < 200; n++) {
      const ballast = `globalThis.String(${JSON.stringify(`${n} `.repeat(10_000))});`;
      writeFileSync(`${box.folder}/job.ts`, `${readFileSync(here("jobs/empty.ts"))}\n${ballast}`);
      bundles.push(await client.upload(`${box.folder}/job.ts`));
    }
    const rows = [];
    for (let done = 0; done < 20_000; ) {
      const goal = done === 0 ? 2_000 : done === 2_000 ? 10_000 : 20_000;
      await runJobs(client, bundles, () => done < goal && ++done);
      const processes = [...pids, (await client.cluster()).supervisors[0].slots[0].pid];
      const cells = await Promise.all(
        processes.map(async (pid) => `${await heapMiB(box.folder, pid)} / ${readdirSync(`/proc/${pid}/fd`).length}`),
      );
      rows.push([
        done.toLocaleString("en-US"),
        ...cells,
        await zooKeeper.metric("zk_watch_count"),
        await zooKeeper.metric("zk_znode_count"),
      ]);
    }
    await client.close();
    const header = ["Jobs", "JobManager", "Supervisor", "Worker", "Watches", "Nodes"];
    printTable("Jobs from 200 bundles on ZooKeeper: MiB in use after a collection / descriptors", [header, ...rows]);
  });
}

function runJobs(client, bundles, goOn) {
  let next = 0;
  return drive(new Array(CLIENTS).fill(client), () => client.run(bundles[next++ % bundles.length]), goOn);
}
