import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import type { Database, RootDatabase, Transaction } from "lmdb";
import { storageFailure } from "../../storage/storage.ts";
import { ByteReader, ByteWriter } from "../codec/bytes.ts";
import { isInt32, readValue, writeValue } from "../codec/general.ts";
import type { Key } from "./keys.ts";
import type { KeyTimers } from "./timers.ts";

/** LMDB limits the length of a key. A longer one is replaced by its SHA-256. */
const LONGEST_KEY_BYTES = 256;

/** It has a third item if the key has state. */
export type DiskEntry = [key: Key, timers: KeyTimers, value?: unknown];

type Bytes = Database<Buffer, Buffer>;

/** A table's working copy in LMDB. It is scratch space: never synced, and never opened again. */
export class DiskStore {
  readonly #folder: string;
  readonly #root: RootDatabase;
  /** By key group and key. */
  readonly #entries: Bytes;
  /** Keys by their earliest timer. An entry may be out of date, which costs a look at its key. */
  readonly #timers: Bytes;
  /** State files that wait for the next snapshot. */
  readonly #spool: Database<Buffer, number>;
  readonly #key = new ByteWriter();
  readonly #value = new ByteWriter();

  constructor(directory: string) {
    const { open }: typeof import("lmdb") = createRequire(import.meta.url)("lmdb");
    try {
      mkdirSync(directory, { recursive: true });
      this.#folder = mkdtempSync(join(directory, "millrace-state-"));
      this.#root = open({
        path: this.#folder,
        noSubdir: false,
        noSync: true,
        overlappingSync: false,
      });
    } catch (error) {
      throw storageFailure("keep state in", directory, error);
    }
    this.#entries = this.#root.openDB("entries", { keyEncoding: "binary", encoding: "binary" });
    this.#timers = this.#root.openDB("timers", { keyEncoding: "binary", encoding: "binary" });
    this.#spool = this.#root.openDB("spool", { encoding: "binary" });
    // The open files stay usable, and are gone with the process however it ends.
    if (process.platform !== "win32") rmSync(this.#folder, { recursive: true });
  }

  /** All changes belong in here. */
  write(changes: () => void): void {
    try {
      this.#root.transactionSync(changes);
    } catch (error) {
      throw typeof (error as { code?: unknown }).code === "number"
        ? storageFailure("keep state in", this.#folder, error)
        : error;
    }
  }

  get(group: number, key: Key): DiskEntry | undefined {
    const bytes = this.#entries.getBinaryFast(this.#keyOf(group, key));
    return bytes && decode<DiskEntry>(bytes);
  }

  put(group: number, entry: DiskEntry): void {
    this.#entries.putSync(this.#keyOf(group, entry[0]), this.#encode(entry));
  }

  remove(group: number, key: Key): void {
    this.#entries.removeSync(this.#keyOf(group, key));
  }

  noteTimer(time: number, key: Key): void {
    this.#timers.putSync(Buffer.concat([sortable(time), this.#keyOf(0, key)]), this.#encode([time, key]));
  }

  /** Removes up to `limit` notes at or before `time`, and gives their keys and the time of the next note. */
  takeTimers(time: number, limit: number): { keys: Key[]; next: number | undefined } {
    const notes = [...this.#timers.getRange({ limit: limit + 1 })].map(({ key, value }) => ({
      key,
      note: decode<[number, Key]>(value),
    }));
    const due = notes.slice(0, limit).filter(({ note }) => note[0] <= time);
    this.write(() => {
      for (const { key } of due) this.#timers.removeSync(key);
    });
    return { keys: due.map(({ note }) => note[1]), next: notes[due.length]?.note[0] };
  }

  spool(number: number, file: Buffer): void {
    this.#spool.putSync(number, file);
  }

  unspool(number: number): void {
    this.#spool.removeSync(number);
  }

  /** The store as it is now, until `done` is called on it. */
  view(): Transaction {
    this.#root.resetReadTxn();
    return this.#root.useReadTransaction();
  }

  spooled(transaction: Transaction, number: number): Uint8Array {
    return this.#spool.get(number, { transaction }) as Uint8Array;
  }

  *entriesOf(transaction: Transaction, group: number): Generator<DiskEntry> {
    const [start, end] = [group, group + 1].map((each) => Buffer.of(each >> 8, each & 0xff));
    for (const { value } of this.#entries.getRange({ start, end, transaction })) yield decode<DiskEntry>(value);
  }

  async close(): Promise<void> {
    await this.#root.close();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  /** Integers are big-endian, so that neighbours share a page. */
  #keyOf(group: number, key: Key): Buffer {
    const out = this.#key;
    out.length = 0;
    out.u8(group >> 8);
    out.u8(group & 0xff);
    if (isInt32(key)) {
      out.u8(0xfe);
      const at = out.reserve(4);
      out.view.setInt32(at, key);
    } else writeValue(out, key);
    if (out.length <= LONGEST_KEY_BYTES) return out.bytes();
    return Buffer.concat([
      out.buffer.subarray(0, 2),
      Buffer.of(0xff),
      createHash("sha256").update(out.bytes()).digest(),
    ]);
  }

  #encode(value: unknown): Buffer {
    this.#value.length = 0;
    writeValue(this.#value, value, -1);
    return this.#value.bytes();
  }
}

function decode<T>(bytes: Uint8Array): T {
  return readValue(new ByteReader(bytes), -1) as T;
}

/** Bytes that sort as the numbers do. */
function sortable(time: number): Buffer {
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeDoubleBE(time + 0);
  if (time >= 0) bytes[0] ^= 0x80;
  else for (let at = 0; at < 8; at++) bytes[at] ^= 0xff;
  return bytes;
}
