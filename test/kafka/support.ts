import { randomUUID } from "node:crypto";
import { onTestFinished } from "vitest";
import { kafkaSink, kafkaSource } from "../../src/connectors/kafka/index.ts";
import { MemorySinkStore } from "../../src/testing/memory-sink-store.ts";
import type { Kafka } from "../services/kafka-server.ts";

/** Filled in once the broker runs. */
export const kafka = {} as Kafka;

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
export const json = (...values: unknown[]) => values.map((value) => ({ value: JSON.stringify(value) }));
export const valuesOf = (records) => records.map(({ value }) => value);

let topics = 0;

export async function newTopic(records: object[] = [], partitions = 1, topic = `t${++topics}`) {
  await kafka.java("create", { topic, partitions });
  if (records.length > 0) await kafka.java("produce", { topic, records });
  return topic;
}

export async function topicWith(configs: object, partitions = 1) {
  const topic = `t${++topics}`;
  await kafka.java("create", { topic, partitions, configs });
  return topic;
}

/** What Java's consumer reads. */
export async function consumed(topic: string, isolation = "read_committed") {
  return valuesOf(await kafka.java("consume", { topic, isolation })).map((text) => JSON.parse(text));
}

/** Serves as the context of a source or of a sink. */
export function contextOf(own = {}) {
  const controller = new AbortController();
  onTestFinished(() => controller.abort());
  const warnings: string[] = [];
  const letters: { reason: string; record: unknown }[] = [];
  return {
    id: "step",
    runId: randomUUID().replaceAll("-", ""),
    attempt: 1,
    subtask: 0,
    parallelism: 1,
    batchSize: 7,
    signal: controller.signal,
    store: new MemorySinkStore(),
    warnings,
    letters,
    warn: (message) => warnings.push(message),
    skipped: (reason, record) => letters.push({ reason, record }),
    ...own,
  };
}

/** Reads the topics as they stand. */
export async function readAll(options, context = contextOf(), position?: unknown) {
  const source = kafkaSource({ brokers: kafka.brokers, endAt: "latest", ...options });
  const records = [];
  for (const split of await source.splits(context))
    for await (const batch of source.read(split, position, context)) records.push(...batch.records);
  return records;
}

export async function opened(options, context = contextOf()) {
  const sink = kafkaSink({ brokers: kafka.brokers, ...options });
  await sink.check(context);
  const writer = await sink.open(context);
  const prepare = async (...records) => {
    await writer.write(records);
    return writer.flush();
  };
  return { sink, writer, context, prepare, commit: (pending) => sink.commit(pending, context) };
}

export const stateOf = async ({ id }) => (await kafka.java("transactions"))[id];
