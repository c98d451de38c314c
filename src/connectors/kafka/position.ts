// What checkpoints store of a partition, and of how far it has been read.
import type { Partition } from "./cluster.ts";
import { assertReadable } from "./errors.ts";

export const POSITION_FORMAT = 2;
export const NO_EPOCH = -1;

export interface PartitionSplit extends Partition {
  id: string;
  /** The topic in which `start` and `end` were looked up. Splits of format 1 lack it. */
  topicId?: string;
  /** The offset to start at. Without it, reading starts at whatever is earliest by then. */
  start?: number;
  startEpoch?: number;
  end?: number;
}

/** An offset names a record only within one topic of that name, and one history of its log. */
export interface Position {
  format: number;
  topicId: string;
  /** The next to read. */
  offset: number;
  /** The leader epoch of the last batch that was read, or `NO_EPOCH`. */
  leaderEpoch: number;
}

/** Format 1 is the offset alone. */
export type StoredPosition = Position | number;

export function positionAt(topicId: string, offset: number, leaderEpoch = NO_EPOCH): Position {
  return { format: POSITION_FORMAT, topicId, offset, leaderEpoch };
}

/** A position of format 1 is taken to lie in the topic `topicId`. */
export function positionFrom(stored: StoredPosition, topicId: string): Position {
  if (typeof stored === "number") return positionAt(topicId, stored);
  assertReadable("The position of a Kafka source", stored.format, POSITION_FORMAT);
  return stored;
}
