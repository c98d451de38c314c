import type { CommitOutcome, Entry, EntryBackend, Operation } from "./backend.ts";
import { effectOf, withoutLock } from "./operations.ts";

/** Entries that end with their process, for jobs that are not recovered. */
export class MemoryEntries implements EntryBackend {
  readonly entries = new Map<string, Entry>();
  epoch: number;

  constructor(epoch: number) {
    this.epoch = epoch;
  }

  async get(key: string): Promise<Entry | undefined> {
    return this.entries.get(key);
  }

  async list(folder: string): Promise<Entry[]> {
    return [...this.entries.values()].filter(({ key }) => key.startsWith(`${folder}/`));
  }

  async commit(epoch: number, operations: readonly Operation[]): Promise<CommitOutcome> {
    if (epoch !== this.epoch) return { kind: "fenced" };
    const effect = effectOf((key) => this.entries.get(key), epoch, operations);
    if (effect.kind !== "applies") return effect;
    for (const [key, entry] of effect.changes) {
      if (entry) this.entries.set(key, entry);
      else this.entries.delete(key);
    }
    return { kind: "done" };
  }

  async release(epoch: number, keys: readonly string[]): Promise<void> {
    for (const key of keys) {
      const entry = this.entries.get(key);
      if (entry) this.entries.set(key, withoutLock(entry, epoch));
    }
  }
}
