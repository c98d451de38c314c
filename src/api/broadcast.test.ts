import { describe, expect, test } from "vitest";
import { ManualClock } from "../base/manual-clock.ts";
import { fromArray } from "../index.ts";
import { range, TestRun } from "../runtime/test-support.ts";
import { dice, Feed, sorted, throughCrashes } from "./test-support.ts";

const TIMED = { eventTime: (e) => e.time, maxDelay: 0 };
const byKey = (stream) => stream.keyBy((e) => e.key);
const eventsOf = (roll, length = 400) => range(length).map((time) => ({ key: roll(12), time }));

/** Each record's number among its key's, counted anew after `ttl` without one. */
function counted(events, ttl) {
  const seen = new Map();
  return events.map(({ key, time }) => {
    const { last = -Infinity, n = 0 } = seen.get(key) ?? {};
    seen.set(key, { last: time, n: time - last >= ttl ? 1 : n + 1 });
    return [time, seen.get(key).n];
  });
}

describe("a broadcast", () => {
  const total = (rules) =>
    rules.broadcast(
      () => ({ n: 0 }),
      (value) => Object.assign(value, { n: value.n + 1 }),
    );

  test.each([undefined, 10])("that ends is read before any record, with a ttl of %s", async (ttl) => {
    const roll = dice(ttl ?? 0);
    const records = eventsOf(roll);
    const inputs = [
      { records, options: TIMED },
      { records: range(50), bounded: true },
    ];
    const run = await throughCrashes(roll, inputs, ([events, rules]) =>
      byKey(events).process("p", {
        ttl,
        ordered: ttl !== undefined,
        broadcast: total(rules),
        state: () => 0,
        onRecord: (_, ctx) => [[ctx.time, ++ctx.state, ctx.broadcast.n]],
      }),
    );
    expect(sorted(run.committed)).toEqual(sorted(counted(records, ttl ?? Number.MAX_VALUE).map((row) => [...row, 50])));
  });

  test("that never ends holds nothing back, and all keys see its value at any parallelism", async () => {
    const [run, feed, rules] = [new TestRun(), new Feed(), new Feed({ splits: 2 })];
    const build = (job) =>
      byKey(job.read("in", feed, TIMED)).process("p", {
        broadcast: total(job.read("rules", rules)),
        onRecord: (e, ctx) => ctx.setTimer(e.time - 1),
        onTimer: (_, ctx) => [ctx.broadcast.n],
      });
    for (const [round, parallelism] of [2, 3, 1].entries()) {
      await run.start(parallelism, build);
      feed.add(range(20).map((key) => ({ key, time: round })));
      await run.until(() => run.written.length === 20);
      expect(run.written).toEqual(range(20).map(() => round * 2));
      rules.add([0, 0]);
      await run.untilRead((round + 1) * 22);
      await run.checkpoint();
    }
  });

  test("keeps the records that wait for it from migrateItem, and their clock timers fire", async () => {
    const clock = new ManualClock();
    const [run, rules] = [new TestRun(clock), new Feed({ bounded: true })];
    const build = (version) => (job) =>
      byKey(job.read("in", fromArray([{ key: "k", n: 1 }]))).process("p", {
        version,
        migrateItem: () => "migrated",
        broadcast: total(job.read("rules", rules)),
        onRecord(e, ctx) {
          ctx.setClockTimer(1000);
          return [e];
        },
        onClockTimer: (_, ctx) => [ctx.time],
      });
    await run.start(1, build(1));
    await run.untilRead(1);
    await run.checkpoint();
    clock.skip(7);
    await run.start(2, build(2));
    rules.end();
    expect(await run.finish()).toEqual([{ key: "k", n: 1 }, 7]);
  });
});
