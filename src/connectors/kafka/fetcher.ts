// Fetches batches from partitions, and checks that they continue what was read before.
import { setImmediate as nextTurn } from "node:timers/promises";
import { MillraceError } from "../kit/index.ts";
import { type Cluster, type Partition, protocolError } from "./cluster.ts";
import { answerOf } from "./errors.ts";
import type { Library } from "./library.ts";
import { loadLibrary } from "./load-library.ts";
import { offsetAt } from "./offsets.ts";
import type { Address } from "./options.ts";
import { NO_EPOCH, type Position } from "./position.ts";
import type { FetchedPartition } from "./raw-requests.ts";
import { type Batch, markerOf, type RawRecord, recordsOf, splitBatches } from "./record-batch.ts";

export interface Fetched<B> {
  kind: "batches";
  /** The first may begin before the offset that was asked for. */
  batches: B[];
  next: Position;
  /** Whether the partition has more to read now. */
  behind: boolean;
}

/** Why a partition cannot be read on from a position. */
export type Gap = { kind: "out-of-range" } | { kind: "topic-replaced" } | { kind: "truncated"; offset: number };

export interface UnpackedBatch {
  leaderEpoch: number;
  records: RawRecord[];
}

type Aborted = FetchedPartition["abortedTransactions"];

interface Waiter {
  partition: number;
  position: Position;
  currentLeaderEpoch: number;
  resolve(data: FetchedPartition | undefined): void;
  reject(error: unknown): void;
}

export const READ_UNCOMMITTED = 0;
export const READ_COMMITTED = 1;
const WAIT_MS = 100;
const PARTITION_BYTES = 2 ** 20;
const RESPONSE_BYTES = 8 * 2 ** 20;

/** Joins the fetches of a subtask's partitions into one request per broker. */
export class Fetcher {
  readonly #cluster: Cluster;
  readonly #isolation: number;
  readonly #queues = new Map<string, Waiter[]>();

  constructor(cluster: Cluster, isolation: number) {
    this.#cluster = cluster;
    this.#isolation = isolation;
  }

  /** What a consumer sees: no transaction markers, and no aborted records. */
  records(place: Partition, from: Position, behind: boolean): Promise<Fetched<UnpackedBatch> | Gap> {
    return this.#fetch(place, from, behind, (library, batches, aborted) =>
      visible(library, batches, aborted).map((batch) => ({
        leaderEpoch: batch.leaderEpoch,
        records: recordsOf(library, batch),
      })),
    );
  }

  /** The log as it is, without waiting for more. */
  batches(place: Partition, from: Position): Promise<Fetched<Batch> | Gap> {
    return this.#fetch(place, from, true, (_library, batches) => batches);
  }

  #fetch<B>(
    place: Partition,
    from: Position,
    behind: boolean,
    select: (library: Library, batches: Batch[], aborted: Aborted) => B[],
  ): Promise<Fetched<B> | Gap> {
    const { topic, partition } = place;
    return this.#cluster.retrying(`read topic "${topic}", partition ${partition},`, async () => {
      if (!(await this.#cluster.stillHas(topic, from.topicId))) return { kind: "topic-replaced" };
      const { address, epoch: currentLeaderEpoch } = await this.#cluster.leaderOf(place);
      const data = await new Promise<FetchedPartition | undefined>((resolve, reject) => {
        // A partition with a backlog must not queue behind a request that waits for quiet ones.
        const waitMs = behind ? 0 : WAIT_MS;
        this.#enqueue(address, waitMs, { partition, position: from, currentLeaderEpoch, resolve, reject });
      });
      if (!data) return { kind: "batches", batches: [], next: from, behind: false };
      if (data.errorCode !== 0) {
        const error = await protocolError(data.errorCode);
        if (answerOf(error) === "OFFSET_OUT_OF_RANGE") return { kind: "out-of-range" };
        throw error;
      }
      if (data.divergesAt !== undefined) {
        if (data.divergesAt < from.offset) return { kind: "truncated", offset: data.divergesAt };
        // The leader has all that was read, but no record of that epoch, as after compaction.
        return { kind: "batches", batches: [], next: { ...from, leaderEpoch: NO_EPOCH }, behind: true };
      }
      const library = await loadLibrary();
      const batches = await this.#intact(library, place, from.offset, data);
      const last = batches.at(-1);
      const next = last ? { ...from, offset: last.lastOffset + 1, leaderEpoch: last.leaderEpoch } : from;
      const end = this.#isolation === READ_COMMITTED ? data.lastStableOffset : data.highWatermark;
      return {
        kind: "batches",
        batches: select(library, batches, data.abortedTransactions),
        next,
        behind: last !== undefined && next.offset < end,
      };
    });
  }

  /** The batches before any damaged one. That one fails the fetch which starts with it, so the error has its offset. */
  async #intact(library: Library, place: Partition, offset: number, data: FetchedPartition): Promise<Batch[]> {
    const { batches, damage } = splitBatches(library, data.records);
    // No checksum covers a batch's offset. The broker notes its high watermark before it reads, so that may be outdated.
    let end = data.highWatermark;
    if (batches.some(({ lastOffset }) => lastOffset >= end))
      end = (await offsetAt(this.#cluster, place, "latest", READ_UNCOMMITTED)).offset;
    const misplaced = batches.findIndex(
      ({ firstOffset, lastOffset }, index) =>
        lastOffset < offset || lastOffset >= end || firstOffset <= (batches[index - 1]?.lastOffset ?? -1),
    );
    const cause = misplaced >= 0 ? "its offsets are out of order" : damage;
    if (misplaced >= 0) batches.length = misplaced;
    if (cause === undefined || batches.length > 0) return batches;
    throw new MillraceError("KAFKA_DAMAGED", {
      message: `The batch at topic "${place.topic}", partition ${place.partition}, offset ${offset} is damaged: ${cause}.`,
      fix: 'Make a sound replica the leader. To go on without the batch, delete the records up to its end with kafka-delete-records, and set onLostOffset to "earliest".',
      retry: "limited",
    });
  }

  #enqueue(leader: Address, waitMs: number, waiter: Waiter): void {
    const name = `${leader.host}:${leader.port}/${waitMs}`;
    const queue = this.#queues.get(name);
    if (queue) queue.push(waiter);
    else void this.#serve(name, leader, waitMs, [waiter]);
  }

  async #serve(name: string, leader: Address, waitMs: number, queue: Waiter[]): Promise<void> {
    this.#queues.set(name, queue);
    for (await nextTurn(); queue.length > 0; await nextTurn()) {
      const waiters = queue.splice(0);
      try {
        const answers = await this.#request(leader, waitMs, waiters);
        const found = new Map(answers.map((data) => [`${data.topicId}/${data.partition}`, data]));
        for (const { position, partition, resolve } of waiters) resolve(found.get(`${position.topicId}/${partition}`));
      } catch (error) {
        for (const { reject } of waiters) reject(error);
      }
    }
    this.#queues.delete(name);
  }

  #request(leader: Address, waitMs: number, waiters: Waiter[]): Promise<FetchedPartition[]> {
    const topics = waiters.map(({ partition, position, currentLeaderEpoch }) => ({
      topicId: position.topicId,
      partitions: [
        {
          partition,
          fetchOffset: BigInt(position.offset),
          partitionMaxBytes: PARTITION_BYTES,
          currentLeaderEpoch,
          lastFetchedEpoch: position.leaderEpoch,
        },
      ],
    }));
    const args = [waitMs, 1, RESPONSE_BYTES, this.#isolation, 0, -1, topics, [], ""];
    return this.#cluster.call(leader, "rawFetch", args, `fetch-${waitMs}`);
  }
}

/** The broker sends aborted records too, with a list of where those transactions begin. Each ends at its marker. */
function visible(library: Library, batches: Batch[], aborted: Aborted): Batch[] {
  const ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  return batches.filter((batch) => {
    for (let first = ahead.at(-1); first && first.firstOffset <= batch.lastOffset; first = ahead.at(-1)) {
      aborting.add(first.producerId);
      ahead.pop();
    }
    if (!batch.isControl) return !(batch.isTransactional && aborting.has(batch.producerId));
    if (markerOf(library, batch) === "aborted") aborting.delete(batch.producerId);
    return false;
  });
}
