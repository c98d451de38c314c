import { expect, onTestFinished, test } from "vitest";
import { ManualClock } from "../../base/manual-clock.ts";
import { count, max, session, sliding, tumbling } from "../../index.ts";
import { ByteReader } from "../../runtime/codec/bytes.ts";
import { range, TestRun } from "../../runtime/test-support.ts";

/** Batches of one size, on a clock that stands still, so that the counts do not depend on the machine's load. */
const inBatches = (records: number[], size: number) => ({
  bounded: true,
  splits: () => [{ id: "only" }],
  *read() {
    for (let at = 0; at < records.length; at += size)
      yield { records: records.slice(at, at + size), position: at + size };
  },
});

async function mergesOf(slices: number, stragglers: boolean): Promise<number> {
  let merges = 0;
  const counted = {
    ...count(),
    merge(a, b) {
      merges++;
      return a + b;
    },
  };
  // A straggler has missed some of its windows, and still counts for the others.
  const times = range(slices * 2).flatMap((time) => (stragglers && time % 100 === 99 ? [time, time - 50] : [time]));
  const run = new TestRun(new ManualClock());
  await run.start(1, (job) =>
    job
      .read("in", inBatches(times, 100), { eventTime: (time) => time, maxDelay: 0 })
      .keyBy(() => 0)
      .window("w", sliding(slices, 1))
      .aggregate({ n: counted, last: max((time) => time) }),
  );
  const results = await run.finish();
  expect(results.length).toBe(slices * 3 - 1);
  if (!stragglers)
    expect(
      results.filter(
        ({ start, end, n, last }) => last !== Math.min(end, slices * 2) - 1 || n !== last + 1 - Math.max(0, start),
      ),
    ).toEqual([]);
  return merges;
}

test.each([false, true])(
  "a sliding window ten times as long takes ten times the merges (stragglers: %s)",
  async (stragglers) => {
    expect(await mergesOf(3000, stragglers)).toBeLessThan((await mergesOf(300, stragglers)) * 12);
  },
);

const KEYS = 20;

/** Each key gets `size` records, in turns with the others, and gives `size` results once the input has ended. */
async function bytesDecoded(size: number, step): Promise<number> {
  const { skip } = ByteReader.prototype;
  let bytes = 0;
  ByteReader.prototype.skip = function (length) {
    bytes += length;
    return skip.call(this, length);
  };
  onTestFinished(() => {
    ByteReader.prototype.skip = skip;
  });
  const run = new TestRun(new ManualClock());
  const build = (job) =>
    step(
      job
        .read("in", inBatches(range(KEYS * size), KEYS * 20), { eventTime: (n) => Math.floor(n / KEYS) * 10 })
        .keyBy((n) => n % KEYS),
    );
  await run.start(1, build, { disk: { cacheKeys: KEYS / 2 } });
  expect((await run.finish()).length).toBe(KEYS * size);
  ByteReader.prototype.skip = skip;
  return bytes;
}

test.each([
  ["tumbling windows", (keyed) => keyed.window("w", tumbling(10)).aggregate({ n: count() })],
  ["sessions", (keyed) => keyed.window("w", session(5)).aggregate({ n: count() })],
  ["rows of a table", (keyed) => keyed.tableJoin("j", keyed)],
  [
    "sliding windows",
    (keyed) =>
      keyed
        .window("w", sliding(300, 10))
        .aggregate({ n: count() })
        .filter(({ start }) => start >= 0),
  ],
  [
    "timers",
    (keyed) => keyed.process("p", { onRecord: (_, ctx) => ctx.setTimer(ctx.time), onTimer: (time) => [time] }),
  ],
])("on disk, ten times as many %s for each key take under twenty times the decoding", async (_, step) => {
  const [few, many] = [await bytesDecoded(100, step), await bytesDecoded(1000, step)];
  // The larger tree has one more level. Loading all of a key each time would take over 60 times as much.
  expect(many).toBeLessThan(few * 20);
});
