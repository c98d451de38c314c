import { expect, test } from "vitest";
import { Feed, sorted } from "../../api/test-support.ts";
import { ManualClock } from "../../base/manual-clock.ts";
import { count, tumbling } from "../../index.ts";
import { outputOf, range, TestRun } from "../test-support.ts";

/** Counts in windows of 10 what three splits give, which fall idle after 100 ms. */
async function idling(parallelism) {
  const clock = new ManualClock();
  const [run, feed] = [new TestRun(clock), new Feed({ splits: 3 })];
  await run.start(parallelism, (job) =>
    job
      .read("in", feed, { eventTime: (n) => n, maxDelay: 5, idleAfter: 100 })
      .keyBy(() => "k")
      .window("w", tumbling(10))
      .aggregate({ n: count() })
      .map(({ start, n }) => `${start}: ${n}`),
  );
  /** Gives what has been emitted `ms` after these records. */
  const step = async (split, records, ms = 0) => {
    feed.add(records, split);
    await run.untilRead(run.records.read + records.length);
    await clock.advance(ms);
    await run.checkpoint();
    return run.committed.splice(0);
  };
  return { run, feed, step };
}

test.each([
  [1, 15, 45],
  [1, 45, 15],
  [3, 15, 45],
  [3, 45, 15],
])(
  "at parallelism %i, idle splits at %i and %i give the higher watermark (FLINK-38454)",
  async (width, first, last) => {
    const { step } = await idling(width);
    const early = [...(await step(0, [1, first], 50)), ...(await step(1, [21, last], 25))];
    expect(early).toEqual([]);
    expect(await step(0, [], 200)).toEqual(["0: 1", "10: 1", "20: 1"]);
  },
);

test.each([1, 3])("at parallelism %i, a split that speaks again holds the watermark again", async (parallelism) => {
  const { run, feed, step } = await idling(parallelism);
  expect(await step(0, [1, 15], 200)).toEqual(["0: 1"]);
  feed.add([14], 0);
  await run.untilRead(3);
  expect(await step(1, [50])).toEqual([]);
  expect(await step(0, [13, 25])).toEqual(["10: 3"]);
  expect(run.records.late).toBe(0);
});

test.each([1, 2])("at parallelism %i, maxDrift pauses a split that runs ahead", async (parallelism) => {
  const [run, slow] = [new TestRun(), new Feed().add([0])];
  const fast = {
    bounded: true,
    splits: () => [{ id: "empty" }, { id: "full" }],
    *read({ id }, position = 0) {
      for (let n = position; id === "full" && n < 500; n++) yield { records: [n], position: n + 1 };
    },
  };
  const options = { eventTime: (n) => n, maxDelay: 0, maxDrift: 50 };
  const build = (job) => job.read("slow", slow, options).union(job.read("fast", fast, options));
  const settlesAt = async (read) => {
    await run.untilRead(read);
    await run.checkpoint();
    await run.checkpoint();
    expect(run.records.read).toBe(read);
  };
  await run.start(parallelism, build);
  await settlesAt(1 + 52);
  await run.start(3 - parallelism, build);
  slow.add([100]);
  await settlesAt(2 + 152);
  slow.end();
  expect(await run.finish()).toHaveLength(502);
});

test("each discovered split is read once, across restores at other parallelisms", async () => {
  const clock = new ManualClock();
  const [run, ids] = [new TestRun(clock), ["first"]];
  const source = {
    bounded: false,
    splitsEnd: true,
    discoverEveryMs: 10,
    splits: () => ids.map((id) => ({ id })),
    discover: (wanted) => ids.filter(wanted).map((id) => ({ id })),
    *read({ id }, position = 0) {
      for (let n = position; n < 3; n++) yield { records: [`${id} ${n}`], position: n + 1 };
    },
  };
  const discover = async (round) => {
    ids.push(...range(7).map((n) => `${round}-${n}`));
    await clock.advance(30);
    await run.untilRead(ids.length * 3);
  };
  for (const [round, parallelism] of [2, 3, 3, 1].entries()) {
    await run.start(parallelism, (job) => job.read("in", source));
    await discover(`kept${round}`);
    await run.checkpoint();
    expect(sorted(run.committed)).toEqual(sorted(ids.flatMap((id) => range(3).map((n) => `${id} ${n}`))));
    await discover(`lost${round}`);
  }
});

test("what a source skips goes to its dead letters, or else to the log", async () => {
  const source = {
    bounded: true,
    splits: () => [{ id: "only" }],
    *read(_split, _position, context) {
      context.skipped("first", "text");
      yield { records: [1], position: 1 };
      context.skipped("last");
    },
  };
  const letters = await outputOf(2, (job) => job.read("in", source, { eventTime: (n) => n }).deadLetters());
  expect(letters).toEqual([{ reason: "first", record: "text" }, { reason: "last" }]);
  const run = new TestRun();
  await run.start(1, (job) => job.read("in", source));
  expect(await run.finish()).toEqual([1]);
  expect(run.records.skipped).toBe(2);
  expect(run.logged).toEqual(["first", "last"].map((reason) => `warn read "in" skipped a record. ${reason}`));
});
