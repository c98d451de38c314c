// The Kubernetes backend's log: what it costs, how it is compacted, and what faults and deposed leaders can do to it.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { deferred } from "../../src/base/deferred.ts";
import { Config } from "../../src/config/config.ts";
import type { Backend, Operation } from "../../src/ha/backend.ts";
import { openKubernetes } from "../../src/ha/kubernetes/index.ts";
import { MemoryEntries } from "../../src/ha/memory-entries.ts";
import { openBackend } from "../../src/ha/services.ts";
import { MemoryStorage } from "../../src/storage/memory.ts";
import { storageFailure } from "../../src/storage/storage.ts";
import { Random } from "../chaos/random.ts";
import { until } from "../support/processes.ts";
import { ETCD_PUT_BYTES } from "./kubernetes-api.ts";
import { type Kubernetes, startKubernetes } from "./kubernetes-server.ts";
import { startMinio } from "./minio-server.ts";
import { describeWith } from "./programs.ts";

const ADDRESS = { rpc: { host: "127.0.0.1", port: 1 }, url: "http://127.0.0.1:1", pid: 1 };
const DONE = { kind: "done" };
const FENCED = { kind: "fenced" };
const create = (key: string, value = "v"): Operation => ({ kind: "create", key, value });
const lock = (key: string): Operation => ({ kind: "lock", key });
const keysIn = async (backend: Backend) => (await backend.list("jobs")).map(({ key }) => key).sort();
const sequenceOf = (location: string) => Number.parseInt(location.split("/").at(-1), 10);

/** Makes `backend` the leader. */
async function lead(backend: Backend) {
  const { epoch } = await until("it leads", () => backend.acquire("session", ADDRESS));
  const commit = (...operations: Operation[]) => backend.commit(epoch, operations);
  return {
    backend,
    epoch,
    commit,
    resign: () => backend.resign("session"),
    /** Rewrites an entry often enough for the log to be compacted. */
    async churn() {
      await commit(create("results/churn"));
      for (let version = 0; version < 33; version++)
        expect(await commit({ kind: "update", key: "results/churn", value: "v", version })).toEqual(DONE);
      await commit({ kind: "delete", key: "results/churn" });
    },
  };
}

/** Holds up the next call of a method of storage, until `resume`. */
function stall(storage: MemoryStorage, method: "read" | "write" | "list") {
  const [reached, resumed] = [deferred(), deferred()];
  vi.spyOn(storage, method).mockImplementationOnce(async (...args) => {
    reached.resolve();
    await resumed.promise;
    return MemoryStorage.prototype[method].apply(storage, args);
  });
  return { reached: reached.promise, resume: () => resumed.resolve() };
}

describeWith(["kubernetes", "openssl"], "the log behind the ConfigMap", () => {
  let server: Kubernetes;
  let clusters = 0;
  beforeAll(async () => {
    server = await startKubernetes();
  });
  afterAll(() => server?.stop());
  const settings = () => ({ "high-availability.lease-duration": "300s", "kubernetes.config.file": server.kubeconfig });

  function cluster() {
    const id = `log-${++clusters}`;
    const files = new Map<string, Uint8Array>();
    /** Each process has its own way to the shared files, which can fail alone. */
    async function open() {
      const storage = Object.assign(new MemoryStorage(), { files });
      const log = { storage, folder: "log" };
      const backend = await openKubernetes(Config.defaults.with(settings()), id, log, systemClock);
      onTestFinished(() => backend.close());
      return Object.assign(backend, { storage });
    }
    async function elect() {
      const backend = await open();
      return { ...(await lead(backend)), storage: backend.storage };
    }
    return { id, files, open, elect, data: async () => (await server.configMap(id)).data };
  }

  /** Stores `jobs` jobs, and then moves 6,000 checkpoint pointers, 25 to a commit. */
  async function bytesPerCheckpoint(jobs: number) {
    const { elect, open, files } = cluster();
    const { commit, storage } = await elect();
    const value = "x".repeat(500);
    const keys = Array.from({ length: jobs }, (_, n) => `jobs/j${n}`);
    expect(await commit(...keys.flatMap((key) => [create(key, value), lock(key)]))).toEqual(DONE);

    const write = vi.spyOn(storage, "write");
    const before = await server.etcdMetric(ETCD_PUT_BYTES);
    for (let first = 0; first < 6_000; first += 25) {
      const group = Array.from({ length: 25 }, (_, at): Operation => {
        return { kind: "update", key: keys[(first + at) % jobs], value, version: Math.floor((first + at) / jobs) };
      });
      expect(await commit(...group)).toEqual(DONE);
    }
    const etcd = (await server.etcdMetric(ETCD_PUT_BYTES)) - before;
    expect((await (await open()).list("jobs")).map(({ version }) => version)).toEqual(keys.map(() => 6_000 / jobs));
    await expect.poll(() => files.size).toBeLessThan(130);
    const stored = write.mock.calls.reduce((sum, [, bytes]) => sum + bytes.length, 0);
    return { etcd: etcd / 6_000, storage: stored / 6_000 };
  }

  test("a checkpoint costs etcd and storage no more among 1,000 jobs than among 25, and old files go", async () => {
    const few = await bytesPerCheckpoint(25);
    for (const jobs of [250, 1_000]) {
      const many = await bytesPerCheckpoint(jobs);
      // The API server's own writes count too.
      expect(many.etcd).toBeLessThan(1.5 * few.etcd);
      // Snapshots may add a third to what the changes take.
      expect(many.storage).toBeLessThan(1.34 * few.storage);
    }
  });

  test("a leader that is deposed while it writes a file publishes nothing, and its file is swept", async () => {
    const { elect, open, files } = cluster();
    const old = await elect();
    await old.commit(create("jobs/a"));
    const write = stall(old.storage, "write");
    const late = old.commit({ kind: "delete", key: "jobs/a" }, create("jobs/late"));
    await write.reached;
    expect(await old.backend.renew("session")).toBe(true);
    await old.resign();

    const next = await elect();
    await next.commit(create("jobs/b"));
    write.resume();
    expect(await late).toEqual(FENCED);
    expect([...files.keys()].map(sequenceOf)).toEqual([1, 2, 2]);
    expect(await keysIn(await open())).toEqual(["jobs/a", "jobs/b"]);
    await next.churn();
    await expect.poll(() => [...files.keys()].filter((name) => sequenceOf(name) <= 2)).toEqual([]);
  });

  test("a sweep that wakes in a later term deletes nothing that counts", async () => {
    const { elect, open, files } = cluster();
    const old = await elect();
    await old.commit(create("jobs/a"));
    const sweep = stall(old.storage, "list");
    await old.churn();
    await sweep.reached;
    await old.resign();

    const next = await elect();
    await next.commit(create("jobs/b"));
    sweep.resume();
    await expect.poll(() => files.size).toBeLessThan(10);
    expect(await keysIn(await open())).toEqual(["jobs/a", "jobs/b"]);
  });

  test("a reader whose files are swept under it follows the pointer", async () => {
    const { elect, open, files } = cluster();
    const [leader, reader] = [await elect(), await open()];
    await leader.commit(create("jobs/a"));
    const [first] = files.keys();
    const read = stall(reader.storage, "read");
    const keys = keysIn(reader);
    await read.reached;
    await leader.churn();
    await expect.poll(() => files.has(first)).toBe(false);
    read.resume();
    expect(await keys).toEqual(["jobs/a"]);
  });

  test("a deposed leader releases its locks without storage, in the midst of its successor's commit (FLINK-10011)", async () => {
    const { elect, open, data } = cluster();
    const old = await elect();
    await old.commit(create("jobs/a"), lock("jobs/a"), create("jobs/b"), lock("jobs/b"));
    await old.resign();
    const next = await elect();
    const write = stall(next.storage, "write");
    const locked = next.commit(lock("jobs/a"));
    await write.reached;

    stall(old.storage, "write");
    await old.backend.release(old.epoch, ["jobs/a", "jobs/b"]);
    write.resume();
    expect(await locked).toEqual(DONE);
    const reader = await open();
    expect([(await reader.get("jobs/a")).locks, (await reader.get("jobs/b")).locks]).toEqual([[next.epoch], []]);
    expect(JSON.parse((await data()).log).released).toEqual([]);
  });

  test("through changes of leader, releases and failing storage, the entries are those of a plain map", async () => {
    const { elect, open } = cluster();
    const random = new Random(7);
    const model = new MemoryEntries(1);
    const keys = ["jobs/a", "jobs/b", "jobs/c", "jobs/d"];
    const leaders = [await elect()];
    for (let step = 0; step < 250; step++) {
      const leader = leaders.at(-1);
      const [key, other] = [random.pick(keys), random.pick(leaders)];
      const entry = await model.get(key);
      const operations: Operation[] = entry
        ? random.pick([
            [{ kind: "update", key, value: `${step}`, version: entry.version }],
            [{ kind: "update", key, value: `${step}`, version: entry.version }, lock(key)],
            [...entry.locks.map((epoch) => ({ kind: "unlock", key, epoch })), { kind: "delete", key }],
          ])
        : [create(key), lock(key)];
      if (step % 25 === 24) {
        await leader.resign();
        leaders.push(await elect());
        model.epoch++;
      } else if (step % 7 === 0 && other !== leader) {
        expect(await other.commit(...operations)).toEqual(FENCED);
        await Promise.all([other.backend.release(other.epoch, keys), model.release(other.epoch, keys)]);
      } else if (step % 11 === 0) {
        vi.spyOn(leader.storage, "write").mockImplementationOnce(async (location, bytes) => {
          leader.storage.files.set(location, bytes);
          throw storageFailure("write", location, "the reply was lost");
        });
        await expect(leader.commit(create("jobs/never"))).rejects.toMatchObject({ retry: "always" });
      } else expect(await leader.commit(...operations)).toEqual(await model.commit(leader.epoch, operations));
      expect(await other.backend.get(key)).toEqual(await model.get(key));
    }
    const reader = await open();
    expect(await keysIn(reader)).toEqual([...model.entries.keys()].sort());
    for (const key of keys) expect(await reader.get(key)).toEqual(await model.get(key));
  });

  test("a file that is missing or damaged is named, and never passes for an empty store", async () => {
    const { id, elect, open, files } = cluster();
    const leader = await elect();
    for (const key of ["jobs/a", "jobs/b", "jobs/c"]) await leader.commit(create(key));
    const refuses = async (says: string) =>
      expect(keysIn(await open())).rejects.toMatchObject({
        code: "HA_DATA_DAMAGED",
        message: expect.stringContaining(says),
        fix: expect.stringContaining("Repairing the pointer"),
      });
    for (const [location, bytes] of [...files]) {
      files.delete(location);
      await refuses(`${location}, a file of the log of stored jobs: it is missing`);
      files.set(location, bytes.subarray(0, -1));
      await refuses("its checksum is wrong");
      files.set(location, bytes);
    }
    for (const log of [null, "{", '{"format":2,"head":"../1-1-0","released":[]}']) {
      await server.admin("PATCH", server.configMapPath(id), { data: { log } });
      await refuses('the key "log"');
    }
  });

  test("a pointer that etcd's backup has set back is repaired as the manual says", async () => {
    const { id, elect, open, files, data } = cluster();
    const leader = await elect();
    await leader.commit(create("jobs/a"));
    const backup = await data();
    await leader.churn();
    await leader.commit(create("jobs/b"));
    await expect.poll(() => files.size).toBeLessThan(10);
    await server.admin("PATCH", server.configMapPath(id), { data: backup });
    await expect(keysIn(await open())).rejects.toMatchObject({ code: "HA_DATA_DAMAGED" });

    const [last] = [...files.keys()].sort((a, b) => sequenceOf(b) - sequenceOf(a));
    await server.admin("DELETE", server.configMapPath(id));
    await server.createConfigMap(id, {
      lease: `{"format":2,"epoch":${leader.epoch}}`,
      log: `{"format":2,"head":"${last.slice("log/".length)}","released":[]}`,
    });
    expect(await (await elect()).commit(create("jobs/c"))).toEqual(DONE);
    expect(await keysIn(await open())).toEqual(["jobs/a", "jobs/b", "jobs/c"]);
  });

  test("entries of format 1 stay in the ConfigMap until their log is stored, and then move in one step", async () => {
    const { id, open, data } = cluster();
    const inline = {
      "jobs.a": '{"version":7,"locks":[3]}\nfirst\nsecond',
      "jobs.torn": "no header",
      "catalog.current": '{"version":0,"locks":[]}\nü',
    };
    await server.createConfigMap(id, { lease: '{"format":1,"epoch":3}', note: "an operator's", ...inline });
    const entries = async (backend: Backend) => [...(await backend.list("jobs")), ...(await backend.list("catalog"))];
    const expected = [
      { key: "jobs/a", value: "first\nsecond", version: 7, locks: [3] },
      { key: "jobs/torn", value: "no header", version: 0, locks: [] },
      { key: "catalog/current", value: "ü", version: 0, locks: [] },
    ];

    const first = await open();
    vi.spyOn(first.storage, "write").mockRejectedValue(storageFailure("write", "log", "the disk is full"));
    const failing = await lead(first);
    await expect(failing.commit()).rejects.toMatchObject({ code: "STORAGE_UNAVAILABLE" });
    await failing.resign();
    expect(await data()).toMatchObject({ ...inline, lease: '{"format":1,"epoch":4}' });
    expect(await entries(first)).toEqual(expected);

    // Being elected is enough, so a cluster without job recovery stops rewriting them too.
    await lead(await open());
    await expect.poll(async () => Object.keys(await data())).toEqual(["lease", "log", "note"]);
    expect(JSON.parse((await data()).lease)).toMatchObject({ format: 2, epoch: 5 });
    expect(await entries(await open())).toEqual(expected);
  });

  describeWith(["minio"], "on S3", () => {
    test("the log is compacted, and the next leader reads it", async () => {
      const minio = await startMinio();
      onTestFinished(() => minio.stop());
      const config = Config.defaults.with({
        ...settings(),
        ...minio.settings,
        "high-availability.type": "kubernetes",
        "high-availability.storageDir": `s3://${minio.bucket}/ha`,
      });
      const [one, two] = [await openBackend(config, systemClock), await openBackend(config, systemClock)];
      onTestFinished(() => void [one.close(), two.close()]);
      const leader = await lead(one);
      await leader.commit(create("jobs/a"));
      await leader.churn();
      await leader.resign();
      await expect.poll(async () => (await minio.keys("ha/default/log/")).length).toBe(4);
      expect(await (await lead(two)).commit(create("jobs/b"))).toEqual(DONE);
      expect(await keysIn(one)).toEqual(["jobs/a", "jobs/b"]);
    });
  });
});
