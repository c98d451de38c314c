// A sink whose checkpoint lists transactions that Kafka has aborted or forgotten.
import { expect, test } from "vitest";
import { deferred } from "../../src/base/deferred.ts";
import { kafkaSink } from "../../src/connectors/kafka/index.ts";
import { until } from "../support/processes.ts";
import { consumed, contextOf, kafka, newTopic, opened, range, stateOf } from "./support.ts";

const LOST = { code: "KAFKA_TRANSACTION_LOST", retry: "never" };
const fence = ({ id }) => kafka.java("fence", { id });
/** As it looks once the brokers have expired its id. */
const forgotten = (pending) => ({ ...pending, id: `${pending.id}0` });
const formatOne = ({ id, producerId, epoch, timeoutMs }) => ({ id, producerId, epoch, timeoutMs });

async function started(options) {
  const first = await opened(options);
  const { runId, store } = first.context;
  let attempt = 1;
  /** What the next attempt does before it opens its writers. `afterAmend` follows each write to the checkpoint. */
  async function restore(listed, { afterAmend = async () => {}, beforeAmend = async () => {}, ...own } = {}) {
    const watched = {
      keep: (bytes) => store.keep(bytes),
      kept: (name) => store.kept(name),
      amendments: (key) => store.amendments(key),
      amend: (key, value) =>
        beforeAmend()
          .then(() => store.amend(key, value))
          .then(afterAmend),
    };
    const context = contextOf({ runId, attempt: ++attempt, store: watched });
    const sink = kafkaSink({ brokers: kafka.brokers, ...options, ...own });
    for (const pending of listed) await sink.commit(pending, context);
    await sink.sweep(context);
    return { sink, context };
  }
  return { ...first, restore };
}

/** All that a consumer gets, once no transaction holds it up. */
async function shown(topic: string) {
  await kafka.java("produce", { topic, records: [{ value: '"end"', partition: 0 }] });
  const values = await until("the topic's end is readable", async () => {
    const all = await consumed(topic);
    return all.includes("end") && all;
  });
  return values.filter((value) => value !== "end");
}

export function recoveryTests() {
  test("a transaction that timed out is written again once, whole, and ahead of those that followed it", async () => {
    const topic = await newTopic();
    const options = { topic, key: (n) => `k${n}`, headers: (n) => ({ h: `${n}` }), timestamp: (n) => n * 1e10 };
    const { prepare, commit, restore } = await started({ ...options, transactionTimeout: "3s", compression: "lz4" });
    const first = await prepare(1);
    await commit(first);
    const late = await prepare(2, 3);
    await expect.poll(() => stateOf(late)).toBe("CompleteAbort");
    const listed = [first, late, await prepare(4)];
    await expect(commit(late)).rejects.toMatchObject({ code: "KAFKA_FENCED", retry: "limited" });

    for (const _ of range(2)) await restore(listed, { transactionTimeout: "1 min" });
    expect(await shown(topic)).toEqual([1, 2, 3, 4]);
    const records = await kafka.java("consume", { topic });
    expect(records[2]).toEqual({ partition: 0, key: "k3", value: "3", headers: { h: "3" }, timestamp: 3e10 });
  });

  test("a transaction of several kept files is written again to its partitions", async () => {
    const topic = await newTopic([], 3);
    const { prepare, restore } = await started({
      topic,
      key: (n) => `${n % 5}`,
      headers: () => ({ h: "x".repeat(3e5) }),
    });
    const pending = await prepare(...range(32));
    expect(pending.kept).toHaveLength(2);
    await fence(pending);
    await restore([pending]);
    await expect.poll(async () => (await consumed(topic)).length).toBe(32);
    const places = async (isolation) =>
      new Set(
        (await kafka.java("consume", { topic, isolation })).map(({ value, partition }) => `${value} ${partition}`),
      );
    expect(await places("read_committed")).toEqual(await places("read_uncommitted"));
  });

  test.each(["beforeAmend", "afterAmend"])("a crash at %s of a copy neither loses nor repeats it", async (moment) => {
    const topic = await newTopic();
    const { prepare, restore } = await started({ topic });
    const pending = await prepare(1, 2);
    await fence(pending);
    const crash = { [moment]: () => Promise.reject(new Error("crash")) };
    await expect(restore([pending], crash)).rejects.toThrow("crash");
    await restore([pending]);
    await restore([pending]);
    expect(await shown(topic)).toEqual([1, 2]);
  });

  test("a copy that is aborted in its turn is written again, and a committed one is recognised after a fencing", async () => {
    const topic = await newTopic();
    const { prepare, restore } = await started({ topic });
    const pending = await prepare(1, 2);
    await fence(pending);
    const copy = { id: `${pending.id}-copy-${pending.epoch}` };
    await expect(restore([pending], { afterAmend: () => fence(copy) })).rejects.toMatchObject({ code: "KAFKA_FENCED" });
    await restore([pending]);
    await fence(copy);
    await restore([pending]);
    expect(await shown(topic)).toEqual([1, 2]);
  });

  test("a replaced attempt that wakes up cannot commit a second copy", async () => {
    const topic = await newTopic();
    const { prepare, restore } = await started({ topic });
    const pending = await prepare(1, 2);
    await fence(pending);
    const [frozen, thawed] = [deferred(), deferred()];
    const freeze = () => {
      frozen.resolve();
      return thawed.promise;
    };
    const replaced = restore([pending], { beforeAmend: freeze });
    await Promise.race([frozen.promise, replaced]);
    await restore([pending]);
    thawed.resolve();
    await expect(replaced).rejects.toMatchObject({ code: "KAFKA_FENCED" });
    await restore([pending]);
    expect(await shown(topic)).toEqual([1, 2]);
  });

  test("the fate of a forgotten transaction is read back, also behind one that is still open", async () => {
    const topic = await newTopic();
    const other = await opened({ topic });
    const blocking = await other.prepare(0);
    const { prepare, commit, restore } = await started({ topic });
    const committed = await prepare(1);
    await commit(committed);
    const aborted = await prepare(2);
    await fence(aborted);
    await restore([committed, aborted].map(forgotten));
    await other.commit(blocking);
    expect(await shown(topic)).toEqual([0, 1, 2]);
  });

  test("a committed transaction whose id an operator has fenced twice is not written again", async () => {
    const topic = await newTopic();
    const { prepare, commit, restore } = await started({ topic });
    const pending = await prepare(1);
    await commit(pending);
    for (const _ of range(2)) await fence(pending);
    await restore([pending]);
    expect(await shown(topic)).toEqual([1]);
  });

  test("the job stops where a fate cannot be known, unless its cancellation has noted it", async () => {
    const topic = await newTopic();
    const { prepare, commit, restore } = await started({ topic });
    const [noted, unnoted] = [await prepare(1), await prepare(2)];
    for (const pending of [noted, unnoted]) await commit(pending);
    await expect.poll(() => stateOf(unnoted)).toBe("CompleteCommit");
    const { sink, context } = await restore([forgotten(noted)]);
    await sink.release("interrupted", context);
    // The marker of a later transaction of the same producer must not be taken for its own.
    await commit(await prepare(3));
    await fence(await prepare(4));
    await kafka.java("trim", { topic, before: 4 });

    await restore([forgotten(noted)]);
    await expect(restore([forgotten(unnoted)])).rejects.toMatchObject(LOST);
    const lenient = await restore([forgotten(unnoted)], { onLostTransaction: "warn" });
    expect(lenient.context.warnings).toEqual([expect.stringContaining("no longer knows")]);
    expect(await shown(topic)).toEqual([3]);
  });

  test("a sink that may not read its topic still writes an aborted transaction again", async () => {
    const topic = await newTopic();
    await kafka.java("letGuestWrite", { topic });
    const sasl = { mechanism: "PLAIN", username: "guest", password: kafka.password };
    const guest = { brokers: kafka.secureBrokers, tls: { ca: kafka.ca }, sasl, transactionalIdPrefix: topic };
    const options = { ...guest, topic, transactionTimeout: "3s" };
    const { prepare, commit, restore } = await until("the permission applies", () => started(options));
    const committed = await prepare(1);
    await commit(committed);
    const late = await prepare(2);
    await expect.poll(() => stateOf(late)).toBe("CompleteAbort");
    const listed = [committed, late, await prepare(3)];
    for (const _ of range(2)) await restore(listed, { transactionTimeout: "1 min" });
    expect(await shown(topic)).toEqual([1, 2, 3]);
  });

  test("a transaction of format 1 is committed or recognised, and is an error if it has timed out", async () => {
    const topic = await newTopic();
    const { prepare, commit, restore } = await started({ topic });
    const committed = await prepare(1);
    await commit(committed);
    await restore([committed, await prepare(2)].map(formatOne));
    const hasty = await started({ topic, transactionTimeout: "2s" });
    const late = await hasty.prepare(3);
    await expect.poll(() => stateOf(late)).toBe("CompleteAbort");
    const timedOut = { ...LOST, message: expect.stringContaining("timed out") };
    await expect(hasty.restore([formatOne(late)])).rejects.toMatchObject(timedOut);
    expect(await shown(topic)).toEqual([1, 2]);
  });
}
