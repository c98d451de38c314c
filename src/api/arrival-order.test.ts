// The rule: for records that are not late, final windows, joins and ordered steps give the same result for any
// interleaving, parallelism and backend. A plain computation over all of the records is the oracle.
import { expect, test } from "vitest";
import { count, max, session, sliding, sum, top, tumbling } from "../index.ts";
import { range } from "../runtime/test-support.ts";
import { dice, sorted, throughCrashes } from "./test-support.ts";

const DISORDER = 40;
const TTL = 12;
const KEYS = [0, 1, "0", null, ["a", 1], ["a", null]];

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const joins = (a, b) => same(a.key, b.key) && ![a.key].flat().includes(null);
const inOrder = (events) => events.toSorted((a, b) => a.time - b.time || a.n - b.n);
const perKey = (events, compute) =>
  KEYS.flatMap((key) => compute(inOrder(events.filter((e) => same(e.key, key))), key));

/** Times repeat, and the arrival of a record may lag by up to DISORDER. */
function eventsOf(roll, length, from = 0) {
  const events = range(length).map((n) => ({ n: from + n, key: KEYS[roll(KEYS.length)], time: roll(300) }));
  return events
    .map((event) => [event.time + roll(DISORDER), event])
    .sort(([a], [b]) => a - b)
    .map(([, event]) => event);
}

const AGGREGATES = { n: count(), sum: sum((e) => e.n / 10), max: max((e) => e.n), top: top(2, (e) => e.n % 3) };
const summary = (key, start, end, events) => ({
  key,
  start,
  end,
  n: events.length,
  tenths: events.reduce((total, e) => total + e.n, 0),
  max: Math.max(...events.map((e) => e.n)),
});
const shown = ({ key, start, end, n, sum, max }) => ({ key, start, end, n, tenths: Math.round(sum * 10), max });

function spans(events, size, step) {
  const starts = range(400).flatMap((n) => ((n - 50) % step === 0 ? [n - 50] : []));
  return starts
    .map((start) => [start, start + size, events.filter(({ time }) => time >= start && time < start + size)])
    .filter(([, , inside]) => inside.length > 0);
}

function runs(events, breaks) {
  const all = [];
  for (const [at, event] of events.entries()) {
    if (at === 0 || breaks(event.time - events[at - 1].time)) all.push([]);
    all.at(-1).push(event);
  }
  return all;
}

function outerJoin(lefts, rights, match) {
  return [
    ...lefts.flatMap((left) => {
      const found = rights.filter((right) => joins(left, right) && match(left, right));
      return (found.length > 0 ? found : [null]).map((right) => [left.n, right?.n ?? null]);
    }),
    ...rights.filter((r) => !lefts.some((l) => joins(l, r) && match(l, r))).map((right) => [null, right.n]),
  ];
}
const pair = ({ left, right }) => [left?.n ?? null, right?.n ?? null];

const trail = {
  ordered: true,
  ttl: TTL,
  state: () => [],
  onTimer: (time, ctx) => [["timer", ctx.key, time, ctx.state]],
};
const extend = (e, ctx) => {
  ctx.state.push(e.n);
  ctx.setTimer(ctx.time + 3);
  return [[e.n, ctx.state.length, ctx.time - ctx.watermark]];
};
const trails = (events, key) =>
  runs(events, (gap) => gap >= TTL).flatMap((run) => [
    ...run.map((e, at) => [e.n, at + 1, 1]),
    ...[...new Set(run.map((e) => e.time + 3))].map((time) => {
      return ["timer", key, time, run.filter((e) => e.time <= time).map((e) => e.n)];
    }),
  ]);

/** Each step on the keyed streams, and the same on the arrays of their records. */
const STEPS = {
  tumbling: [
    (a) => a.window("w", tumbling(25)).aggregate(AGGREGATES).map(shown),
    (a) => perKey(a, (events, key) => spans(events, 25, 25).map((span) => summary(key, ...span))),
  ],
  sliding: [
    (a) => a.window("w", sliding(30, 10)).aggregate(AGGREGATES).map(shown),
    (a) => perKey(a, (events, key) => spans(events, 30, 10).map((span) => summary(key, ...span))),
  ],
  session: [
    (a) => a.window("w", session(9)).aggregate(AGGREGATES).map(shown),
    (a) =>
      perKey(a, (events, key) =>
        runs(events, (gap) => gap > 9).map((run) => summary(key, run[0].time, run.at(-1).time + 9, run)),
      ),
  ],
  intervalJoin: [
    (a, b) => a.intervalJoin("j", b, { before: 3, after: 8, type: "full" }).map(pair),
    (a, b) => outerJoin(a, b, (left, right) => right.time >= left.time - 3 && right.time <= left.time + 8),
  ],
  windowJoin: [
    (a, b) => a.windowJoin("j", b, tumbling(10), { type: "full" }).map(pair),
    (a, b) => outerJoin(a, b, (left, right) => Math.floor(left.time / 10) === Math.floor(right.time / 10)),
  ],
  tableJoin: [
    (a, b) => a.tableJoin("j", b, { type: "left" }).map(({ left, right }) => [left.n, right?.time ?? null]),
    (a, b) =>
      a.map((left) => [left.n, inOrder(b).findLast((r) => joins(left, r) && r.time <= left.time)?.time ?? null]),
  ],
  "ordered process": [(a) => a.process("p", { ...trail, onRecord: extend }), (a) => perKey(a, trails)],
  "ordered processWith": [
    (a, b) => a.processWith("p", b, { ...trail, onLeft: extend, onRight: extend }),
    (a, b) => perKey([...a, ...b], trails),
  ],
  "ordered deduplicate": [
    (a) => a.deduplicate("d", { ttl: TTL, ordered: (first, second) => second.n - first.n }).map((e) => e.n),
    (a) =>
      perKey(a, (events) =>
        runs(events, (gap) => gap >= TTL).map((run) => run.findLast((e) => e.time === run[0].time).n),
      ),
  ],
  // Without order, a ttl may keep state for longer, but each record is still there when its own timer fires.
  "process with a ttl": [
    (a) =>
      a.process("p", {
        ttl: TTL,
        onRecord(e, ctx) {
          ctx.list("seen").push(e);
          ctx.setTimer(ctx.time + TTL - 1);
        },
        onTimer: (time, ctx) => [...ctx.list("seen")].filter((e) => e.time === time - TTL + 1).map((e) => e.n),
      }),
    (a) => a.map((e) => e.n),
  ],
};

test.each(Object.keys(STEPS).flatMap((name) => [1, 2, 3].map((seed) => [name, seed])))(
  "%s gives what a batch does, with seed %i",
  async (name, seed) => {
    const [step, batch] = STEPS[name];
    const roll = dice(seed * 100 + name.length);
    const records = [eventsOf(roll, 200), eventsOf(roll, 120, 1000)];
    const inputs = records.map((events) => ({
      records: events,
      splits: 1 + roll(4),
      options: { eventTime: (e) => e.time, maxDelay: DISORDER },
    }));
    const run = await throughCrashes(roll, inputs, (streams) => {
      const [a, b] = streams.map((stream) => stream.keyBy((e) => e.key));
      return step(a, b).union(streams[1].filter(() => false));
    });
    expect(run.records.late).toBe(0);
    expect(sorted(run.committed)).toEqual(sorted(batch(...records)));
  },
);
