// node scripts/run-typescript.js bench/kubernetes.ts [--jobs 10,100,1000] [--seconds 30] [--interval-ms 5000]
// What checkpoints cost etcd and storage. The real election and stores run against a real API server and etcd, both
// with their defaults: a quota of 2 GiB, and a compaction every 5 minutes. No tasks run, as they never call the stores.
import { randomBytes } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { systemClock } from "../src/base/clock.ts";
import { deferred } from "../src/base/deferred.ts";
import { stderrLog } from "../src/base/log.ts";
import { systemRandom } from "../src/base/random.ts";
import { Scope } from "../src/base/scope.ts";
import { Config } from "../src/config/config.ts";
import { openKubernetes } from "../src/ha/kubernetes/index.ts";
import type { Term } from "../src/ha/leader-services.ts";
import { leaderServices, persistentServices } from "../src/ha/services.ts";
import { directoryStorage } from "../src/storage/directory.ts";
import type { Storage } from "../src/storage/storage.ts";
import { ETCD_PUT_BYTES } from "../test/services/kubernetes-api.ts";
import { type Kubernetes, startKubernetes } from "../test/services/kubernetes-server.ts";

const ETCD_FILE_BYTES = "etcd_mvcc_db_total_size_in_bytes";
const ETCD_REVISION = "etcd_debugging_mvcc_current_revision";
const ADDRESS = { rpc: { host: "127.0.0.1", port: 1 }, url: "http://127.0.0.1:1", pid: process.pid };

const { values } = parseArgs({
  options: {
    jobs: { type: "string", default: "10,100,1000" },
    seconds: { type: "string", default: "30" },
    "interval-ms": { type: "string", default: "5000" },
  },
});
const [seconds, intervalMs, ...sizes] = [values.seconds, values["interval-ms"], ...values.jobs.split(",")].map(Number);
if (![seconds, intervalMs, ...sizes].every((value) => Number.isInteger(value) && value > 0)) {
  console.error("--jobs, --seconds and --interval-ms take whole numbers above 0, such as --jobs 10,1000.");
  process.exit(2);
}

const hex = (bytes: number): string => randomBytes(bytes).toString("hex");
const mebibytes = (bytes: number): number => Number((bytes / 2 ** 20).toFixed(1));

/** A JobManager's election and stores, once it leads. */
async function lead(config: Config, storage: Storage, folder: string) {
  const scope = new Scope(systemClock);
  const backend = await openKubernetes(config, "default", { storage, folder: `${folder}/default/log` }, systemClock);
  const environment = { config, backend, random: systemRandom, log: stderrLog("warn") };
  const persistence = persistentServices(scope, environment, storage);
  const [candidacy, elected] = [scope.child(), deferred<Term>()];
  const withdrawn = leaderServices(environment).compete(candidacy, ADDRESS, elected.resolve);
  async function withdraw(): Promise<void> {
    candidacy.close();
    await Promise.all([withdrawn, persistence.released()]);
    scope.close();
    await backend.close();
  }
  return { ...persistence.open(await elected.promise), withdraw };
}

async function measure(server: Kubernetes, folder: string, jobs: number): Promise<object> {
  let storageBytes = 0;
  const storage: Storage = {
    ...directoryStorage,
    write(location, bytes) {
      storageBytes += bytes.length;
      return directoryStorage.write(location, bytes);
    },
  };
  const config = Config.defaults.with({
    "high-availability.type": "kubernetes",
    "high-availability.storageDir": folder,
    "kubernetes.config.file": server.kubeconfig,
  });
  const leader = await lead(config, storage, folder);
  const checkpointFolder = (jobId: string): string => `${folder}/default/checkpoints/${jobId}`;
  const jobIds = Array.from({ length: jobs }, () => hex(16));
  await Promise.all(
    jobIds.map(async (jobId) => {
      const blobs = { spec: `${hex(32)}-1-1`, bundle: `${hex(32)}-1-2` };
      const job = { name: "job", startTime: Date.now(), runId: jobId, checkpointFolder: checkpointFolder(jobId) };
      await leader.graphs.put(jobId, { ...job, ...blobs, attempt: 1, restarts: 0, begun: true });
    }),
  );

  const etcd = () => Promise.all([ETCD_PUT_BYTES, ETCD_REVISION, ETCD_FILE_BYTES].map(server.etcdMetric));
  const before = await etcd();
  storageBytes = 0;
  const latenciesMs: number[] = [];
  const startMs = performance.now();
  const report = setInterval(async () => {
    const minutes = Math.round((performance.now() - startMs) / 60_000);
    console.error(
      `${jobs} jobs, ${minutes} min: etcd's file has ${mebibytes(await server.etcdMetric(ETCD_FILE_BYTES))} MiB`,
    );
  }, 300_000);
  // The jobs' checkpoints are spread evenly, which leaves them the least to share.
  const lastIds = await Promise.all(
    jobIds.map(async (jobId, index) => {
      for (let id = 0; ; ) {
        const dueMs = (id + index / jobs) * intervalMs;
        if (Math.max(dueMs, performance.now() - startMs) >= seconds * 1_000) return id;
        await sleep(Math.max(0, startMs + dueMs - performance.now()));
        const sentMs = performance.now();
        const pointer = { id: ++id, attempt: 1, path: `${checkpointFolder(jobId)}/1-${id}-metadata` };
        if (!(await leader.progress.storeCheckpoint(jobId, pointer))) throw new Error(`Job ${jobId} was refused.`);
        latenciesMs.push(performance.now() - sentMs);
      }
    }),
  ).finally(() => clearInterval(report));
  const after = await etcd();
  const [etcdBytes, revisions, growth] = after.map((value, at) => value - before[at]);
  const checkpoints = latenciesMs.length;
  const row = {
    jobs,
    checkpoints,
    "bytes each to etcd": Math.round(etcdBytes / checkpoints),
    "to storage": Math.round(storageBytes / checkpoints),
    "revisions/s": Number((revisions / seconds).toFixed(1)),
    "etcd grew, MiB": mebibytes(growth),
    "p99, ms": Math.round(latenciesMs.sort((a, b) => a - b)[Math.ceil(0.99 * checkpoints) - 1]),
    "files left": readdirSync(folder, { recursive: true, withFileTypes: true }).filter((each) => each.isFile()).length,
  };
  await leader.withdraw();

  const handoverMs = performance.now();
  const next = await lead(config, storage, folder);
  const recovered = await Promise.all(jobIds.map((jobId) => next.graphs.recover(jobId)));
  const recoveryMs = Math.round(performance.now() - handoverMs);
  await next.withdraw();
  if (recovered.some(({ checkpoint }, at) => (checkpoint?.id ?? 0) !== lastIds[at]))
    throw new Error("The next leader did not find the last checkpoint of every job.");
  return { ...row, "recovery, ms": recoveryMs };
}

const rows: object[] = [];
for (const jobs of sizes) {
  const server = await startKubernetes();
  const folder = mkdtempSync(`${tmpdir()}/millrace-bench-`);
  try {
    rows.push(await measure(server, folder, jobs));
  } finally {
    await server.stop();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
console.log(`A checkpoint of each job every ${intervalMs} ms, for ${seconds} s`);
console.table(rows);
