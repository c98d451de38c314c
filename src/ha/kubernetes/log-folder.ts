// Reads, writes and sweeps the files of the log. Storage has no fence, so each of these is safe for anyone at any time.
import { ignore } from "../../base/deferred.ts";
import type { Scope } from "../../base/scope.ts";
import { type Storage, storageFailure } from "../../storage/storage.ts";
import { inBatches } from "../in-batches.ts";
import { damagedLog } from "./errors.ts";
import {
  decodeLogFile,
  encodeLogFile,
  isLogFileName,
  type LogFile,
  type LogPosition,
  logOf,
  sequenceOf,
} from "./log-file.ts";
import type { NamedFile } from "./log-replica.ts";

const READS_AT_ONCE = 32;
const REMOVALS_AT_ONCE = 8;
/** A file system that hangs has no deadline of its own. */
const STORAGE_TIMEOUT_MS = 60_000;

export interface LogPlace {
  storage: Storage;
  /** The folder that holds a folder for each log. */
  folder: string;
}

export class LogFolder {
  readonly #scope: Scope;
  readonly #storage: Storage;
  readonly #folder: string;
  #sweeping = false;
  #nextSweep: string | undefined;

  constructor(scope: Scope, { storage, folder }: LogPlace) {
    this.#scope = scope;
    this.#storage = storage;
    this.#folder = folder;
  }

  /** Writes one file of the log. It counts for nothing until a pointer names it. */
  async write(position: LogPosition, file: LogFile): Promise<NamedFile> {
    const { name, text } = encodeLogFile(position, file);
    await this.#call("write", name, (location) => this.#storage.write(location, Buffer.from(text)));
    return { name, size: text.length, file };
  }

  /** The files that lead up to `head`, oldest first: those after `known`, or else from a snapshot on. */
  async readUpTo(head: string, known: string | undefined): Promise<NamedFile[]> {
    const chain = [await this.#read(head)];
    let fetched: Map<string, NamedFile | undefined> | undefined;
    for (let { parent } = chain[0].file; parent !== undefined && parent !== known; ) {
      fetched ??= await this.#fetchAhead(chain[0], known);
      const earlier: NamedFile = fetched.get(parent) ?? (await this.#read(parent));
      chain.push(earlier);
      parent = earlier.file.parent;
    }
    return chain.reverse();
  }

  /**
   * Deletes, in the background, the files before a snapshot that a pointer is known to have named. A pointer only moves
   * to the next sequence, so none of them can count again, however late this runs. If it fails, the next sweep takes them.
   */
  sweepBefore(snapshot: string): void {
    this.#nextSweep = snapshot;
    if (!this.#sweeping) void this.#sweep();
  }

  async #sweep(): Promise<void> {
    this.#sweeping = true;
    for (let snapshot = this.#nextSweep; snapshot !== undefined; snapshot = this.#nextSweep) {
      this.#nextSweep = undefined;
      const first = sequenceOf(snapshot);
      const names = await this.#list(logOf(snapshot)).catch(() => []);
      await inBatches(
        REMOVALS_AT_ONCE,
        names.filter((name) => sequenceOf(name) < first),
        (name) => this.#call("remove", name, (location) => this.#storage.remove(location)).catch(ignore),
      );
    }
    this.#sweeping = false;
  }

  /** Saves a round trip for each file. It decides nothing: a listing may lag, and has files that never counted. */
  async #fetchAhead(head: NamedFile, known: string | undefined): Promise<Map<string, NamedFile | undefined>> {
    const log = logOf(head.name);
    const first = Math.max(head.file.snapshot, known && logOf(known) === log ? sequenceOf(known) + 1 : 0);
    const names = (await this.#list(log)).filter(
      (name) => isLogFileName(name) && sequenceOf(name) >= first && sequenceOf(name) < sequenceOf(head.name),
    );
    const fetch = async (name: string) => [name, await this.#read(name).catch(() => undefined)] as const;
    return new Map(await inBatches(READS_AT_ONCE, names, fetch));
  }

  async #read(name: string): Promise<NamedFile> {
    const bytes = await this.#call("read", name, (location) => this.#storage.read(location));
    if (!bytes) throw damagedLog(`${this.#folder}/${name}`, "it is missing");
    const text = Buffer.from(bytes).toString();
    return { name, size: text.length, file: decodeLogFile(this.#folder, name, text) };
  }

  async #list(log: string): Promise<string[]> {
    const names = await this.#call("list", log, (location) => this.#storage.list(location));
    return names.map((name) => `${log}/${name}`);
  }

  async #call<T>(action: string, name: string, work: (location: string) => Promise<T>): Promise<T> {
    this.#scope.throwIfClosed();
    const location = `${this.#folder}/${name}`;
    const timedOut = (): unknown => storageFailure(action, location, `no answer in ${STORAGE_TIMEOUT_MS} ms`);
    return this.#scope.within(STORAGE_TIMEOUT_MS, work(location), timedOut);
  }
}
