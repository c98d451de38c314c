// Learns how a transaction ended from the marker that Kafka put behind its records.

import { isMillraceError } from "../kit/index.ts";
import type { Cluster, Partition } from "./cluster.ts";
import { Fetcher, READ_UNCOMMITTED } from "./fetcher.ts";
import { loadLibrary } from "./load-library.ts";
import { offsetAt } from "./offsets.ts";
import type { KeptTransaction } from "./pending.ts";
import { positionAt } from "./position.ts";
import { markerOf } from "./record-batch.ts";
import { type Fate, STRIDE } from "./transactions.ts";

/** "unknown" if no partition has the marker any more, or this user may not read the topic. */
export async function readBack(cluster: Cluster, transaction: KeptTransaction): Promise<Fate> {
  const { topic, topicId, lastOffsets } = transaction;
  try {
    if (!(await cluster.retrying(`read topic "${topic}"`, () => cluster.stillHas(topic, topicId)))) return "unknown";
    for (const [partition, offset] of lastOffsets) {
      const fate = await markerAfter(cluster, { topic, partition }, offset, transaction);
      if (fate !== "unknown") return fate;
    }
  } catch (error) {
    if (!["KAFKA_DENIED", "KAFKA_NO_TOPIC"].some((code) => isMillraceError(error, code))) throw error;
  }
  return "unknown";
}

/** It reads uncommitted, since any older transaction that is still open would hide the marker from a committed read. */
async function markerAfter(cluster: Cluster, place: Partition, offset: number, sought: KeptTransaction): Promise<Fate> {
  const library = await loadLibrary();
  const fetcher = new Fetcher(cluster, READ_UNCOMMITTED);
  const first = await offsetAt(cluster, place, "earliest", READ_UNCOMMITTED);
  const end = await offsetAt(cluster, place, "latest", READ_UNCOMMITTED);
  for (let position = positionAt(sought.topicId, Math.max(offset + 1, first.offset)); position.offset < end.offset; ) {
    const fetched = await fetcher.batches(place, position);
    if (fetched.kind !== "batches" || fetched.batches.length === 0) break;
    const next = fetched.batches.find(({ producerId }) => producerId === sought.producerId);
    if (next) {
      // If the marker has been deleted, this batch belongs to a later transaction of the same id, with a higher epoch.
      const [marker, risen] = [markerOf(library, next), next.producerEpoch - sought.epoch];
      if (marker === "committed" && risen === 0) return marker;
      return marker === "aborted" && risen >= 0 && risen <= STRIDE ? marker : "unknown";
    }
    position = fetched.next;
  }
  return "unknown";
}
