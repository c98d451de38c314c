// Moves old results out of the backend into storage.
import { type Deferred, deferred, ignore } from "../../base/deferred.ts";
import type { Storage } from "../../storage/storage.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";
import type { FencedEntries } from "./fenced-entries.ts";

const FOLDER = "archives";

interface Archive {
  name: string;
  /** The batch's jobs whose results have not expired. */
  jobIds: Set<string>;
  stored: Promise<unknown>;
  removed: Deferred<void>;
}

/** Batches of clean results as files, for a backend with little room. A fenced entry makes a file count. */
export class ResultArchive {
  readonly #entries: FencedEntries;
  readonly #storage: Storage;
  readonly #folder: string;
  readonly #byJob = new Map<string, Archive>();
  #sequence = 0;

  constructor(entries: FencedEntries, storage: Storage, folder: string) {
    this.#entries = entries;
    this.#storage = storage;
    this.#folder = folder;
  }

  /** Each archived result's stored text, by job id. */
  async load(): Promise<Map<string, string>> {
    const names = (await this.#entries.list(FOLDER)).map(({ key }) => key.slice(FOLDER.length + 1));
    const batches = names.map(async (name) => {
      const batch = this.#decode(name, await this.#entries.persist(() => this.#storage.read(this.#locationOf(name))));
      const archive = this.#track(name, batch, Promise.resolve());
      if (batch.length === 0) this.#delete(archive);
      return batch;
    });
    const results = new Map((await Promise.all(batches)).flat());
    this.#sweep(new Set(names)).catch(ignore);
    return results;
  }

  has(jobId: string): boolean {
    return this.#byJob.has(jobId);
  }

  async add(batch: [jobId: string, stored: string][]): Promise<void> {
    const name = `${this.#entries.term.session.epoch}-${++this.#sequence}`;
    const key = `${FOLDER}/${name}`;
    const stored = this.#entries
      .persist(() => this.#storage.write(this.#locationOf(name), Buffer.from(encodeStored({ batch }))))
      .then(() =>
        this.#entries.change(key, (entry) => (entry ? [] : [{ kind: "create", key, value: encodeStored({}) }])),
      );
    this.#track(name, batch, stored);
    await stored;
  }

  /**
   * Lets an archived result expire. Resolves when the whole batch has gone. Until then the next leader would still find
   * the result.
   */
  async remove(jobId: string): Promise<void> {
    const archive = this.#byJob.get(jobId);
    if (!archive) return;
    this.#byJob.delete(jobId);
    archive.jobIds.delete(jobId);
    if (archive.jobIds.size === 0) this.#delete(archive);
    await this.#entries.term.scope.guard(archive.removed.promise);
  }

  #track(name: string, batch: [string, string][], stored: Promise<unknown>): Archive {
    const archive = { name, jobIds: new Set(batch.map(([jobId]) => jobId)), stored, removed: deferred() };
    for (const jobId of archive.jobIds) this.#byJob.set(jobId, archive);
    return archive;
  }

  #delete({ name, stored, removed }: Archive): void {
    const key = `${FOLDER}/${name}`;
    stored
      .then(() => this.#entries.change(key, (entry) => (entry ? [{ kind: "delete", key }] : [])))
      .then(() => this.#storage.remove(this.#locationOf(name)).catch(ignore))
      .then(removed.resolve, removed.reject);
  }

  /** A lost batch costs no job. Only a very late duplicate of one of its submissions would go unrecognised. */
  #decode(name: string, bytes: Uint8Array | undefined): [string, string][] {
    try {
      const text = Buffer.from(bytes ?? []).toString();
      return decodeStored<{ batch: [string, string][] }>(name, text, ({ batch }) => batch.every(Array.isArray)).batch;
    } catch {
      return [];
    }
  }

  /** Deletes files whose entry an earlier leader did not get to write. */
  async #sweep(counted: ReadonlySet<string>): Promise<void> {
    for (const name of await this.#storage.list(this.#folder)) {
      const earlier = Number.parseInt(name, 10) < this.#entries.term.session.epoch;
      if (earlier && !counted.has(name)) await this.#storage.remove(this.#locationOf(name));
    }
  }

  #locationOf(name: string): string {
    return `${this.#folder}/${name}`;
  }
}
