// Keeps the payloads of jobs in storage.

import { createHash } from "node:crypto";
import { assert } from "../../base/assert.ts";
import { ignore } from "../../base/deferred.ts";
import type { Storage } from "../../storage/storage.ts";
import { unreadable } from "../stored-format.ts";

const MAX_IDLE_BLOBS = 256;
const MAX_IDLE_CHARACTERS = 128 * 1024 * 1024;

interface Blob {
  name: string;
  text: string;
  written: Promise<void>;
  /** How many jobs need the blob. */
  pins: number;
}

export function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex");
}

/**
 * Bundles and job specs, by content, so that repeating a job writes no file. A file is named `hash-epoch-sequence`.
 * Storage is not fenced, but with a new name for each write, no late or deposed delete can hit a file that is in use.
 */
export class BlobStore {
  readonly #storage: Storage;
  readonly #folder: string;
  readonly #epoch: number;
  readonly #byName = new Map<string, Blob>();
  readonly #byHash = new Map<string, Blob>();
  /** The blobs that no job needs, least recently used first. */
  readonly #idle = new Set<Blob>();
  #idleCharacters = 0;
  #sequence = 0;

  constructor(storage: Storage, folder: string, epoch: number) {
    this.#storage = storage;
    this.#folder = folder;
    this.#epoch = epoch;
  }

  /** Resolves to the name of a durable copy, which stays until it is unpinned. */
  async put(text: string): Promise<string> {
    const hash = hashOf(text);
    if (!this.#byHash.has(hash)) {
      const name = `${hash}-${this.#epoch}-${++this.#sequence}`;
      const blob = this.#add(name, text, this.#storage.write(this.#locationOf(name), Buffer.from(text)));
      blob.written.catch(() => this.#forget(blob));
    }
    return (await this.pin(hash)) as string;
  }

  /** As `put`, for content that may be here already. */
  async pin(hash: string): Promise<string | undefined> {
    const blob = this.#byHash.get(hash);
    if (!blob) return undefined;
    this.#use(blob);
    await blob.written;
    return blob.name;
  }

  /** Reads and pins a file that a recovered job refers to. */
  async recover(name: string): Promise<string> {
    const location = this.#locationOf(name);
    const bytes = this.#byName.has(name) ? undefined : await this.#storage.read(location);
    let blob = this.#byName.get(name);
    if (!blob) {
      if (!bytes) throw unreadable(location, "it is missing");
      const text = Buffer.from(bytes).toString();
      if (!name.startsWith(hashOf(text))) throw unreadable(location, "its checksum is wrong");
      blob = this.#add(name, text, Promise.resolve());
    }
    this.#use(blob);
    return blob.text;
  }

  /** The text of a pinned blob. */
  textOf(name: string): string {
    const blob = this.#byName.get(name);
    assert(blob, `the blob ${name} was read without being pinned`);
    return blob.text;
  }

  unpin(name: string): void {
    const blob = this.#byName.get(name);
    if (!blob || --blob.pins > 0) return;
    this.#idle.add(blob);
    this.#idleCharacters += blob.text.length;
    for (const oldest of this.#idle) {
      if (this.#idle.size <= MAX_IDLE_BLOBS && this.#idleCharacters <= MAX_IDLE_CHARACTERS) break;
      this.#forget(oldest);
    }
  }

  /** Deletes what earlier terms left, except `needed`. */
  async sweep(needed: ReadonlySet<string>): Promise<void> {
    for (const name of await this.#storage.list(this.#folder)) {
      if (Number(name.split("-")[1]) < this.#epoch && !needed.has(name))
        await this.#storage.remove(this.#locationOf(name));
    }
  }

  #add(name: string, text: string, written: Promise<void>): Blob {
    const blob = { name, text, written, pins: 0 };
    this.#byName.set(name, blob);
    this.#byHash.set(name.split("-")[0], blob);
    return blob;
  }

  #use(blob: Blob): void {
    blob.pins++;
    if (this.#idle.delete(blob)) this.#idleCharacters -= blob.text.length;
  }

  #forget(blob: Blob): void {
    const hash = blob.name.split("-")[0];
    if (this.#idle.delete(blob)) this.#idleCharacters -= blob.text.length;
    if (this.#byHash.get(hash) === blob) this.#byHash.delete(hash);
    this.#byName.delete(blob.name);
    // If this fails, the next term's sweep takes the file.
    this.#storage.remove(this.#locationOf(blob.name)).catch(ignore);
  }

  #locationOf(name: string): string {
    return `${this.#folder}/${name}`;
  }
}
