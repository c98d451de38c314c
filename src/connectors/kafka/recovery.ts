// Makes the commits that a restored checkpoint lists, and writes again what Kafka has aborted meanwhile.

import { formatDuration, MillraceError, messageOf, type SinkContext } from "../kit/index.ts";
import type { Cluster } from "./cluster.ts";
import type { SinkOptions } from "./encoder.ts";
import { writerOf } from "./id-pool.ts";
import { loadLibrary } from "./load-library.ts";
import { isKept, type KeptTransaction, type Pending } from "./pending.ts";
import { Producer, SEND_BYTES } from "./producer.ts";
import { readBack } from "./read-back.ts";
import { boundOf, type Message, recordsOf, splitBatches } from "./record-batch.ts";
import { abort, begin, commit, type Fate, fateByEpoch, isOpenOrAborted, type Transaction } from "./transactions.ts";

/** What is added to a checkpoint about one of its transactions. */
type Amendment = { kind: "committed" } | { kind: "copied"; copy: KeptTransaction };

/** One attempt's recovery of one sink. It runs before any writer opens, so what it writes precedes all newer output. */
export class Recovery {
  readonly #options: SinkOptions;
  readonly #cluster: Cluster;
  readonly #context: SinkContext;
  readonly #timeoutMs: number;
  /** The writers that have had a transaction written again. */
  readonly #setBack = new Set<string>();
  /** The keys of the transactions that are committed, as far as the checkpoint does not say so yet. */
  readonly #committed = new Set<string>();

  constructor(options: SinkOptions, cluster: Cluster, context: SinkContext, timeoutMs: number) {
    this.#options = options;
    this.#cluster = cluster;
    this.#context = context;
    this.#timeoutMs = timeoutMs;
  }

  async commit(pending: Pending): Promise<void> {
    const kept = isKept(pending) ? pending : undefined;
    // Its records lie before the copy of an earlier transaction, so they must be copied too, to stay in order.
    if (this.#setBack.has(writerOf(pending.id))) await abort(this.#cluster, pending.id);
    let fate: Fate = "committed";
    if (!(await commit(this.#cluster, pending))) {
      const amendments = await this.#amendments(pending);
      if (amendments.some(({ kind }) => kind === "committed")) return;
      fate = amendments.length > 0 ? "aborted" : await this.#fateOf(pending);
    }
    if (fate === "aborted" && kept) {
      this.#setBack.add(writerOf(pending.id));
      fate = await this.#writeAgain(kept);
    }
    if (fate === "committed") this.#committed.add(keyOf(pending));
    else if (this.#options.onLostTransaction === "warn") this.#context.warn(this.#lost(pending, fate).message);
    else throw this.#lost(pending, fate);
  }

  /** Notes the commits in the checkpoint, since a job may be resumed when Kafka has long forgotten them. */
  async noteCommits(): Promise<void> {
    try {
      for (const key of this.#committed) {
        await this.#context.store.amend(key, { kind: "committed" } satisfies Amendment);
        this.#committed.delete(key);
      }
    } catch (error) {
      this.#context.warn(`The output is committed, but a resumption must ask Kafka for that. ${messageOf(error)}`);
    }
  }

  async #fateOf(pending: Pending): Promise<Fate> {
    const fate = isKept(pending) ? await readBack(this.#cluster, pending) : "unknown";
    return fate === "unknown" ? fateByEpoch(this.#cluster, pending) : fate;
  }

  /**
   * Every attempt writes its copy under the same transactional id, and stores it in the checkpoint before it commits.
   * So once this attempt has taken the id over, no other can commit, and each copy that was committed is listed.
   */
  async #writeAgain(original: KeptTransaction): Promise<Fate> {
    const cluster = this.#cluster;
    const id = `${original.id}-copy-${original.epoch}`;
    const earlier = await this.#copiesOf(original);
    for (const copy of earlier) if (await commit(cluster, copy)) return "committed";
    // Nobody writes under this id without knowing that all copies before were aborted.
    const knownAborted = new Set((await isOpenOrAborted(cluster, id)) ? earlier.map(keyOf) : []);

    const transaction = await begin(cluster, id, this.#timeoutMs, false);
    for (const copy of await this.#copiesOf(original)) {
      const fate = knownAborted.has(keyOf(copy)) ? "aborted" : await readBack(cluster, copy);
      if (fate !== "aborted") return fate;
    }
    const copy = await this.#copy(original, transaction);
    await this.#context.store.amend(keyOf(original), { kind: "copied", copy } satisfies Amendment);
    if (!(await commit(cluster, copy))) throw abortedBeforeCommit(copy);
    this.#context.warn(`Kafka had aborted transaction "${original.id}". Its records have been written again.`);
    return "committed";
  }

  async #copy(original: KeptTransaction, transaction: Transaction): Promise<KeptTransaction> {
    const [cluster, library, { topic }] = [this.#cluster, await loadLibrary(), original];
    const producer = new Producer(cluster, topic, this.#options.compression, 0);
    let unsent: Message[] = [];
    let unsentBytes = 0;
    for (const name of original.kept) {
      const file = await this.#context.store.kept(name);
      const { batches, damage } = splitBatches(library, Buffer.from(file.buffer, file.byteOffset, file.length));
      if (damage)
        throw new MillraceError("CHECKPOINT_DAMAGED", { message: `A batch in ${name} is damaged: ${damage}.` });
      for (const batch of batches) {
        if (unsentBytes >= SEND_BYTES) {
          await producer.send(unsent, transaction);
          [unsent, unsentBytes] = [[], 0];
        }
        for (const record of recordsOf(library, batch)) {
          unsent.push(record);
          unsentBytes += boundOf(record);
        }
      }
    }
    await producer.send(unsent, transaction);
    const { id: topicId } = await cluster.retrying(`write to topic "${topic}"`, () => cluster.topic(topic));
    return { ...original, ...transaction, topicId, lastOffsets: producer.leaveTransaction() };
  }

  async #amendments(pending: Pending): Promise<Amendment[]> {
    return (await this.#context.store.amendments(keyOf(pending))) as Amendment[];
  }

  async #copiesOf(original: KeptTransaction): Promise<KeptTransaction[]> {
    return (await this.#amendments(original)).flatMap((each) => (each.kind === "copied" ? each.copy : []));
  }

  #lost(pending: Pending, fate: Fate): MillraceError {
    const topic = isKept(pending) ? pending.topic : this.#options.topic;
    const goOn = 'set onLostTransaction to "warn" for one start';
    if (fate === "unknown") {
      return new MillraceError("KAFKA_TRANSACTION_LOST", {
        message: `Kafka no longer knows how transaction "${pending.id}" ended, and that cannot be read back from topic "${topic}", so its records may never have been shown.`,
        fix: `If the sink may not read its topic, grant it Read. Otherwise start from an earlier savepoint, or to go on, ${goOn}.`,
      });
    }
    return new MillraceError("KAFKA_TRANSACTION_LOST", {
      message: `Transaction "${pending.id}" timed out after ${formatDuration(pending.timeoutMs)} or was aborted before its commit, so its records are missing from topic "${topic}". The release that took the checkpoint kept no copy of them.`,
      fix: `Start from an earlier savepoint, or to go on without them, ${goOn}.`,
    });
  }
}

/** The restart that follows discards all newer output, and then writes the transaction again. */
export function abortedBeforeCommit({ id }: Transaction): MillraceError {
  return new MillraceError("KAFKA_FENCED", {
    message: `Kafka aborted transaction "${id}" before its commit. Its records are kept, and a restart writes them again.`,
    fix: "If this repeats, raise transactionTimeout.",
    retry: "limited",
  });
}

function keyOf({ id, producerId, epoch }: Transaction): string {
  return `${id}/${producerId}/${epoch}`;
}
