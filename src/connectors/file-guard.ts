// How a job that a SQL session submitted is kept to the files that queries may touch.
import type { Disk } from "./file-sink/disk.ts";
import type { Store } from "./file-source/store.ts";
import type { DeclaredTable } from "./kit/index.ts";

export interface FileGuard {
  /** Throws for a file that must not be read. */
  check(path: string): void;
  store(store: Store): Store;
  disk(disk: Disk): Disk;
}

/** A worker adds the guard, from its own options. It is never stored. */
export interface GuardedTable extends DeclaredTable {
  guard?: FileGuard;
}
