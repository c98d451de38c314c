// What we ask of Kafka's transaction coordinators.
import { type Cluster, TRANSACTION } from "./cluster.ts";
import { answerOf } from "./errors.ts";

/** All that another process needs to commit. */
export interface Transaction {
  id: string;
  producerId: bigint;
  epoch: number;
  timeoutMs: number;
}

export type Fate = "committed" | "aborted" | "unknown";

interface Description {
  transactionState: string;
  transactionTimeoutMs: number;
  producerId: bigint;
  producerEpoch: number;
}

/** An id's epoch rises by at least this from one of our transactions to the next, and by at most this in an abort. */
export const STRIDE = 2;
/** Below any sink's timeout, so that an id shows who last took it over. */
const FENCING_TIMEOUT_MS = 999;

/** Takes an id over. `reused` says that it has had a transaction, which must have been committed. */
export async function begin(cluster: Cluster, id: string, timeoutMs: number, reused: boolean): Promise<Transaction> {
  if (reused) for (let step = 1; step < STRIDE; step++) await takeOver(cluster, id, timeoutMs);
  const { producerId, producerEpoch } = await takeOver(cluster, id, timeoutMs);
  return { id, producerId, epoch: producerEpoch, timeoutMs };
}

export async function addPartitions(
  cluster: Cluster,
  { id, producerId, epoch }: Transaction,
  name: string,
  partitions: number[],
): Promise<void> {
  const request = { transactionalId: id, producerId, producerEpoch: epoch, topics: [{ name, partitions }] };
  await cluster.retrying(`write to topic "${name}"`, () =>
    cluster.callCoordinator(TRANSACTION, id, "addPartitionsToTxnV3", [[request]]),
  );
}

export async function isOpen(cluster: Cluster, id: string): Promise<boolean> {
  return (await describe(cluster, id))?.transactionState === "Ongoing";
}

export async function isOpenOrAborted(cluster: Cluster, id: string): Promise<boolean> {
  return /Ongoing|Abort/.test((await describe(cluster, id))?.transactionState ?? "");
}

/** May be repeated. False if Kafka refuses: it has aborted the transaction, has forgotten it, or its id has moved on. */
export async function commit(cluster: Cluster, { id, producerId, epoch }: Transaction): Promise<boolean> {
  try {
    await cluster.retrying(`commit transaction "${id}"`, () =>
      cluster.callCoordinator(TRANSACTION, id, "endTxnV3", [id, producerId, epoch, true]),
    );
    return true;
  } catch (error) {
    const refusals = ["PRODUCER_FENCED", "INVALID_PRODUCER_EPOCH", "INVALID_TXN_STATE", "INVALID_PRODUCER_ID_MAPPING"];
    if (refusals.includes(answerOf(error) ?? "")) return false;
    throw error;
  }
}

/** For a pool's transaction whose commit was refused. We reuse an id only after its commit, and then go further than an abort does. */
export async function fateByEpoch(cluster: Cluster, { id, producerId, epoch, timeoutMs }: Transaction): Promise<Fate> {
  const now = await describe(cluster, id);
  if (now?.producerId !== producerId) return "unknown";
  const risen = now.producerEpoch - epoch;
  if (risen <= 0) return "aborted";
  if (/Abort|Fence/.test(now.transactionState)) return risen <= STRIDE ? "aborted" : "committed";
  if (now.transactionTimeoutMs === timeoutMs || risen === 1) return "committed";
  // Whoever takes over an open transaction aborts it, and then raises the epoch once more. We take over only open ones,
  // but an operator may have fenced the id at any time, and more than once.
  if (now.transactionTimeoutMs !== FENCING_TIMEOUT_MS) return "unknown";
  return risen <= STRIDE + 1 ? "aborted" : "committed";
}

/** Aborts the id's transaction, if it has one, and fences its producer. */
export async function abort(cluster: Cluster, id: string): Promise<void> {
  if (await isOpen(cluster, id)) await takeOver(cluster, id, FENCING_TIMEOUT_MS);
}

/** The ids that start with `prefix` and have an open transaction. */
export async function openIds(cluster: Cluster, prefix: string): Promise<string[]> {
  // A listing hides what this user may not see, and a broker that has just started may list nothing. This fails instead.
  await describe(cluster, prefix);
  return cluster.retrying("list the open transactions", async () => {
    const ids: string[] = [];
    for (const broker of (await cluster.metadata([])).brokers) {
      type Response = { transactionStates: { transactionalId: string }[] };
      const listed = await cluster.call<Response>(broker, "listTransactionsV0", [["Ongoing"], [], -1n, null]);
      ids.push(...listed.transactionStates.map(({ transactionalId }) => transactionalId));
    }
    return ids.filter((id) => id.startsWith(prefix));
  });
}

function takeOver(cluster: Cluster, id: string, timeoutMs: number): Promise<Description> {
  return cluster.retrying(`use the transactional id "${id}"`, () =>
    cluster.callCoordinator(TRANSACTION, id, "initProducerIdV4", [id, timeoutMs, -1n, -1]),
  );
}

function describe(cluster: Cluster, id: string): Promise<Description | undefined> {
  return cluster.retrying(`look up the transactional id "${id}"`, async () => {
    try {
      type Response = { transactionStates: Description[] };
      const response = await cluster.callCoordinator<Response>(TRANSACTION, id, "describeTransactionsV0", [[id]]);
      return response.transactionStates[0];
    } catch (error) {
      if (answerOf(error) === "TRANSACTIONAL_ID_NOT_FOUND") return undefined;
      throw error;
    }
  });
}
