import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../base/deferred.ts";
import { silentLog } from "../../base/log.ts";
import { ManualClock } from "../../base/manual-clock.ts";
import { Scope } from "../../base/scope.ts";
import { MemoryStorage } from "../../storage/memory.ts";
import type { Operation } from "../backend.ts";
import { MemoryEntries } from "../memory-entries.ts";
import { durableServices } from "../persistent-services.ts";
import { hashOf } from "./blob-store.ts";
import { GroupCommit } from "./group-commit.ts";

const JOB = "a".repeat(32);
const STORED = {
  name: "job",
  startTime: 0,
  runId: JOB,
  checkpointFolder: "",
  spec: "s",
  bundle: "b",
  attempt: 0,
  restarts: 0,
  begun: false,
};
const pointer = (attempt: number, id: number) => ({ attempt, id, path: `${attempt}-${id}-metadata` });

function setUp() {
  const clock = new ManualClock();
  const process = new Scope(clock);
  onTestFinished(() => process.close());
  const backend = new MemoryEntries(0);
  const apply = backend.commit.bind(backend);
  const commit = vi.spyOn(backend, "commit");
  const storage = new MemoryStorage();
  const services = durableServices(process, backend, storage, "ha", silentLog);
  const elect = () => {
    const term = { session: { id: "", epoch: ++backend.epoch }, scope: process.child(), admits: () => true };
    return { term, ...services.open(term) };
  };
  /** The next commit reports a lost connection. It has landed, or lands when the returned function is called. */
  const loseNext = (lands: "now" | "later") => {
    let land: () => Promise<unknown>;
    commit.mockImplementationOnce(async (epoch, operations) => {
      land = () => apply(epoch, operations);
      if (lands === "now") await land();
      throw new Error("connection loss");
    });
    return () => land();
  };
  const settled = async <T>(work: Promise<T>) => {
    work.catch(() => {});
    await clock.advance(5_000);
    return work;
  };
  return { clock, backend, commit, storage, services, elect, loseNext, settled };
}

test("a write whose reply is lost takes effect once (FLINK-22494)", async () => {
  const { backend, elect, loseNext, settled } = setUp();
  const { graphs, progress } = elect();
  loseNext("now");
  await settled(graphs.put(JOB, STORED));
  loseNext("now");
  expect(await settled(progress.beginAttempt(JOB, 1, 0))).toMatchObject({ attempt: 1 });
  loseNext("now");
  expect(await settled(progress.storeCheckpoint(JOB, pointer(1, 1)))).toBe(true);
  expect(await backend.get(`jobs/${JOB}`)).toMatchObject({ version: 2, locks: [1] });
});

test("neither a replaced attempt nor a slow write from the past can move the pointer", async () => {
  const { elect, loseNext, settled } = setUp();
  const { graphs, progress } = elect();
  await graphs.put(JOB, STORED);
  await progress.beginAttempt(JOB, 1, 0);
  const landLate = loseNext("later");
  await settled(progress.storeCheckpoint(JOB, pointer(1, 1)));
  expect(await progress.beginAttempt(JOB, 2, 1)).toMatchObject({ attempt: 2, checkpoint: pointer(1, 1) });
  await progress.storeCheckpoint(JOB, pointer(2, 2));

  expect(await progress.storeCheckpoint(JOB, pointer(1, 3))).toBe(false);
  await landLate();
  expect(await elect().graphs.recover(JOB)).toMatchObject({ attempt: 2, checkpoint: pointer(2, 2) });
});

test("a deposed leader does not take its successor's attempt for its own", async () => {
  const { clock, elect, loseNext, settled } = setUp();
  const old = elect();
  await old.graphs.put(JOB, STORED);
  loseNext("later");
  const begun = old.progress.beginAttempt(JOB, 1, 0);
  await clock.advance(0);
  const next = elect();
  await next.graphs.recover(JOB);
  await next.progress.beginAttempt(JOB, 1, 0);

  await expect(settled(begun)).rejects.toMatchObject({ code: "LEADER_LOST" });
  expect(old.term.scope.closed).toBe(true);
});

test("a submission that lands very late does not bring an ended job back", async () => {
  const { elect, loseNext, settled } = setUp();
  const { graphs, results } = elect();
  const landLate = loseNext("later");
  await settled(graphs.put(JOB, STORED));
  await results.put({ status: { jobId: JOB, state: "FINISHED" }, clean: false });
  await graphs.remove(JOB);
  await landLate();
  expect(await graphs.list()).toEqual([]);
});

test("an ended term releases its locks once the backend is back, and only its own (FLINK-10011)", async () => {
  const { backend, services, elect, settled } = setUp();
  const old = elect();
  await old.graphs.put(JOB, STORED);
  const release = vi.spyOn(backend, "release").mockRejectedValue(new Error("connection loss"));
  old.term.scope.close();
  const next = elect();
  expect(await next.graphs.list()).toEqual([JOB]);
  expect((await backend.get(`jobs/${JOB}`)).locks).toEqual([1]);
  await next.graphs.recover(JOB);

  release.mockRestore();
  await settled(services.released());
  expect((await backend.get(`jobs/${JOB}`)).locks).toEqual([2]);
});

test("a newer leader removes a job that a frozen one has locked, and the frozen one removes nothing", async () => {
  const { backend, elect, settled } = setUp();
  const frozen = elect();
  const other = "b".repeat(32);
  await Promise.all([frozen.graphs.put(JOB, STORED), frozen.graphs.put(other, STORED)]);
  const next = elect();
  await next.graphs.recover(JOB);
  await settled(next.graphs.remove(JOB));
  await expect(settled(frozen.graphs.remove(other))).rejects.toMatchObject({ code: "LEADER_LOST" });
  expect([...backend.entries.keys()]).toEqual([`jobs/${other}`]);
});

test("concurrent writes share bounded transactions, in order, and a failed precondition fails only its own", async () => {
  const { backend, commit, elect } = setUp();
  const writes = new GroupCommit(backend, elect().term);
  const create = (n: number): Operation[] => [{ kind: "create", key: `jobs/${n === 7 ? 3 : n}`, value: `${n}` }];
  const outcomes = await Promise.all(Array.from({ length: 450 }, (_, n) => writes.write(create(n))));
  expect(outcomes.flatMap((outcome, n) => (outcome === "done" ? [] : [[n, outcome]]))).toEqual([[7, "conflict"]]);
  expect(commit.mock.calls.map(([, operations]) => operations.length)).toEqual([200, 200, 200, 49]);
  expect([...backend.entries.values()].map(({ value }) => +value)).toEqual(
    [...Array(450).keys()].filter((n) => n !== 7),
  );
});

test("where commits are dear, checkpoint pointers gather, and any other write goes at once and takes them along", async () => {
  const { backend, clock, commit, elect } = setUp();
  Object.assign(backend, { gatherMs: 50 });
  const { term, graphs, progress } = elect();
  const [a, b, c] = ["a", "b", "c"].map((letter) => letter.repeat(32));
  await Promise.all([a, b].map((jobId) => graphs.put(jobId, { ...STORED, attempt: 1 })));
  await progress.storeCheckpoint(a, pointer(1, 1));
  commit.mockClear();
  const sizes = () => commit.mock.calls.map(([, operations]) => operations.length);

  const gathered = [progress.storeCheckpoint(a, pointer(1, 2))];
  await clock.advance(49);
  gathered.push(progress.storeCheckpoint(b, pointer(1, 1)));
  expect(sizes()).toEqual([]);
  await clock.advance(1);
  expect([await Promise.all(gathered), sizes()]).toEqual([[true, true], [2]]);

  const taken = progress.storeCheckpoint(a, pointer(1, 3));
  await clock.advance(1);
  await graphs.put(c, STORED);
  expect([await taken, sizes()]).toEqual([true, [2, 4]]);

  const dropped = progress.storeCheckpoint(a, pointer(1, 4));
  await clock.advance(1);
  term.scope.close();
  await expect(dropped).rejects.toMatchObject({ code: "CLOSED" });
  await graphs.release();
  expect(sizes()).toEqual([2, 4]);
});

test("every pending call settles when the term ends (FLINK-11843)", async () => {
  const { clock, commit, elect } = setUp();
  const { term, graphs } = elect();
  commit.mockReturnValue(deferred<never>().promise);
  const pending = Promise.allSettled([graphs.put(JOB, STORED), graphs.remove(JOB), graphs.put("b".repeat(32), STORED)]);
  await clock.advance(0);
  term.scope.close();
  expect((await pending).map(({ status }) => status)).toEqual(["rejected", "rejected", "rejected"]);
});

test("the same content is written once, idle blobs are bounded, and a new term keeps only what is needed", async () => {
  const { storage, elect } = setUp();
  const { blobs } = elect();
  const write = vi.spyOn(storage, "write");
  const [pinned, again] = await Promise.all([blobs.put("pinned"), blobs.put("pinned")]);
  expect([again, write.mock.calls.length]).toEqual([pinned, 1]);
  for (let n = 0; n < 1_000; n++) blobs.unpin(await blobs.put(`idle ${n}`));
  expect([storage.files.size, await blobs.pin(hashOf("idle 0")), blobs.textOf(pinned)]).toEqual([
    257,
    undefined,
    "pinned",
  ]);

  const next = elect().blobs;
  const fresh = await next.put("fresh");
  await next.sweep(new Set([pinned]));
  await blobs.sweep(new Set());
  expect((await storage.list("ha/blobs")).toSorted()).toEqual([pinned, fresh].toSorted());
  storage.files.set(`ha/blobs/${pinned}`, Buffer.from("damaged"));
  await expect(next.recover(pinned)).rejects.toMatchObject({
    code: "HA_DATA_DAMAGED",
    message: expect.stringContaining(pinned),
  });
});

test("where room is short, clean results move to storage, and stay known until their whole batch has expired", async () => {
  const { backend, storage, elect, settled } = setUp();
  Object.assign(backend, { cleanResultLimit: 10 });
  const ids = Array.from({ length: 25 }, (_, n) => `${n}`.padStart(32, "0"));
  const first = elect().results;
  for (const [endTime, jobId] of ids.entries())
    await first.put({ status: { jobId, state: "FINISHED", endTime }, clean: true });
  expect([(await backend.list("results")).length, storage.files.size]).toEqual([5, 2]);

  const { results } = elect();
  expect((await results.list()).map(({ status }) => status.jobId)).toEqual(ids);
  const gone = [];
  for (const jobId of ids.slice(0, 12))
    results.remove(jobId).then(
      () => gone.push(jobId),
      () => {},
    );
  await settled(Promise.resolve());
  expect([gone.toSorted(), storage.files.size]).toEqual([ids.slice(0, 10), 1]);
  expect((await elect().results.list()).map(({ status }) => status.jobId)).toEqual(ids.slice(10));
});
