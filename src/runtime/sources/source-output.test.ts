import { expect, test } from "vitest";
import { Feed, sorted } from "../../api/test-support.ts";
import { count, fromArray, tumbling } from "../../index.ts";
import { outputOf, range, TestRun } from "../test-support.ts";

const T0 = Date.parse("2024-01-01T00:00:00Z");
const FAR = Date.parse("9999-12-31");

const perSecond = (stream) =>
  stream
    .keyBy(() => "k")
    .window("w", tumbling("1s"))
    .aggregate({ n: count() })
    .map(({ start, n }) => [start - T0, n]);

test.each([
  ["in the year 9999", FAR, 5],
  ["in microseconds", T0 * 1000, 5],
  ["in the year 9999, ahead of all others", FAR, 0],
])("a record dated %s is kept, counted and logged, and makes no other late", async (_, odd, at) => {
  const times = range(30).map((n) => T0 + n * 100);
  const [run, feed] = [new TestRun(), new Feed().add(times.toSpliced(at, 0, odd))];
  await run.start(2, (job) => perSecond(job.read("in", feed, { eventTime: (t) => t, maxDelay: 0 })));
  await run.until(() => run.written.length === 2);
  feed.end();
  const expected = [0, 1000, 2000].map((start) => [start, 10]);
  expect(sorted(await run.finish())).toEqual(sorted([...expected, [odd - T0, 1]]));
  expect(run.records).toMatchObject({ late: 0, future: 1 });
  expect(run.logged).toEqual([expect.stringMatching(/^warn read "in": .* moves no watermark/)]);
});

test("times that run ahead of the clock step by step move the watermark", async () => {
  const times = range(100).map((n) => Date.now() + n * 20 * 3_600_000);
  const [run, feed] = [new TestRun(), new Feed().add(times)];
  await run.start(1, (job) => perSecond(job.read("in", feed, { eventTime: (t) => t, maxDelay: 0 })));
  await run.until(() => run.written.length === 99);
  expect(run.records.future).toBeUndefined();
});

test.each([1, 2])("a spoiled watermark is reported on a restore at parallelism %i, and can be reset", async (width) => {
  const [run, feed] = [new TestRun(), new Feed().add([T0, FAR])];
  const job = (maxFuture) => (job) => perSecond(job.read("in", feed, { eventTime: (t) => t, maxDelay: 0, maxFuture }));
  await run.start(1, job(2 * FAR));
  await run.until(() => run.written.length === 1);
  await run.checkpoint();
  await run.start(width, job(undefined));
  expect(run.logged[0]).toMatch(/year 9999.*reset-watermarks/);
  await run.start(width, job(undefined), { resetWatermarks: true });
  feed.add([T0 + 1000, T0 + 1001, T0 + 2001]);
  await run.until(() => run.written.length === 1);
  expect([run.written, run.records.late]).toEqual([[[1000, 2]], 0]);
});

test.each([
  ["seconds", (n) => T0 / 1000 + n, /early in 1970.*timeUnit: "s"/s],
  ["seconds behind a placeholder", (n) => (n === 2 ? 0 : T0 / 1000 + n), /early in 1970.*timeUnit: "s"/s],
  ["microseconds", (n) => (T0 + n) * 1000, /after the year 2286.*timeUnit: "us"/s],
  ["nanoseconds", (n) => BigInt(T0 + n) * 1_000_000n, /timeUnit: "ns"/],
  ["digits of a date", (n) => 20240103231500 + n, /return text such as.*timeUnit/s],
])("a fresh start on times in %s is refused", async (_, timeOf, expected) => {
  for (const length of [1, 3, 50]) {
    const times = range(length).map(timeOf);
    const error = await outputOf(1, (job) => job.read("in", fromArray(times), { eventTime: (t) => t })).catch((e) => e);
    expect(`${error.message} ${error.fix}`).toMatch(expected);
  }
});

test.each([
  ["s", [T0 / 1000 + 0.123, `${T0 / 1000}.123`]],
  ["ms", [T0 + 123, ` ${T0 + 123}`, new Date(T0 + 123)]],
  ["us", [(T0 + 123) * 1000 + 999, BigInt(T0 + 123) * 1000n, "2024-01-01 00:00:00.123"]],
  ["ns", [BigInt(T0 + 123) * 1_000_000n + 999_999n, `${T0 + 123}999999`]],
])("timeUnit %s applies to numbers, bigints and digits", async (timeUnit, values) => {
  const times = await outputOf(1, (job) =>
    job
      .read("in", fromArray(values), { eventTime: (t) => t, timeUnit })
      .keyBy(() => 0)
      .process("p", { onRecord: (_, context) => [context.time] }),
  );
  expect(times).toEqual(values.map(() => T0 + 123));
});

test("a source that skips bad records does not skip them all for want of a timeUnit", async () => {
  const source = { ...fromArray(range(20).map((n) => `${T0 + n}000000`)), skipsBadRecords: true };
  const error = await outputOf(1, (job) => job.read("in", source, { eventTime: (t) => t })).catch((e) => e);
  expect(error.fix).toContain("timeUnit");
});

test("a record without a time is a bad record of a source that skips those", async () => {
  const records = [{ at: { t: 1 } }, { at: {} }, {}, { at: { t: "soon" } }, { at: { t: 2 } }];
  const source = {
    bounded: true,
    skipsBadRecords: true,
    splits: () => [{ id: "only" }],
    *read() {
      yield { records: structuredClone(records), position: 1, locate: (index) => `line ${index + 1}` };
    },
  };
  const read = (job) => job.read("in", source, { eventTime: ({ at }) => at.t });
  const run = new TestRun();
  await run.start(1, read);
  expect(await run.finish()).toEqual([records[0], records[4]]);
  expect(run.records).toMatchObject({ read: 2, skipped: 3 });
  expect(await outputOf(1, (job) => read(job).deadLetters())).toEqual(
    [1, 2, 3].map((at) => ({
      reason: expect.stringContaining(`line ${at + 1} has no event time`),
      record: records[at],
    })),
  );
});

test.each([1, 2])("at parallelism %i, an unopened split holds the watermark at its first record", async (width) => {
  const source = {
    bounded: true,
    splits: () => range(12).map((n) => ({ id: String(n) })),
    async *read({ id }) {
      if (id === "9") return;
      yield { records: [T0 + id * 1000], position: 1 };
      if (id === "4" || id === "5") await new Promise(() => {});
      yield { records: [T0 + id * 1000 + 500], position: 2 };
    },
  };
  const run = new TestRun();
  await run.start(width, (job) => perSecond(job.read("in", source, { eventTime: (t) => t, maxDelay: 0 })));
  await run.until(() => run.written.length === 4);
  expect(run.written).toEqual(range(4).map((n) => [n * 1000, 2]));
});
