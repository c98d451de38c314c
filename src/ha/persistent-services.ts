// Opens a term's stores, on a backend or in memory.
import { ignore } from "../base/deferred.ts";
import type { Log } from "../base/log.ts";
import { retry } from "../base/retry.ts";
import type { Scope } from "../base/scope.ts";
import { MemoryStorage } from "../storage/memory.ts";
import type { Storage } from "../storage/storage.ts";
import type { EntryBackend } from "./backend.ts";
import type { Term } from "./leader-services.ts";
import { MemoryEntries } from "./memory-entries.ts";
import { BlobStore } from "./stores/blob-store.ts";
import { FencedEntries } from "./stores/fenced-entries.ts";
import { JobGraphStore } from "./stores/job-graph-store.ts";
import { JobResultStore } from "./stores/job-result-store.ts";
import { ProgressStore } from "./stores/progress-store.ts";
import { ResultArchive } from "./stores/result-archive.ts";

/** A term's stores. Every write through them is fenced by the term that opened them. */
export interface JobStores {
  graphs: JobGraphStore;
  progress: ProgressStore;
  results: JobResultStore;
  blobs: BlobStore;
  /** Retries `work` through an outage, for as long as the term lasts. */
  persist<T>(work: () => Promise<T>): Promise<T>;
}

/** What is kept about jobs. It elects nobody: that is for `LeaderServices`. */
export interface PersistentServices {
  /** Where checkpoints go unless a job says otherwise. Undefined if jobs do not outlive their leader. */
  readonly checkpointRoot: string | undefined;
  open(term: Term): JobStores;
  /** Resolves once the terms that have ended hold no lock. */
  released(): Promise<void>;
}

/** Jobs end with their leader's term, and cost no backend anything. */
export function volatileServices(log: Log): PersistentServices {
  return {
    checkpointRoot: undefined,
    open: (term) => openStores(term, new MemoryEntries(term.session.epoch), new MemoryStorage(), "", log),
    released: async () => {},
  };
}

/** Small entries in `backend`, payloads under `folder`. `scope` is the process's, which outlives each term. */
export function durableServices(
  scope: Scope,
  backend: EntryBackend,
  storage: Storage,
  folder: string,
  log: Log,
): PersistentServices {
  const releasing = new Set<Promise<unknown>>();
  return {
    checkpointRoot: `${folder}/checkpoints`,
    open(term) {
      const stores = openStores(term, backend, storage, folder, log);
      // A leader often steps down because it is cut off, while its ZooKeeper session, and so its locks, live on.
      term.scope.onClose(() => {
        const release: Promise<unknown> = retry(scope, () => stores.graphs.release())
          .catch(ignore)
          .then(() => releasing.delete(release));
        releasing.add(release);
      });
      return stores;
    },
    released: async () => void (await Promise.all(releasing)),
  };
}

function openStores(term: Term, backend: EntryBackend, storage: Storage, folder: string, log: Log): JobStores {
  const entries = new FencedEntries(backend, term, log);
  return {
    graphs: new JobGraphStore(entries, backend),
    progress: new ProgressStore(entries),
    results: new JobResultStore(
      entries,
      new ResultArchive(entries, storage, `${folder}/results`),
      backend.cleanResultLimit,
    ),
    blobs: new BlobStore(storage, `${folder}/blobs`, term.session.epoch),
    persist: (work) => entries.persist(work),
  };
}
