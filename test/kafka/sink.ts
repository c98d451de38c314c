import zlib from "node:zlib";
import { expect, test } from "vitest";
import { kafkaSink } from "../../src/connectors/kafka/index.ts";
import { consumed, contextOf, kafka, newTopic, opened, range, readAll, stateOf, topicWith } from "./support.ts";

export function sinkTests() {
  test("puts each key where Java's producer does", async () => {
    const keys = ["", ...range(300).map((i) => `${"ké€"[i % 3].repeat(i % 11)}${i}`)];
    const theirs = await newTopic(
      keys.map((key) => ({ key })),
      7,
    );
    const ours = await newTopic([], 7);
    await (await opened({ topic: ours, key: (key) => key, guarantee: "at-least-once" })).writer.write(keys);
    const places = async (topic) =>
      new Map((await kafka.java("consume", { topic })).map(({ key, partition }) => [key, partition]));
    const expected = await places(theirs);
    expect(expected.size).toBe(keys.length);
    expect(await places(ours)).toEqual(expected);
  });

  test.each(["gzip", "snappy", "lz4", "zstd"])(
    "Java reads what it compresses with %s, or it says why not",
    async (compression) => {
      const topic = await newTopic();
      const opening = opened({ topic, compression });
      if (compression === "zstd" && !("zstdCompressSync" in zlib))
        return expect(opening).rejects.toMatchObject({ code: "NOT_SUPPORTED" });
      const { prepare, commit } = await opening;
      const values = range(1_000).map((i) => `${i}`.repeat(400));
      await commit(await prepare(...values));
      await expect.poll(() => consumed(topic)).toEqual(values);
    },
  );

  test("writes headers, timestamps and tombstones, and refuses what does not fit", async () => {
    const topic = await newTopic();
    const options = { topic, format: "text", guarantee: "at-least-once", value: (record) => record };
    const { writer } = await opened({ ...options, headers: () => ({ h: "é" }), timestamp: () => new Date(5) });
    await writer.write(["a", "", null]);
    expect(await kafka.java("consume", { topic })).toEqual(
      ["a", "", null].map((value) => ({ key: null, value, partition: 0, timestamp: 5, headers: { h: "é" } })),
    );
    await expect(writer.write([{}])).rejects.toMatchObject({ code: "BAD_RECORD" });
    await expect(writer.write(["x".repeat(1_000_001)])).rejects.toThrow("maxRecordBytes is 1000000");
    const roomy = await opened({ ...options, maxRecordBytes: 9e6 });
    await expect(roomy.writer.write(["x".repeat(2e6)])).rejects.toMatchObject({ code: "RECORD_TOO_LARGE" });
    await expect(opened({ topic: "absent" })).rejects.toMatchObject({ code: "KAFKA_NO_TOPIC" });
  });

  test("names a missing permission", async () => {
    const topic = await newTopic();
    const sasl = { mechanism: "PLAIN", username: "guest", password: kafka.password };
    const sink = kafkaSink({ brokers: kafka.secureBrokers, tls: { ca: kafka.ca }, sasl, topic });
    await expect(sink.check(contextOf())).rejects.toThrow(new RegExp(`topic "${topic}".*permission is denied`));
    await expect(sink.sweep(contextOf())).rejects.toThrow(/transactional id "millrace-.*permission is denied/);
  });

  test("reuses its ids, and still knows a repeated commit", async () => {
    const topic = await newTopic();
    const { prepare, commit, writer, sink, context } = await opened({ topic });
    const all = [];
    for (const i of range(4)) {
      const piled = [await prepare(2 * i), await prepare(2 * i + 1)];
      for (const pending of piled) await commit(pending);
      all.push(...piled);
    }
    expect(new Set(all.map(({ id }) => id)).size).toBe(2);
    await prepare("swept");
    await writer.write(["x".repeat(400_000), "y".repeat(400_000)]);
    await writer.close();

    const next = contextOf({ runId: context.runId, attempt: 2 });
    for (const pending of all) await sink.commit(pending, next);
    await sink.sweep(next);
    for (const pending of all) await sink.commit(pending, next);
    await expect.poll(() => stateOf(all[1])).toBe("Empty");
    expect(await consumed(topic)).toEqual(range(8));
  });

  test("a later attempt commits what is owed, and aborts and fences the rest, also of subtasks that are gone", async () => {
    const topic = await newTopic();
    const { runId } = contextOf();
    const old = await opened({ topic }, contextOf({ runId, attempt: 9, subtask: 5 }));
    const [owed, stale] = [await old.prepare("owed"), await old.prepare("stale")];
    await old.writer.write(["x".repeat(400_000), "y".repeat(400_000)]);
    const otherJob = await opened({ topic });
    const newer = await opened({ topic }, contextOf({ runId, attempt: 1.8e12 + 1 }));
    const kept = [await otherJob.prepare("other"), await newer.prepare("newer")];
    expect(await consumed(topic)).toEqual([]);

    const next = await opened({ topic }, contextOf({ runId, attempt: 1.8e12 }));
    await next.commit(owed);
    await next.sink.sweep(next.context);
    for (const pending of kept) await next.commit(pending);
    await expect.poll(() => consumed(topic)).toEqual(["owed", "other", "newer"]);
    await expect(old.commit(stale)).rejects.toMatchObject({ code: "KAFKA_FENCED" });
    await expect(old.writer.flush()).rejects.toMatchObject({ code: "KAFKA_FENCED" });
  });

  test.each(["none", "gzip"])(
    "timestamps far apart in one batch are exact, with compression %s",
    async (compression) => {
      const edges = range(53).flatMap((bit) => [2 ** bit - 1, 2 ** bit]);
      const times = [1.7e12, ...edges, ...edges.map((ms) => 1.7e12 + ms), Number.MAX_SAFE_INTEGER];
      const configs = { "message.timestamp.after.max.ms": `${2n ** 63n - 1n}` };
      const [ours, theirs] = [await topicWith(configs), await topicWith(configs)];
      const { prepare, commit } = await opened({ topic: ours, timestamp: (ms) => ms, compression });
      await commit(await prepare(...times));
      await kafka.java("produce", { topic: theirs, compression, records: times.map((timestamp) => ({ timestamp })) });

      const timesOf = (records) => records.map(({ timestamp }) => timestamp);
      await expect.poll(async () => (await consumed(ours)).length).toBe(times.length);
      expect(timesOf(await kafka.java("consume", { topic: ours }))).toEqual(times);
      for (const topics of [ours, theirs]) expect(timesOf(await readAll({ topics }))).toEqual(times);
    },
  );

  test.each([
    ["exactly-once", "none", { "max.message.bytes": 2 ** 18 }, 1],
    ["exactly-once", "lz4", { "max.message.bytes": 5_000, "compression.type": "uncompressed" }, 3],
    ["at-least-once", "none", { "max.message.bytes": 5_000 }, 3],
  ])("%s, %s: splits its batches to fit a topic with %o", async (guarantee, compression, configs, partitions) => {
    const topic = await topicWith(configs, partitions);
    const key = (value) => `k${Number(value) % 7}`;
    const { prepare, sink, context } = await opened({ topic, guarantee, compression, key });
    const values = range(6_000).map((i) => `${i}`.padStart(100, "0"));
    const pending = await prepare(...values);
    await sink.commit?.(pending, context);

    const byKey = (all) => all.toSorted((a, b) => key(a).localeCompare(key(b)));
    await expect.poll(async () => (await consumed(topic)).length).toBeGreaterThanOrEqual(values.length);
    expect(byKey(await consumed(topic))).toEqual(byKey(values));
  });
}
