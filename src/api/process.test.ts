import { describe, expect, test } from "vitest";
import { ManualClock } from "../base/manual-clock.ts";
import { fromArray, sideOutput } from "../index.ts";
import { outputOf, range, TestRun } from "../runtime/test-support.ts";
import { dice, Feed, ON_DISK, sorted, throughCrashes } from "./test-support.ts";

const TIMED = { eventTime: (e) => e.time, maxDelay: 0 };
const byKey = (stream) => stream.keyBy((e) => e.key);
const eventsOf = (roll, length = 400) => range(length).map((time) => ({ key: roll(12), time }));
const counting = { state: () => 0, onRecord: (e, ctx) => [[e.time, ++ctx.state]] };

/** Each record's number among its key's, counted anew after `ttl` without one. */
function counted(events, ttl) {
  const seen = new Map();
  return events.map(({ key, time }) => {
    const { last = -Infinity, n = 0 } = seen.get(key) ?? {};
    seen.set(key, { last: time, n: time - last >= ttl ? 1 : n + 1 });
    return [time, seen.get(key).n];
  });
}

test.each([1, 2, 3])("maps and lists do what Map and Array do, with seed %i", async (seed) => {
  const roll = dice(seed);
  const entryKey = (n) => [n, `${n}`, [n, "x"]][n % 3];
  const records = range(4000).map((n) => ({ n, key: roll(2), op: roll(1500) === 0 ? -1 : roll(10), arg: roll(200) }));
  const apply = ({ n, op, arg }, map, list, keyOf, entries) => {
    if (op < 0) return arg % 2 ? map.clear() : list.clear();
    if (op < 3) return void map.set(keyOf(arg), { n });
    if (op < 6) return void list.push([n]);
    if (op === 6) return [map.delete(keyOf(arg)), list.shift()];
    if (arg < 5) return [sorted(entries(map)), [...list]];
    return [map.get(keyOf(arg)), map.has(keyOf(arg)), map.size, list.at(arg - 100), list.length];
  };
  const run = await throughCrashes(roll, [{ records }], ([events]) =>
    byKey(events).process("p", {
      onRecord: (e, ctx) => [[e.n, apply(e, ctx.map("a"), ctx.list("a"), entryKey, (map) => [...map])]],
    }),
  );
  const models = range(2).map(() => [
    new Map(),
    Object.assign([], {
      clear() {
        this.length = 0;
      },
    }),
  ]);
  const entries = (map) => [...map].map(([n, value]) => [entryKey(n), value]);
  expect(sorted(run.committed)).toEqual(
    sorted(records.map((e) => [e.n, apply(e, ...models[e.key], (n) => n, entries)])),
  );
});

test("ttl in event time forgets state, maps and lists, and deduplicate, reduce and side outputs hold", async () => {
  const roll = dice(4);
  const records = eventsOf(roll);
  const sizes = sideOutput("sizes");
  const run = await throughCrashes(roll, [{ records, options: TIMED }], ([events]) => {
    const processed = byKey(events).process("p", {
      ...counting,
      ttl: 10,
      ordered: true,
      onRecord(e, ctx) {
        ctx.map("m").set(e.time, 0);
        ctx.list("l").push(0);
        ctx.emit(sizes, [e.time, ctx.map("m").size]);
        ctx.emit(sizes, [e.time, ctx.list("l").length]);
        ctx.emit(sideOutput("unread"), 0);
        return counting.onRecord(e, ctx);
      },
    });
    return processed.union(
      processed.side(sizes),
      byKey(events)
        .deduplicate("ttl", { ttl: 10, ordered: true })
        .map((e) => e.time),
      byKey(events)
        .deduplicate("ever")
        .map((e) => `${e.time}`),
      byKey(events.map((e) => ({ ...e, n: 1 })))
        .reduce("r", (a, b) => Object.assign(a, { time: b.time, n: a.n + 1 }))
        .map((e) => [e.time, -e.n]),
    );
  });
  const [brief, lasting] = [counted(records, 10), counted(records, Number.MAX_VALUE)];
  const firsts = (rows) => rows.filter(([, n]) => n === 1).map(([time]) => time);
  expect(sorted(run.committed)).toEqual(
    sorted([
      ...brief,
      ...brief,
      ...brief,
      ...firsts(brief),
      ...firsts(lasting).map(String),
      ...lasting.map(([time, n]) => [time, -n]),
    ]),
  );
});

test("processWith shares a key's state and timers between its inputs", async () => {
  const roll = dice(5);
  const sides = [eventsOf(roll), eventsOf(roll)];
  const add = (side) => (_, ctx) => {
    ctx.state[side]++;
    ctx.setTimer(1000);
  };
  const run = await throughCrashes(
    roll,
    sides.map((records) => ({ records, splits: 2, options: TIMED })),
    ([left, right]) =>
      byKey(left).processWith("p", byKey(right), {
        state: () => [0, 0],
        onLeft: add(0),
        onRight: add(1),
        onTimer: (_, { key, state }) => [[key, ...state]],
      }),
  );
  expect(sorted(run.committed)).toEqual(
    sorted(range(12).map((key) => [key, ...sides.map((events) => events.filter((e) => e.key === key).length)])),
  );
});

describe.each([
  ["the heap", {}],
  ["disk", ON_DISK],
])("with state on %s", (_, backend) => {
  test("clock timers fire when due, also after a restore, or else at the end, and deleted ones never", async () => {
    const clock = new ManualClock();
    const [run, feed] = [new TestRun(clock), new Feed().add(range(20))];
    const build = (job) =>
      job
        .read("in", feed)
        .keyBy((n) => n)
        .process("p", {
          onRecord(_, ctx) {
            for (const time of [100, 150, 200, 900]) ctx.setClockTimer(time);
            ctx.deleteClockTimer(150);
          },
          onClockTimer: (time, { key, now }) => [[key, time, now]],
        });
    await run.start(2, build, backend);
    await run.untilRead(20);
    await run.checkpoint();
    await clock.advance(100);
    await run.until(() => run.written.length === 20);
    await run.checkpoint();
    clock.skip(400);
    await run.start(3, build, backend);
    await clock.advance(0);
    await run.until(() => run.written.length === 20);
    feed.end();
    expect(sorted(await run.finish())).toEqual(
      sorted(
        range(20).flatMap((key) => [
          [key, 100, 100],
          [key, 200, 500],
          [key, 900, 500],
        ]),
      ),
    );
  });

  test("ttl on the clock forgets absent keys, and frees their state", async () => {
    const clock = new ManualClock();
    const [run, feed] = [new TestRun(clock), new Feed()];
    await run.start(
      1,
      (job) =>
        job
          .read("in", feed)
          .keyBy((n) => n)
          .deduplicate("d", { ttl: 100 }),
      backend,
    );
    const outputAfter = async (ms, records) => {
      await clock.advance(ms);
      feed.add(records);
      await run.untilRead(run.records.read + records.length);
      await run.checkpoint();
      return run.committed.splice(0);
    };
    expect(await outputAfter(0, range(9))).toEqual(range(9));
    expect(await outputAfter(99, [0])).toEqual([]);
    expect(await outputAfter(1, [0, 1])).toEqual([1]);
    await outputAfter(100, []);
    expect([...run.storage.files.keys()].filter((name) => name.endsWith(".state"))).toEqual([]);
  });

  test("one change to a big map and a big list makes a small checkpoint", async () => {
    const [run, feed] = [new TestRun(), new Feed().add([20_000])];
    const onRecord = (count, ctx) => {
      for (const n of range(count)) {
        ctx.map("m").set(n, `value ${n}`);
        ctx.list("l").push(`item ${n}`);
      }
    };
    await run.start(
      1,
      (job) =>
        job
          .read("in", feed)
          .keyBy(() => "k")
          .process("p", { onRecord }),
      backend,
    );
    await run.untilRead(1);
    const whole = await run.checkpointBytes();
    const sizes = [];
    for (const read of range(10)) {
      feed.add([1]);
      await run.untilRead(read + 2);
      sizes.push(await run.checkpointBytes());
    }
    // The key's group is written whole in its turn, once in 40 checkpoints.
    expect(sizes.filter((bytes) => bytes === 0 || bytes > whole / 50).length).toBeLessThan(2);
  });

  test("state, maps and lists of an earlier version are migrated once", async () => {
    const [run, feed] = [new TestRun(), new Feed().add(range(10))];
    const job = (handlers) => (job) =>
      job
        .read("in", feed)
        .keyBy((n) => n)
        .process("p", handlers);
    const first = job({
      onRecord(n, ctx) {
        ctx.state = n;
        ctx.map("m").set("k", n);
        ctx.list("l").push(n);
      },
    });
    const second = {
      version: 2,
      migrate: (old, version) => ({ old, version }),
      migrateItem: (item, name, version) => `${name}${item}v${version}`,
      onRecord: (_, ctx) => [[ctx.state, ctx.map("m").get("k"), ...ctx.list("l")]],
    };
    await run.start(2, first, backend);
    await run.untilRead(10);
    await run.checkpoint();
    const refusal = { code: "STATE_INCOMPATIBLE" };
    await expect(run.start(2, job({ version: 2, onRecord() {} }), backend)).rejects.toMatchObject(refusal);
    await run.start(2, job(second), backend);
    await run.checkpoint();
    await expect(run.start(2, first, backend)).rejects.toMatchObject(refusal);
    await run.start(3, job(second), backend);
    feed.add(range(10)).end();
    expect(sorted(await run.finish())).toEqual(
      sorted(range(10).map((n) => [{ old: n, version: 1 }, `m${n}v1`, `l${n}v1`])),
    );
  });
});

test("a clock timer that the last event timers set still fires", async () => {
  const output = await outputOf(1, (job) =>
    byKey(job.read("in", fromArray([{ key: 1, time: 0 }]), TIMED)).process("p", {
      onRecord: (_, ctx) => ctx.setTimer(5),
      onTimer: (_, ctx) => ctx.setClockTimer(ctx.now + 1e6),
      onClockTimer(time, ctx) {
        ctx.setClockTimer(time + 1);
        return ["rang"];
      },
    }),
  );
  expect(output).toEqual(["rang"]);
});

test("state that does not fit is dropped only if it is named", async () => {
  const [run, feed] = [new TestRun(), new Feed().add([{ key: 1, time: 0 }])];
  const named = (id) => (job) => byKey(job.read("in", feed)).process(id, counting);
  await run.start(1, named("old"));
  await run.untilRead(1);
  await run.checkpoint();
  await expect(run.start(1, named("new"), { dropState: ["other"] })).rejects.toMatchObject({ code: "STATE_UNCLAIMED" });
  await run.start(2, named("new"), { dropState: ["old"] });
  feed.add([{ key: 1, time: 1 }]).end();
  expect(await run.finish()).toEqual([
    [0, 1],
    [1, 1],
  ]);
});

test("a step that gives up its order handles what it had held back ahead of newer records", async () => {
  const [run, feed] = [new TestRun(), new Feed().add([5])];
  const job = (ordered) => (job) =>
    job
      .read("in", feed, { eventTime: (time) => time, maxDelay: 100 })
      .keyBy(() => "k")
      .process("p", { ordered, onRecord: (time) => [time] });
  await run.start(1, job(true));
  await run.untilRead(1);
  await run.checkpoint();
  await run.start(1, job(false));
  feed.add([6, 200]).end();
  expect(await run.finish()).toEqual([5, 6, 200]);
});
