// What checkpoints store of a transaction that awaits its commit.
import { assertReadable } from "./errors.ts";
import type { Transaction } from "./transactions.ts";

export const PENDING_FORMAT = 2;

export interface KeptTransaction extends Transaction {
  format: number;
  topic: string;
  topicId: string;
  /** The transaction's last record in each partition. The marker that tells how it ended comes after that. */
  lastOffsets: [partition: number, offset: number][];
  /** The names under which the sink's store keeps its record batches, in order. */
  kept: string[];
}

/** Format 1 is the bare transaction, which can be committed but not written again. */
export type Pending = KeptTransaction | Transaction;

export function isKept(pending: Pending): pending is KeptTransaction {
  if (!("format" in pending)) return false;
  assertReadable(`Kafka transaction "${pending.id}"`, pending.format, PENDING_FORMAT);
  return true;
}
