// One subtask's writer of a Kafka sink.

import { ignore, MillraceError, type SinkContext, type SinkStore, type SinkWriter } from "../kit/index.ts";
import { Cluster } from "./cluster.ts";
import { messageEncoder, type SinkOptions } from "./encoder.ts";
import type { IdPool } from "./id-pool.ts";
import { type KeptTransaction, PENDING_FORMAT } from "./pending.ts";
import { Producer, SEND_BYTES } from "./producer.ts";
import { boundOf, type Message } from "./record-batch.ts";
import { abort, isOpen, type Transaction } from "./transactions.ts";

const KEEP_BYTES = 8 * 2 ** 20;
const ABORT_TIMEOUT_MS = 2_000;

/** With a pool of ids, what is written between two flushes is one transaction. */
export class KafkaWriter implements SinkWriter<unknown, KeptTransaction> {
  readonly #options: SinkOptions;
  readonly #cluster: Cluster;
  readonly #pool: IdPool | undefined;
  readonly #store: SinkStore;
  readonly #producer: Producer;
  readonly #encode: (record: unknown) => Promise<Message>;
  #transaction: Transaction | undefined;
  #unsent: Message[] = [];
  #unsentBytes = 0;
  /** The transaction's batches that the store does not have yet, and the names of those that it has. */
  #unkept: Buffer[] = [];
  #unkeptBytes = 0;
  #kept: string[] = [];

  constructor(options: SinkOptions, cluster: Cluster, pool: IdPool | undefined, context: SinkContext) {
    const { subtask, store, directory } = context;
    this.#options = options;
    this.#cluster = cluster;
    this.#pool = pool;
    this.#store = store;
    this.#producer = new Producer(cluster, options.topic, options.compression, subtask);
    this.#encode = messageEncoder(options, directory);
  }

  async write(records: unknown[]): Promise<void> {
    for (const record of records) {
      const message = await this.#encode(record);
      const bytes = boundOf(message);
      if (this.#unsentBytes + bytes > SEND_BYTES) await this.#send();
      this.#unsent.push(message);
      this.#unsentBytes += bytes;
    }
    // Nobody sees a transaction's records before the checkpoint, so those can wait for a full batch.
    if (!this.#pool) await this.#send();
  }

  async flush(): Promise<KeptTransaction | undefined> {
    await this.#send();
    const [transaction, cluster, { topic }] = [this.#transaction, this.#cluster, this.#options];
    if (!transaction) return undefined;
    await this.#keep();
    if (!(await isOpen(cluster, transaction.id))) {
      throw new MillraceError("KAFKA_FENCED", {
        message: `Kafka aborted transaction "${transaction.id}" before its checkpoint. Nothing is lost.`,
        fix: "Keep transactionTimeout well above the time between two checkpoints.",
        retry: "limited",
      });
    }
    const { id: topicId } = await cluster.retrying(`write to topic "${topic}"`, () => cluster.topic(topic));
    this.#transaction = undefined;
    const lastOffsets = this.#producer.leaveTransaction();
    return { format: PENDING_FORMAT, ...transaction, topic, topicId, lastOffsets, kept: this.#kept.splice(0) };
  }

  /** An open transaction holds up the topic's readers, and the next sweep may be far off. */
  async close(): Promise<void> {
    if (!this.#transaction) return;
    const cluster = new Cluster(this.#options, AbortSignal.timeout(ABORT_TIMEOUT_MS));
    await abort(cluster, this.#transaction.id).catch(ignore);
  }

  async #send(): Promise<void> {
    if (this.#unsent.length === 0) return;
    const messages = this.#unsent;
    this.#unsent = [];
    this.#unsentBytes = 0;
    if (this.#pool) this.#transaction ??= await this.#pool.begin();
    const batches = await this.#producer.send(messages, this.#transaction);
    if (!this.#transaction) return;
    for (const batch of batches) {
      this.#unkept.push(batch);
      this.#unkeptBytes += batch.length;
    }
    if (this.#unkeptBytes >= KEEP_BYTES) await this.#keep();
  }

  async #keep(): Promise<void> {
    if (this.#unkept.length === 0) return;
    this.#kept.push(await this.#store.keep(Buffer.concat(this.#unkept)));
    this.#unkept = [];
    this.#unkeptBytes = 0;
  }
}
