import { setImmediate } from "node:timers/promises";
import {
  count,
  defineJob,
  fileSource,
  generate,
  max,
  type Sink,
  type Source,
  type Stream,
  session,
  sliding,
  tumbling,
} from "millrace";
import { meter, mix } from "./bids.ts";

const TABLE_KEYS = 100;
const DISK_KEYS = 400;

/** A table whose rows only come after a wait, as those of a slow query do. */
function slowTable(waitMs: number): Source<number, { id: string }, "done"> {
  return {
    bounded: true,
    splits: () => [{ id: "rows" }],
    async *read(_split, position, { sleep }) {
      if (position === "done") return;
      await sleep(waitMs);
      yield { records: Array.from({ length: TABLE_KEYS }, (_, key) => key), position: "done" };
    },
  };
}

/** A sink that waits for the event loop with each batch, as one that does I/O. */
function waiting<Row>(sink: Sink<Row>): Sink<Row> {
  return {
    async open(context) {
      const writer = await sink.open(context);
      return { ...writer, write: (rows, ...more) => setImmediate().then(() => writer.write(rows, ...more)) };
    },
  };
}

/** `size` of one thing. Without maxDelay, every window and timer stays open until the end. Each gives `size` rows. */
export default defineJob("scale", (job) => {
  const size = Number(job.args.size);
  const numbers = (): Stream<number> =>
    job.read(
      "numbers",
      generate((i) => i, { count: size }),
      { eventTime: (i) => i * 10 },
    );
  const inOrder = (id: string, length: number, stepMs: number): Stream<number> =>
    job.read(
      id,
      generate((i) => i, { count: length }),
      { eventTime: (i) => i * stepMs, maxDelay: 0 },
    );
  const timers = (keyOf: (i: number) => number): Stream<unknown> =>
    numbers()
      .keyBy(keyOf)
      .process("timers", { onRecord: (_, ctx) => ctx.setTimer(ctx.time), onTimer: (time) => [time] });
  const kinds: Record<string, () => Stream<unknown>> = {
    records: () => numbers().rebalance(),
    keys: () =>
      numbers()
        .keyBy((i) => `${mix(i)} ${i}`)
        .process("keys", { state: () => 0, onRecord: (_, ctx) => [++ctx.state] }),
    "open windows of one key": () =>
      numbers()
        .keyBy(() => 0)
        .window("windows", tumbling(10))
        .aggregate({ n: count() }),
    "sliding windows of one key": () =>
      numbers()
        .keyBy(() => 0)
        .window("windows", sliding(20, 10))
        .aggregate({ n: count() })
        .filter(({ start }) => start >= 0),
    "sessions of one key": () =>
      numbers()
        .keyBy(() => 0)
        .window("windows", session(5))
        .aggregate({ n: count() }),
    "timers of many keys": () => timers((i) => i),
    "timers of one key": () => timers(() => 0),
    files: () => job.read("files", fileSource(job.args.folder)),
    "outer interval join of one key": () =>
      inOrder("unmatched", size, 1)
        .keyBy(() => "hot")
        .intervalJoin(
          "join",
          inOrder("other", 1, 1).keyBy(() => "cold"),
          { after: "1h", type: "left" },
        ),
    "slices of a sliding window": () =>
      inOrder("seconds", size, 1000)
        .keyBy(() => 0)
        .window("windows", sliding(size * 1000, "1s"))
        .aggregate({ n: count(), last: max((i) => i) })
        .filter(({ start }) => start >= 0),
    "open windows on disk": () =>
      numbers()
        .keyBy((i) => i % DISK_KEYS)
        .window("windows", tumbling(DISK_KEYS * 10))
        .aggregate({ n: count() }),
    "rows of ordered files": () =>
      job
        .read("files", fileSource<{ key: number; time: number }>(job.args.folder), {
          eventTime: (row) => row.time,
          maxDelay: "1s",
        })
        .keyBy((row) => row.key)
        .window("windows", tumbling("1s"))
        .aggregate({ n: count() }),
    "outputs of one record": () =>
      inOrder("one", 1, 1)
        .keyBy(() => 0)
        .process("many", {
          *onRecord() {
            for (let i = 0; i < size; i++) yield { i };
          },
        }),
    // The wait is long enough for all of the records to be read, if nothing holds them up.
    "records ahead of a table": () =>
      job
        .read(
          "records",
          generate((i) => ({ i, note: `record ${i}` }), { count: size }),
        )
        .keyBy(({ i }) => i % TABLE_KEYS)
        .tableJoin(
          "join",
          job.read("table", slowTable(size / 400)).keyBy((key) => key),
        ),
  };
  const sink = meter(() => 0);
  kinds[job.args.kind]().write("meter", job.args.kind === "outputs of one record" ? waiting(sink) : sink);
});
