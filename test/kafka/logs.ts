// A source whose partition is damaged, cut back or replaced.
import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { kafkaSource } from "../../src/connectors/kafka/index.ts";
import { until } from "../support/processes.ts";
import { contextOf, json, kafka, newTopic, range, readAll, valuesOf } from "./support.ts";

const lost = (text: string) => ({ code: "KAFKA_OFFSET_LOST", retry: "never", message: expect.stringContaining(text) });
const from = (first: number, count: number) => range(count).map((i) => first + i);

/** Reads partition 0 as one attempt would. */
async function reading(options, resumed: { split?: object; position?: unknown } = {}) {
  const context = contextOf();
  const source = kafkaSource({ brokers: kafka.brokers, ...options });
  const progress = { ...resumed, split: resumed.split ?? (await source.splits(context))[0] };
  const batches = source.read(progress.split, progress.position, context);
  async function take(count: number) {
    const values = [];
    while (values.length < count) {
      const { done, value: batch } = await batches.next();
      if (done) break;
      values.push(...valuesOf(batch.records));
      progress.position = batch.position;
    }
    return values;
  }
  return { take, progress, warnings: context.warnings };
}

async function makeAnew(topic: string, values: number[]) {
  await kafka.java("delete", { topic });
  await until("the topic is made anew", () => kafka.java("create", { topic }));
  await kafka.java("produce", { topic, records: json(...values) });
}

export function logTests() {
  test("a topic that was made anew is not read on at the old one's offset", async () => {
    const topics = await newTopic(json(...range(100)));
    const stopped = await reading({ topics });
    await stopped.take(100);
    const unopened = await reading({ topics, startAt: "latest" });
    await makeAnew(topics, from(1_000, 150));

    for (const { progress } of [stopped, unopened])
      await expect((await reading({ topics }, progress)).take(1)).rejects.toMatchObject(lost("an earlier topic"));
    const lenient = await reading({ topics, onLostOffset: "earliest" }, stopped.progress);
    expect(await lenient.take(150)).toEqual(from(1_000, 150));
    expect(lenient.warnings).toEqual([expect.stringContaining("goes on at 0")]);
    await expect(stopped.take(1), "a reader that ran on").rejects.toMatchObject(lost("an earlier topic"));
  });

  test("a split and a position of format 1 resume, and are checked from then on", async () => {
    const topic = await newTopic(json(...range(10)));
    const split = { id: `${topic}/0`, topic, partition: 0, start: undefined };
    const resumed = await reading({ topics: topic }, { split, position: 6 });
    expect(await resumed.take(4)).toEqual([6, 7, 8, 9]);
    await makeAnew(topic, range(20));
    const next = await reading({ topics: topic }, resumed.progress);
    await expect(next.take(1)).rejects.toMatchObject(lost("an earlier topic"));
  });

  test("a log that was cut back is noticed, although it has grown past the position again", async () => {
    const [topics, short] = [await newTopic(json(...range(50))), await newTopic(json(...range(50)))];
    const sizes = [topics, short].map((topic) => statSync(kafka.segmentOf(topic)).size);
    const before = await reading({ topics });
    await before.take(50);
    for (const topic of [topics, short]) await kafka.java("produce", { topic, records: json(...from(50, 50)) });
    const beyond = await reading({ topics });
    await beyond.take(100);
    const bounded = await reading({ topics: short, endAt: "latest" });

    // The broker comes back under a new leader epoch with less than it had, as an unclean leader does.
    await kafka.kill();
    for (const [index, topic] of [topics, short].entries()) truncateSync(kafka.segmentOf(topic), sizes[index]);
    await kafka.start();
    await kafka.java("produce", { topic: topics, records: json(...from(1_000, 100)) });

    const strict = await reading({ topics }, beyond.progress);
    await expect(strict.take(1)).rejects.toMatchObject(lost("cut back to offset 50"));
    const lenient = await reading({ topics, onLostOffset: "earliest" }, beyond.progress);
    expect(await lenient.take(100)).toEqual(from(1_000, 100));
    expect(await (await reading({ topics }, before.progress)).take(100)).toEqual(from(1_000, 100));
    await expect(bounded.take(100)).rejects.toMatchObject(lost("up to offset 100, but it now ends at 50"));
  });

  test.each([
    ["a value", (log, _start) => log.write("9", log.lastIndexOf("100")), "checksum"],
    ["an offset", (log, start) => log.writeUInt8(1, start + 5), "offsets"],
  ])("a batch in which %s has changed on disk stops the reading at its place", async (_, change, cause) => {
    const topics = await newTopic(json({ amount: 1 }));
    const start = statSync(kafka.segmentOf(topics)).size;
    await kafka.java("produce", { topic: topics, records: json({ amount: 100 }) });
    const log = readFileSync(kafka.segmentOf(topics));
    change(log, start);
    writeFileSync(kafka.segmentOf(topics), log, { flag: "r+" });

    const { take } = await reading({ topics, onBadRecord: "skip", endAt: "latest" });
    expect(await take(1)).toEqual([{ amount: 1 }]);
    await expect(take(1)).rejects.toMatchObject({
      code: "KAFKA_DAMAGED",
      message: expect.stringContaining(`topic "${topics}", partition 0, offset 1 is damaged: its ${cause}`),
    });
    await kafka.java("delete", { topic: topics });
  });

  test("a position of a later format is refused", async () => {
    const reader = readAll({ topics: await newTopic(json(1)) }, contextOf(), { format: 3 });
    await expect(reader).rejects.toMatchObject({ code: "FORMAT_TOO_NEW" });
  });
}
