import type { Cluster } from "./cluster.ts";
import { begin, type Transaction } from "./transactions.ts";

/** At 32,767 Kafka gives an id a new producer, and earlier commits could no longer be recognised. */
const LAST_EPOCH = 32_000;

/** One writer's transactional ids. It has as many as there are transactions that await their commit at one time. */
export class IdPool {
  readonly #cluster: Cluster;
  readonly #prefix: string;
  readonly #timeoutMs: number;
  readonly #free: string[] = [];
  /** The epoch of each id that is in use. */
  readonly #taken = new Map<string, number>();
  #made = 0;

  constructor(cluster: Cluster, prefix: string, timeoutMs: number) {
    this.#cluster = cluster;
    this.#prefix = prefix;
    this.#timeoutMs = timeoutMs;
  }

  async begin(): Promise<Transaction> {
    const free = this.#free.shift();
    const id = free ?? `${this.#prefix}${this.#made++}`;
    const transaction = await begin(this.#cluster, id, this.#timeoutMs, free !== undefined);
    this.#taken.set(id, transaction.epoch);
    return transaction;
  }

  /** Whether the transaction began here, and is not committed yet. */
  awaits({ id, epoch }: Transaction): boolean {
    return this.#taken.get(id) === epoch;
  }

  committed({ id, epoch }: Transaction): void {
    if (this.#taken.delete(id) && epoch < LAST_EPOCH) this.#free.push(id);
  }
}

/** What all ids of one pool start with. */
export function writerOf(id: string): string {
  return id.slice(0, id.lastIndexOf("-") + 1);
}
