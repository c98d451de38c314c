// Changes entries on behalf of one term.
import { ignore } from "../../base/deferred.ts";
import { isMillraceError } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import { Outage } from "../../base/outage.ts";
import { retry } from "../../base/retry.ts";
import type { Entry, EntryBackend, Operation } from "../backend.ts";
import type { Term } from "../leader-services.ts";
import { effectOf } from "../operations.ts";
import { GroupCommit } from "./group-commit.ts";

/** Gives the operations that make `entry` as it should be: none if it already is. It may throw to give up. */
export type EntryEdit = (entry: Entry | undefined) => Operation[];

/** The backend as one term sees it: every call is retried until its outcome is known, or the term ends. */
export class FencedEntries {
  readonly term: Term;
  readonly writes: GroupCommit;
  readonly #backend: EntryBackend;
  readonly #outage: Outage;
  /** Only this term writes, so what it last saw of an entry is nearly always current. */
  readonly #known = new Map<string, Entry>();
  readonly #busy = new Map<string, Promise<unknown>>();

  constructor(backend: EntryBackend, term: Term, log: Log) {
    this.term = term;
    this.writes = new GroupCommit(backend, term);
    this.#backend = backend;
    this.#outage = new Outage(log, "The job store");
  }

  async list(folder: string): Promise<Omit<Entry, "locks">[]> {
    const entries = await this.persist(() => this.#backend.list(folder));
    for (const entry of entries) this.#known.set(entry.key, { ...entry, locks: [] });
    return entries;
  }

  /** Changes to one key happen in the order of their calls. Resolves to the entry as it then is. */
  change(key: string, edit: EntryEdit, { reread = false, canWait = false } = {}): Promise<Entry | undefined> {
    const run = (): Promise<Entry | undefined> => this.#change(key, edit, reread, canWait);
    const result = this.#busy.get(key)?.then(run) ?? run();
    const turn: Promise<unknown> = result
      .catch(ignore)
      .then(() => this.#busy.get(key) === turn && this.#busy.delete(key));
    this.#busy.set(key, turn);
    return result;
  }

  /** Retries through outages of the backend or of storage. An error that says retrying is useless is thrown. */
  async persist<T>(work: () => Promise<T>): Promise<T> {
    const result = await retry(this.term.scope, work, {
      failed: (error) => {
        // A wrong s3.endpoint is mended by starting this process anew, and the stored jobs must still be there then.
        if (isMillraceError(error) && error.retry === "never" && error.code !== "STORAGE_WRONG_REGION") throw error;
        if (error !== CONFLICT) this.#outage.failed(error);
      },
    });
    this.#outage.ended();
    return result;
  }

  #change(key: string, edit: EntryEdit, reread: boolean, canWait: boolean): Promise<Entry | undefined> {
    let unsure = reread;
    return this.persist(async () => {
      const entry = unsure ? await this.#backend.get(key) : this.#known.get(key);
      const operations = edit(entry);
      if (operations.length === 0 && !unsure) return entry;
      unsure = true;
      // The operations are written even if there is nothing left to do. What we have just read may be the work of a
      // newer leader that wanted the same, such as the next attempt, and only the fence can tell.
      const outcome = await this.writes.write(operations, { canWait });
      if (outcome === "conflict") throw CONFLICT;

      const own = operations.filter((operation) => operation.key === key);
      const effect = effectOf(() => entry, this.term.session.epoch, own);
      const after = effect.kind === "applies" && effect.changes.has(key) ? effect.changes.get(key) : entry;
      if (after) this.#known.set(key, after);
      else this.#known.delete(key);
      return after;
    });
  }
}

const CONFLICT = new Error("the entry was not as expected");
