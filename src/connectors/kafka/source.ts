import { MillraceError, type ReadContext, type Source, type SourceContext } from "../../api/connector.ts";
import { ignore } from "../../base/deferred.ts";
import { toMs } from "../../base/duration.ts";
import { Cluster, type Partition } from "./cluster.ts";
import { Decoder } from "./decoder.ts";
import { answerOf } from "./errors.ts";
import { type Fetched, Fetcher } from "./fetcher.ts";
import { commitOffsets, groupOffset, offsetAt } from "./offsets.ts";
import { checkSourceOptions } from "./options.ts";
import { perAttempt } from "./per-attempt.ts";
import type { KafkaRecord, KafkaSourceOptions } from "./types.ts";

interface PartitionSplit extends Partition {
  id: string;
  /** Without it, reading starts at whatever is earliest by then. */
  start?: number;
  end?: number;
}

/** Reads Kafka topics. Each partition is a split, and checkpoints hold the offsets. */
export function kafkaSource<Value = unknown, Key = string>(
  options: KafkaSourceOptions<Value, Key>,
): Source<KafkaRecord<Value, Key>> {
  checkSourceOptions(options);
  const { topics, group, startAt = "earliest", endAt, onLostOffset = "fail" } = options;
  const isolation = options.isolation === "read-uncommitted" ? 0 : 1;
  const clusterOf = perAttempt((signal) => new Cluster(options, signal));
  const fetcherOf = perAttempt((signal) => new Fetcher(clusterOf({ signal }), isolation));

  async function startOf(cluster: Cluster, place: Partition): Promise<number | undefined> {
    if (startAt === "earliest") return undefined;
    if (startAt === "group") return groupOffset(cluster, group as string, place);
    return offsetAt(cluster, place, startAt, isolation);
  }

  async function reset(split: PartitionSplit, offset: number, context: ReadContext): Promise<number> {
    const first = await offsetAt(clusterOf(context), split, "earliest", isolation);
    const cause =
      offset < first
        ? `has aged out or was deleted: the partition now starts at ${first}`
        : "lies past the partition's end: the topic was made anew or has lost records";
    const message = `Offset ${offset} of topic "${split.topic}", partition ${split.partition}, ${cause}.`;
    if (onLostOffset === "fail") {
      throw new MillraceError("KAFKA_OFFSET_LOST", {
        message,
        fix: 'To go on without the missing records, set onLostOffset to "earliest" or "latest".',
      });
    }
    const next = await offsetAt(clusterOf(context), split, onLostOffset, isolation);
    context.warn(`${message} Reading goes on at ${next}.`);
    return next;
  }

  const source: Source<KafkaRecord<unknown, unknown>, PartitionSplit, number> = {
    bounded: endAt !== undefined,
    needsDeadLetters: options.onBadRecord === "dead-letter",
    skipsBadRecords: (options.onBadRecord ?? "fail") !== "fail",
    discoverEveryMs: toMs(options.discoverEvery ?? "10s", "discoverEvery"),

    async splits(context) {
      const cluster = clusterOf(context);
      const splits = await partitionsOf(cluster, topics);
      if (splits.length === 0) noMatch(topics, endAt !== undefined, context);
      for (const split of splits) {
        split.start = await startOf(cluster, split);
        if (endAt !== undefined) split.end = await offsetAt(cluster, split, endAt, isolation);
      }
      return splits;
    },

    async *read(split, position, context) {
      const decoder = new Decoder(options as KafkaSourceOptions<unknown, unknown>, split, context);
      const { end = Number.POSITIVE_INFINITY } = split;
      let offset = position ?? split.start ?? (await offsetAt(clusterOf(context), split, "earliest", isolation));
      let ahead: Promise<Fetched> | undefined;
      yield { records: [], position: offset };
      while (offset < end) {
        let fetched: Fetched;
        try {
          fetched = await (ahead ?? fetcherOf(context).fetch(split, offset, false));
        } catch (error) {
          if (answerOf(error) !== "OFFSET_OUT_OF_RANGE") throw error;
          offset = await reset(split, offset, context);
          ahead = undefined;
          yield { records: [], position: offset };
          continue;
        }
        const next = Math.min(fetched.next, end);
        ahead = next < end ? fetcherOf(context).fetch(split, next, fetched.behind) : undefined;
        ahead?.catch(ignore);
        if (next > offset) yield* decoder.batches(fetched, offset, next);
        offset = next;
      }
    },
  };

  if (endAt === undefined) {
    source.discover = async (wanted, context) =>
      (await partitionsOf(clusterOf(context), topics)).filter(({ id }) => wanted(id));
  }
  if (group !== undefined) {
    source.checkpointed = async (progress, context) => {
      const offsets = progress.flatMap(({ split, position }) =>
        position === undefined ? [] : { ...split, offset: position },
      );
      if (offsets.length > 0) await commitOffsets(clusterOf(context), group, offsets);
    };
  }
  return source as Source<KafkaRecord<Value, Key>>;
}

async function partitionsOf(cluster: Cluster, topics: KafkaSourceOptions["topics"]): Promise<PartitionSplit[]> {
  const found = [];
  if (topics instanceof RegExp) {
    const all = await cluster.retrying("list the topics", () => cluster.metadata(null));
    found.push(...all.topics.filter(({ name, isInternal }) => !isInternal && name.search(topics) >= 0));
  } else {
    for (const name of new Set([topics].flat()))
      found.push(...(await cluster.retrying(`read topic "${name}"`, () => cluster.metadata([name]))).topics);
  }
  return found
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ name: topic, partitions }) =>
      partitions.map((_, partition) => ({ id: `${topic}/${partition}`, topic, partition })),
    );
}

function noMatch(pattern: unknown, bounded: boolean, context: SourceContext): void {
  const message = `No Kafka topic that this user may see matches ${pattern}.`;
  if (bounded) throw new MillraceError("KAFKA_NO_TOPIC", { message, fix: "Check the pattern and the permissions." });
  context.warn(`${message} The source waits for one.`);
}
