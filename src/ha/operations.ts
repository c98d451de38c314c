// Works out what a transaction does to entries, without I/O.
import type { CommitOutcome, Entry, Operation } from "./backend.ts";

/** New entries by key. Undefined stands for a deleted one. */
export type EntryChanges = Map<string, Entry | undefined>;

/** What `operations` do to the entries that `read` shows, for backends that have no such operations of their own. */
export function effectOf(
  read: (key: string) => Entry | undefined,
  epoch: number,
  operations: readonly Operation[],
): { kind: "applies"; changes: EntryChanges } | Extract<CommitOutcome, { index: number }> {
  const changes: EntryChanges = new Map();
  for (const [index, operation] of operations.entries()) {
    const { key } = operation;
    const after = applyOperation(changes.has(key) ? changes.get(key) : read(key), epoch, operation);
    if (after === "conflict") return { kind: "conflict", index };
    if (operation.kind !== "absent") changes.set(key, after);
  }
  return { kind: "applies", changes };
}

function applyOperation(entry: Entry | undefined, epoch: number, operation: Operation): Entry | undefined | "conflict" {
  switch (operation.kind) {
    case "absent":
      return entry ? "conflict" : undefined;
    case "create":
      return entry ? "conflict" : { key: operation.key, value: operation.value, version: 0, locks: [] };
    case "update":
      if (!entry || entry.version !== operation.version) return "conflict";
      return { ...entry, value: operation.value, version: entry.version + 1 };
    case "delete":
      return entry?.locks.length === 0 ? undefined : "conflict";
    case "lock":
      return entry && !entry.locks.includes(epoch) ? { ...entry, locks: [...entry.locks, epoch] } : "conflict";
    case "unlock":
      return entry?.locks.includes(operation.epoch) ? withoutLock(entry, operation.epoch) : "conflict";
  }
}

export function withoutLock(entry: Entry, epoch: number): Entry {
  return { ...entry, locks: entry.locks.filter((holder) => holder !== epoch) };
}
