// The entries in memory, as of one file of the log. It decides what the next file holds, and does no I/O.
import { assert } from "../../base/assert.ts";
import type { Entry } from "../backend.ts";
import type { EntryChanges } from "../operations.ts";
import type { LogFile } from "./log-file.ts";

/** A snapshot is due once the log is this many times the size of its entries. */
const MAX_GROWTH = 4;
/** A small store is not worth a snapshot and a sweep at every other write. */
const MIN_FILES_PER_SNAPSHOT = 32;

/** A file with its name, and the length of its text. */
export interface NamedFile {
  name: string;
  size: number;
  file: LogFile;
}

export class LogReplica {
  #head: string | undefined;
  #snapshot = 0;
  readonly #folders = new Map<string, Map<string, Entry>>();
  #entriesSize = 0;
  /** The size of the files from the snapshot to the head. */
  #logSize = 0;
  #fileCount = 0;

  /** `entries` are those that no log holds yet. */
  constructor(entries: readonly Entry[] = []) {
    for (const entry of entries) this.#set(entry.key, entry);
  }

  /** The name of the last file that was applied. */
  get head(): string | undefined {
    return this.#head;
  }

  get(key: string, released: readonly number[]): Entry | undefined {
    const entry = this.#folders.get(folderOf(key))?.get(key);
    return entry && withoutLocks(entry, released);
  }

  list(folder: string): Entry[] {
    return [...(this.#folders.get(folder)?.values() ?? [])];
  }

  /**
   * The file that records `changes`. A snapshot is written only once three times its size has been superseded, so
   * snapshots add at most a third to the bytes of a change, however many entries there are.
   */
  next(sequence: number, released: number[], changes: EntryChanges): LogFile {
    const entries = [...changes.values()].filter((entry) => entry !== undefined);
    const overgrown = this.#fileCount >= MIN_FILES_PER_SNAPSHOT && this.#logSize > MAX_GROWTH * this.#entriesSize;
    if (this.#head && !overgrown) {
      const deleted = [...changes.keys()].filter((key) => !changes.get(key));
      return { parent: this.#head, snapshot: this.#snapshot, released, entries, deleted };
    }
    const kept = this.#all().flatMap((entry) => (changes.has(entry.key) ? [] : withoutLocks(entry, released)));
    return { snapshot: sequence, released: [], entries: [...kept, ...entries], deleted: [] };
  }

  apply({ name, size, file }: NamedFile): void {
    if (file.parent === undefined) {
      this.#folders.clear();
      [this.#entriesSize, this.#logSize, this.#fileCount] = [0, 0, 0];
    } else assert(file.parent === this.#head, "a log file was applied out of order");
    if (file.released.length > 0) {
      for (const entry of this.#all()) this.#set(entry.key, withoutLocks(entry, file.released));
    }
    for (const entry of file.entries) this.#set(entry.key, entry);
    for (const key of file.deleted) this.#set(key, undefined);
    this.#head = name;
    this.#snapshot = file.snapshot;
    this.#logSize += size;
    this.#fileCount++;
  }

  #all(): Entry[] {
    return [...this.#folders.keys()].flatMap((folder) => this.list(folder));
  }

  #set(key: string, entry: Entry | undefined): void {
    const folder = this.#folders.get(folderOf(key)) ?? new Map<string, Entry>();
    this.#folders.set(folderOf(key), folder);
    this.#entriesSize += sizeOf(entry) - sizeOf(folder.get(key));
    if (entry) folder.set(key, entry);
    else folder.delete(key);
  }
}

function folderOf(key: string): string {
  return key.split("/")[0];
}

function sizeOf(entry: Entry | undefined): number {
  return entry ? JSON.stringify(entry).length : 0;
}

function withoutLocks(entry: Entry, epochs: readonly number[]): Entry {
  return epochs.length === 0 ? entry : { ...entry, locks: entry.locks.filter((epoch) => !epochs.includes(epoch)) };
}
