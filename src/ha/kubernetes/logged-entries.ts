// The entries, as a log in storage. A commit writes one file, which counts once a fenced swap has pointed the ConfigMap
// at it. etcd keeps every revision of an object for minutes, so the ConfigMap must stay small.
import { isDeepStrictEqual } from "node:util";
import { ignore } from "../../base/deferred.ts";
import { isMillraceError } from "../../base/errors.ts";
import type { CommitOutcome, Entry, Operation } from "../backend.ts";
import { type EntryChanges, effectOf } from "../operations.ts";
import type { Root } from "./contents.ts";
import { contended, type Target } from "./errors.ts";
import { logOf, sequenceOf } from "./log-file.ts";
import type { LogFolder } from "./log-folder.ts";
import { LogReplica } from "./log-replica.ts";
import type { Transactions } from "./transactions.ts";

const MAX_TRIES = 8;

export class LoggedEntries {
  readonly #target: Target;
  readonly #transactions: Transactions;
  readonly #files: LogFolder;
  /** The root as last read or swapped. `#replica` has its entries. */
  #root: Root = { uid: "", inline: [] };
  #replica = new LogReplica();
  /** The epoch whose last swap is known to have succeeded. Its next commit needs no read. */
  #writer: number | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #nextRead: Promise<unknown> | undefined;

  constructor(target: Target, transactions: Transactions, files: LogFolder) {
    this.#target = target;
    this.#transactions = transactions;
    this.#files = files;
  }

  async get(key: string): Promise<Entry | undefined> {
    await this.#read();
    return this.#entry(key);
  }

  async list(folder: string): Promise<Entry[]> {
    await this.#read();
    return this.#replica.list(folder);
  }

  /** Even with no operations, a commit moves the entries that the ConfigMap holds to a log. */
  commit(epoch: number, operations: readonly Operation[]): Promise<CommitOutcome> {
    return this.#inTurn(async () => {
      for (let tries = 0; tries < MAX_TRIES; tries++) {
        const outcome = await this.#tryCommit(epoch, operations);
        if (outcome) return outcome;
      }
      throw contended(this.#target);
    });
  }

  /**
   * Notes the release in the pointer, for the next commit to record. A deposed leader could not outrun its successor in
   * the log.
   */
  release(epoch: number): Promise<void> {
    return this.#transactions.run("other", (contents) => {
      const root = contents.root();
      // Taking a lock would have started a log.
      if (!("head" in root) || root.released.includes(epoch)) return;
      contents.setPointer({ ...root, released: [...root.released, epoch] });
    });
  }

  /** One try at a commit. Undefined if it has to be worked out again, on what is stored now. */
  async #tryCommit(epoch: number, operations: readonly Operation[]): Promise<CommitOutcome | undefined> {
    const reads = this.#writer !== epoch;
    this.#writer = undefined;
    if (reads && (await this.#catchUp(epoch)) === "fenced") return { kind: "fenced" };

    const effect = effectOf((key) => this.#entry(key), epoch, operations);
    // With no swap to prove that the replica was current, an answer has to rest on a read.
    if (effect.kind !== "applies") return reads ? effect : undefined;
    const migrates = "inline" in this.#root && this.#root.inline.length > 0;
    if (effect.changes.size === 0 && !migrates) return reads ? { kind: "done" } : undefined;
    return this.#append(epoch, effect.changes);
  }

  async #append(epoch: number, changes: EntryChanges): Promise<CommitOutcome | undefined> {
    const root = this.#root;
    const [log, sequence] = "head" in root ? [logOf(root.head), sequenceOf(root.head) + 1] : [root.uid, 1];
    const file = this.#replica.next(sequence, this.#released(), changes);
    const written = await this.#files.write({ log, sequence, epoch }, file);

    // Whatever comes of the swap, the file is left for a sweep: one that seems to have failed may land yet.
    const pointer = { head: written.name, released: [] };
    const swap = await this.#transactions.run("commit", (contents) => {
      if (!contents.admits(epoch)) return "fenced";
      if (!isDeepStrictEqual(contents.root(), root)) return "moved";
      contents.setPointer(pointer);
      return "done";
    });
    if (swap === "moved") return undefined;
    if (swap === "done") {
      this.#replica.apply(written);
      this.#root = pointer;
      this.#writer = epoch;
      if (file.parent === undefined) this.#files.sweepBefore(written.name);
    }
    return { kind: swap };
  }

  /** Reads the entries. Callers share a read that has not started yet. */
  #read(): Promise<unknown> {
    this.#nextRead ??= this.#inTurn(() => {
      this.#nextRead = undefined;
      return this.#catchUp();
    });
    return this.#nextRead;
  }

  /** Brings the replica up to the stored pointer, unless `epoch` is given and is not the latest. */
  async #catchUp(epoch?: number): Promise<"current" | "fenced"> {
    let failure: { head: string; error: unknown } | undefined;
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const root = await this.#transactions.run("other", (contents) =>
        epoch === undefined || contents.admits(epoch) ? contents.root() : undefined,
      );
      if (!root) return "fenced";
      if (!isDeepStrictEqual(root, this.#root)) this.#writer = undefined;
      if ("inline" in root) this.#replica = new LogReplica(root.inline);
      else if (root.head === failure?.head) throw failure.error;
      else if (root.head !== this.#replica.head) {
        try {
          for (const file of await this.#files.readUpTo(root.head, this.#replica.head)) this.#replica.apply(file);
        } catch (error) {
          if (!isMillraceError(error, "HA_DATA_DAMAGED")) throw error;
          // The leader may have swept the file since we read the pointer. It is damage only if the pointer stands.
          failure = { head: root.head, error };
          continue;
        }
      }
      this.#root = root;
      return "current";
    }
    throw contended(this.#target);
  }

  #entry(key: string): Entry | undefined {
    return this.#replica.get(key, this.#released());
  }

  #released(): number[] {
    return "head" in this.#root ? this.#root.released : [];
  }

  /**
   * Runs work on the log in order. Renewals of the lease do not take turns here, so slow storage never costs the term.
   */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(ignore);
    return result;
  }
}
