// Keeps the SQL catalog across leaders.
import { ignore } from "../../base/deferred.ts";
import { MillraceError } from "../../base/errors.ts";
import type { Storage } from "../../storage/storage.ts";
import { decodeStored, encodeStored } from "../stored-format.ts";
import { hashOf } from "./blob-store.ts";
import type { FencedEntries } from "./fenced-entries.ts";

const KEY = "catalog/current";

/** The SQL catalog, as one text. */
export interface CatalogStore {
  /** The stored catalog. Undefined if none has been stored. */
  read(): Promise<string | undefined>;
  /** Resolves once the result of `change` is durable. If `change` throws, nothing has changed. */
  update(change: (text: string | undefined) => string): Promise<void>;
}

/** The catalog as a file in storage, which counts once a fenced entry names it. It is read once a term. */
export class FencedCatalogStore implements CatalogStore {
  readonly #entries: FencedEntries;
  readonly #storage: Storage;
  readonly #folder: string;
  #current: Promise<{ name: string; text: string } | undefined> | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #sequence = 0;

  constructor(entries: FencedEntries, storage: Storage, folder: string) {
    this.#entries = entries;
    this.#storage = storage;
    this.#folder = folder;
  }

  async read(): Promise<string | undefined> {
    this.#current ??= this.#load().catch((error: unknown) => {
      this.#current = undefined;
      throw error;
    });
    return (await this.#current)?.text;
  }

  update(change: (text: string | undefined) => string): Promise<void> {
    const updated = this.#turn.then(async () => {
      const before = await this.read();
      const text = change(before);
      if (text === before) return;
      const name = `${this.#entries.term.session.epoch}-${++this.#sequence}-${hashOf(text)}`;
      const value = encodeStored({ name });
      await this.#storage.write(`${this.#folder}/${name}`, Buffer.from(text));
      await this.#entries.change(KEY, (entry) => {
        if (!entry) return [{ kind: "create", key: KEY, value }];
        return entry.value === value ? [] : [{ kind: "update", key: KEY, value, version: entry.version }];
      });
      this.#current = Promise.resolve({ name, text });
      await this.#sweep(this.#sequence).catch(ignore);
    });
    this.#turn = updated.catch(ignore);
    return updated;
  }

  async #load(): Promise<{ name: string; text: string } | undefined> {
    const entry = await this.#entries.change(KEY, () => [], { reread: true });
    if (!entry) return undefined;
    const { name } = decodeStored<{ name: string }>(
      "the SQL catalog's entry",
      entry.value,
      (value) => typeof value.name === "string",
    );
    const location = `${this.#folder}/${name}`;
    const bytes = await this.#storage.read(location);
    const text = Buffer.from(bytes ?? []).toString();
    if (name.endsWith(hashOf(text))) return { name, text };
    throw new MillraceError("HA_DATA_DAMAGED", {
      message: `Cannot read the SQL catalog ${location}: ${bytes ? "its checksum is wrong" : "it is missing"}.`,
      fix: "Put the file back from a backup. Every JobManager must see the same high-availability.storageDir.",
    });
  }

  /** Only older files go, so a deposed leader cannot delete its successor's. */
  async #sweep(stored: number): Promise<void> {
    const own = this.#entries.term.session.epoch;
    for (const name of await this.#storage.list(this.#folder)) {
      const [epoch, sequence] = name.split("-").map(Number);
      if (epoch < own || (epoch === own && sequence < stored)) await this.#storage.remove(`${this.#folder}/${name}`);
    }
  }
}
