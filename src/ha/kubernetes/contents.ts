// The ConfigMap's data: the lease, and the pointer to the log of entries. docs/formats.md describes both.
import type { Entry } from "../backend.ts";
import type { Lease } from "../lease.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";
import type { ConfigMap } from "./client.ts";
import { parseJson } from "./connection.ts";
import { damagedPointer } from "./errors.ts";
import { isLogFileName } from "./log-file.ts";

const LEASE_KEY = "lease";
const POINTER_KEY = "log";
/** Format 1 keeps the entry `folder/name` in the ConfigMap itself, under `folder.name`. */
const INLINE_KEY = /^(jobs|results|archives|catalog)\./;
const INLINE_FORMAT = 1;
/**
 * The lease has this format from the swap that sets the first pointer. A release that knows only format 1 would see no
 * entries, and sweep away the files of every job. It reads the lease before anything else, and so refuses instead.
 */
const LOG_FORMAT = 2;

export interface StoredLease extends Lease {
  /** Epochs up to this one were given out by a ConfigMap that has been deleted. A term that has one is over. */
  spentEpoch?: number;
}

export interface Pointer {
  /** The name of the log's last file. */
  head: string;
  /** Epochs whose locks are released, though the log does not say so yet. */
  released: number[];
}

/** Where the entries are: in a log, or else in the ConfigMap, whose uid will name the log. */
export type Root = Pointer | { uid: string; inline: Entry[] };

export function isSpent({ epoch, spentEpoch = 0 }: StoredLease): boolean {
  return epoch <= spentEpoch;
}

export function leaseIn(object: ConfigMap, place: string): StoredLease {
  const text = object.data?.[LEASE_KEY];
  if (text === undefined) return { epoch: 0 };
  return decodeStored<StoredLease>(
    `the lease in ${place}`,
    text,
    ({ epoch, holder }) =>
      Number.isInteger(epoch) && (!holder || (Number.isInteger(holder.renewals) && holder.leaseMs > 0)),
    { newest: LOG_FORMAT },
  );
}

/** A copy of the ConfigMap's data to work on. */
export class Contents {
  readonly data: Record<string, string>;
  /** Whether there is anything to write. */
  changed = false;
  readonly #uid: string;
  readonly #place: string;
  #lease: StoredLease;
  #format: number;

  constructor(object: ConfigMap | undefined, lease: StoredLease, place: string) {
    this.data = { ...object?.data };
    this.#uid = object?.metadata.uid ?? "";
    this.#place = place;
    this.#lease = lease;
    // A lease that has outlived its pointer keeps its format, so that the loss does not pass for an empty store.
    const { format } = (parseJson(this.data[LEASE_KEY] ?? "") ?? {}) as { format?: unknown };
    this.#format = format === LOG_FORMAT || POINTER_KEY in this.data ? LOG_FORMAT : INLINE_FORMAT;
  }

  get lease(): StoredLease {
    return this.#lease;
  }

  setLease(lease: StoredLease): void {
    this.#lease = lease;
    this.data[LEASE_KEY] = encodeStored(lease, this.#format);
    this.changed = true;
  }

  /** Whether `epoch` is the latest, and so may write. */
  admits(epoch: number): boolean {
    return this.#lease.epoch === epoch && !isSpent(this.#lease);
  }

  get holdsEntries(): boolean {
    return this.#inlineKeys().length > 0;
  }

  root(): Root {
    if (this.#format === INLINE_FORMAT) {
      return { uid: this.#uid, inline: this.#inlineKeys().map((key) => inlineEntry(key, this.data[key])) };
    }
    return decodeStored<Pointer>(
      `the pointer in ${this.#place}`,
      this.data[POINTER_KEY] ?? "",
      ({ head, released }) => isLogFileName(head) && released.every(Number.isInteger),
      { newest: LOG_FORMAT, damaged: () => damagedPointer(this.#place) },
    );
  }

  /** The first pointer replaces the inline entries, which its log must hold. */
  setPointer(pointer: Pointer): void {
    for (const key of this.#inlineKeys()) delete this.data[key];
    this.#format = LOG_FORMAT;
    this.data[POINTER_KEY] = encodeStored(pointer, LOG_FORMAT);
    this.setLease(this.#lease);
  }

  #inlineKeys(): string[] {
    return this.#format === INLINE_FORMAT ? Object.keys(this.data).filter((key) => INLINE_KEY.test(key)) : [];
  }
}

/**
 * An entry that a ConfigMap of format 1 holds. Its text is a line of JSON with its version and locks, followed by its
 * value.
 */
function inlineEntry(dataKey: string, text: string): Entry {
  const key = dataKey.replace(".", "/");
  const end = text.indexOf("\n");
  const { version, locks } = (parseJson(text.slice(0, Math.max(end, 0))) ?? {}) as Partial<Entry>;
  if (typeof version === "number" && Array.isArray(locks)) return { key, value: text.slice(end + 1), version, locks };
  // Damage is left for the reader of the value to find, so that one job fails alone and can still be removed.
  return { key, value: text, version: 0, locks: [] };
}
