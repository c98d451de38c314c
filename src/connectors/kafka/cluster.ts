// Routes requests to a Kafka cluster's brokers, and repeats those whose failure may pass.
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../kit/index.ts";
import { answerOf, explain, mayPass } from "./errors.ts";
import type { Api, Connection } from "./library.ts";
import { loadLibrary } from "./load-library.ts";
import { type Address, addressesOf } from "./options.ts";
import type { KafkaConnection } from "./types.ts";

export interface Partition {
  topic: string;
  partition: number;
}

interface Metadata {
  brokers: (Address & { nodeId: number })[];
  topics: {
    name: string;
    topicId: string;
    isInternal: boolean;
    partitions: { partitionIndex: number; leaderId: number; leaderEpoch: number }[];
  }[];
}

/** A change of leader is ridden out. A longer outage restarts the job, which shows it to the operator. */
const PATIENCE_MS = 10_000;
/** A broker may not yet have heard of a topic that was just created. */
const NO_TOPIC_PATIENCE_MS = 1_500;
const METADATA_AGE_MS = 60_000;
const LEADER_NOT_AVAILABLE = 5;
export const GROUP = 0;
export const TRANSACTION = 1;

/** Connections to one Kafka cluster, and what is known of who leads what. It closes when `signal` aborts. */
export class Cluster {
  readonly #options: KafkaConnection;
  readonly #signal: AbortSignal;
  readonly #seeds: Address[];
  readonly #connections = new Map<string, { connection: Connection; ready: Promise<void>; settled: boolean }>();
  readonly #topics = new Map<string, { askedMs: number; metadata: Promise<Metadata> }>();
  readonly #coordinators = new Map<string, Address>();
  /** The topics that are known to have existed. If a broker denies one of these, it is no slip in the job's options. */
  readonly #seen = new Set<string>();
  #brokers: Address[] = [];

  constructor(options: KafkaConnection, signal: AbortSignal) {
    this.#options = options;
    this.#signal = signal;
    this.#seeds = addressesOf(options.brokers);
    signal.addEventListener("abort", () => this.#close(), { once: true });
  }

  /** Repeats `work` while its failure may pass. `doing` completes "Could not …". */
  async retrying<T>(doing: string, work: () => Promise<T>): Promise<T> {
    const startedMs = performance.now();
    let topicMissingSinceMs: number | undefined;
    for (let delayMs = 5; ; delayMs = Math.min(delayMs * 2, 500)) {
      try {
        return await work();
      } catch (error) {
        this.#signal.throwIfAborted();
        const answer = answerOf(error);
        const nowMs = performance.now();
        // Only a run of such answers shows that a topic is missing, so the time that other failures took does not count.
        topicMissingSinceMs = answer === "UNKNOWN_TOPIC_OR_PARTITION" ? (topicMissingSinceMs ?? nowMs) : undefined;
        const isNewName = topicMissingSinceMs !== undefined && this.#namesUnseenTopic(error);
        const waitedMs = nowMs - (topicMissingSinceMs ?? startedMs);
        if (!mayPass(error) || waitedMs > (isNewName ? NO_TOPIC_PATIENCE_MS : PATIENCE_MS))
          throw explain(error, doing, String(this.#options.brokers), !isNewName);
        if (answer !== "CONCURRENT_TRANSACTIONS") {
          this.#topics.clear();
          this.#coordinators.clear();
        }
        await sleep(delayMs);
      }
    }
  }

  /** A broker answers a connection's requests in turn, so those that wait for data take a `lane` of their own. */
  async call<Response>(address: Address, api: Api, args: unknown[], lane = ""): Promise<Response> {
    const library = await loadLibrary();
    this.#signal.throwIfAborted();
    const name = `${address.host}:${address.port}/${lane}`;
    let entry = this.#connections.get(name);
    if (!entry || (entry.settled && !entry.connection.isConnected())) {
      entry?.connection.socket?.destroy();
      const { tls, sasl } = this.#options;
      const connection = new library.Connection("millrace", { tls: tls === true ? {} : tls || undefined, sasl });
      // The requests that it fails report it.
      connection.on("error", ignore);
      const opened = { connection, ready: connection.connect(address.host, address.port), settled: false };
      opened.ready = opened.ready.finally(() => {
        opened.settled = true;
      });
      entry = opened;
      this.#connections.set(name, entry);
    }
    await entry.ready;
    return (await library[api].api.async(entry.connection, ...args)) as Response;
  }

  async callCoordinator<Response>(kind: number, key: string, api: Api, args: unknown[]): Promise<Response> {
    let address = this.#coordinators.get(`${kind}:${key}`);
    if (!address) {
      [address] = (await this.#callAny<{ coordinators: Address[] }>("findCoordinatorV3", [kind, [key]])).coordinators;
      this.#coordinators.set(`${kind}:${key}`, address);
    }
    return this.call(address, api, args);
  }

  /** Asks anew. Null stands for all topics. */
  async metadata(topics: string[] | null): Promise<Metadata> {
    const metadata = await this.#callAny<Metadata>("metadataV12", [topics, false]).catch((error) => {
      // One partition without a leader must not hide the others.
      const harmless = ({ apiId }: { apiId?: string }): boolean => /_NOT_AVAILABLE$/.test(apiId ?? "");
      if (error.response && error.errors.every(harmless)) return error.response as Metadata;
      throw error;
    });
    this.#brokers = metadata.brokers;
    for (const { name } of metadata.topics) this.#seen.add(name);
    return metadata;
  }

  async topic(name: string): Promise<{ id: string; partitionCount: number }> {
    const [{ topicId, partitions }] = (await this.#known(name)).topics;
    if (partitions.length === 0) throw await protocolError(LEADER_NOT_AVAILABLE);
    return { id: topicId, partitionCount: partitions.length };
  }

  /** False if the topic with this id has been deleted, and another has its name. */
  async stillHas(name: string, id: string): Promise<boolean> {
    this.#seen.add(name);
    if ((await this.topic(name)).id === id) return true;
    // The id may be newer than what is known here.
    this.#topics.delete(name);
    return (await this.topic(name)).id === id;
  }

  async leaderOf({ topic, partition }: Partition): Promise<{ address: Address; epoch: number }> {
    const { brokers, topics } = await this.#known(topic);
    const found = topics[0].partitions.find(({ partitionIndex }) => partitionIndex === partition);
    const address = brokers.find(({ nodeId }) => nodeId === found?.leaderId);
    if (!found || !address) throw await protocolError(LEADER_NOT_AVAILABLE);
    return { address, epoch: found.leaderEpoch };
  }

  /** Every other request about a topic follows an answer to a request for its metadata. */
  #namesUnseenTopic(error: unknown): boolean {
    const { response } = error as { response?: Partial<Metadata> };
    return response?.brokers !== undefined && (response.topics ?? []).some(({ name }) => !this.#seen.has(name));
  }

  #known(topic: string): Promise<Metadata> {
    let entry = this.#topics.get(topic);
    if (!entry || performance.now() - entry.askedMs > METADATA_AGE_MS) {
      entry = { askedMs: performance.now(), metadata: this.metadata([topic]) };
      this.#topics.set(topic, entry);
    }
    return entry.metadata;
  }

  async #callAny<Response>(api: Api, args: unknown[]): Promise<Response> {
    let failure: unknown;
    for (const address of [...this.#brokers, ...this.#seeds]) {
      try {
        return await this.call<Response>(address, api, args);
      } catch (error) {
        if (answerOf(error) || !mayPass(error)) throw error;
        failure = error;
      }
    }
    throw failure;
  }

  #close(): void {
    for (const { connection } of this.#connections.values()) connection.close().catch(ignore);
    this.#connections.clear();
  }
}

export async function protocolError(code: number): Promise<Error> {
  return new (await loadLibrary()).ProtocolError(code);
}
