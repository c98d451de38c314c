// Sends messages to the partitions of one topic, in batches of a size that the topic accepts.
import { type Cluster, protocolError } from "./cluster.ts";
import { isTooLarge } from "./errors.ts";
import type { Compression } from "./library.ts";
import { loadLibrary } from "./load-library.ts";
import type { Address } from "./options.ts";
import { partitionFor } from "./partitioner.ts";
import type { ProducedPartition } from "./raw-requests.ts";
import { boundOf, encodeBatch, type Message } from "./record-batch.ts";
import { addPartitions, type Transaction } from "./transactions.ts";

/** What one partition is owed. */
interface Queue {
  partition: number;
  messages: Message[];
  /** The first `count` messages. Until the broker answers, it must get this very batch, or it would not see a repeat. */
  batch?: { bytes: Buffer; count: number };
}

/** Half of what a topic accepts in one batch by default. */
export const SEND_BYTES = 2 ** 19;

export class Producer {
  readonly #cluster: Cluster;
  readonly #topic: string;
  readonly #compression: Compression | undefined;
  /** The partitions of the open transaction. By the next sequence number the broker drops a repeated request. */
  readonly #written = new Map<number, { sequence: number; lastOffset: number }>();
  /**
   * A batch's size shrinks when the broker refuses one. To ask for the topic's limit would take one more permission.
   */
  #batchBytes = SEND_BYTES;
  #turn: number;

  /** `turn` is where records without a key start their round of the partitions. */
  constructor(cluster: Cluster, topic: string, compression: Compression | undefined, turn: number) {
    this.#cluster = cluster;
    this.#topic = topic;
    this.#compression = compression;
    this.#turn = turn;
  }

  /** Resolves to the batches as they were stored, each partition's in their order. */
  async send(messages: readonly Message[], transaction: Transaction | undefined): Promise<Buffer[]> {
    const [cluster, topic] = [this.#cluster, this.#topic];
    const doing = `write to topic "${topic}"`;
    let queues = this.#divide(messages, (await cluster.retrying(doing, () => cluster.topic(topic))).partitionCount);
    const added = queues.map(({ partition }) => partition).filter((partition) => !this.#written.has(partition));
    if (transaction && added.length > 0) await addPartitions(cluster, transaction, topic, added);
    const stored: Buffer[] = [];
    const sendRound = async (): Promise<void> => {
      const led = new Map<Address, Queue[]>();
      for (const queue of queues.filter(isOwed)) {
        const { address } = await cluster.leaderOf({ topic, partition: queue.partition });
        led.set(address, [...(led.get(address) ?? []), queue]);
      }
      const requests = [...led].map(([leader, own]) => this.#produce(leader, own, transaction, stored));
      for (const outcome of await Promise.allSettled(requests)) if (outcome.status === "rejected") throw outcome.reason;
    };
    for (; queues.length > 0; queues = queues.filter(isOwed)) await cluster.retrying(doing, sendRound);
    return stored;
  }

  /** Leaves the open transaction, and gives the offset of its last record in each partition. */
  leaveTransaction(): [partition: number, offset: number][] {
    const written = [...this.#written];
    this.#written.clear();
    return written.map(([partition, { lastOffset }]) => [partition, lastOffset]);
  }

  #divide(messages: readonly Message[], count: number): Queue[] {
    const queues = new Map<number, Queue>();
    const keyless = this.#turn++ % count;
    for (const message of messages) {
      const partition = message.key ? partitionFor(message.key, count) : keyless;
      const queue = queues.get(partition);
      if (queue) queue.messages.push(message);
      else queues.set(partition, { partition, messages: [message] });
    }
    return [...queues.values()];
  }

  /** Sends one batch of each queue. Each has its own outcome, so a failure leaves only its own batch to repeat. */
  async #produce(
    leader: Address,
    queues: Queue[],
    transaction: Transaction | undefined,
    stored: Buffer[],
  ): Promise<void> {
    const batches: [number, Buffer][] = [];
    for (const queue of queues) {
      queue.batch ??= await this.#nextBatch(queue, transaction);
      batches.push([queue.partition, queue.batch.bytes]);
    }
    const args = [transaction?.id ?? null, this.#topic, batches];
    const answers = await this.#cluster.call<ProducedPartition[]>(leader, "rawProduce", args, "produce");
    const answerFor = new Map(answers.map((answer) => [answer.partition, answer]));
    let failure: Error | undefined;
    for (const queue of queues) {
      const { partition, messages, batch } = queue;
      const answer = answerFor.get(partition);
      if (!answer || !batch) throw new Error(`the broker did not answer for partition ${partition}`);
      if (answer.errorCode === 0) {
        const sequence = (this.#sequenceOf(partition) + batch.count) % 2 ** 31;
        if (transaction) this.#written.set(partition, { sequence, lastOffset: answer.firstOffset + batch.count - 1 });
        stored.push(batch.bytes);
        messages.splice(0, batch.count);
        queue.batch = undefined;
        continue;
      }
      const error = await protocolError(answer.errorCode);
      if (isTooLarge(error) && batch.count > 1) {
        const refusedBytes = messages.slice(0, batch.count).reduce((bytes, message) => bytes + boundOf(message), 0);
        this.#batchBytes = Math.min(this.#batchBytes, refusedBytes / 2);
        queue.batch = undefined;
      } else failure ??= error;
    }
    if (failure) throw failure;
  }

  async #nextBatch(
    { partition, messages }: Queue,
    transaction: Transaction | undefined,
  ): Promise<Required<Queue>["batch"]> {
    let count = 1;
    for (let bytes = boundOf(messages[0]); count < messages.length; count++) {
      bytes += boundOf(messages[count]);
      if (bytes > this.#batchBytes) break;
    }
    const identity = transaction && { ...transaction, sequence: this.#sequenceOf(partition) };
    return {
      bytes: await encodeBatch(await loadLibrary(), messages.slice(0, count), this.#compression, identity),
      count,
    };
  }

  #sequenceOf(partition: number): number {
    return this.#written.get(partition)?.sequence ?? 0;
  }
}

function isOwed({ messages }: Queue): boolean {
  return messages.length > 0;
}
