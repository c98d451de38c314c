// Scratch space for the records of files that have no turn to be open yet.
import { closeSync, mkdirSync, openSync, readSync, rmSync, writeSync } from "node:fs";
import { dirname } from "node:path";
import { MillraceError, messageOf } from "../kit/index.ts";

/** Space that has been read back is won again once it is this much, and more than what is still needed. */
const COMPACT_BYTES = 256 * 1024 * 1024;

/** Where one file's pieces lie, in the order in which they were put. */
interface Pieces {
  starts: number[];
  lengths: number[];
}

/**
 * One file without a name, which is gone with the process however that ends. Nothing here is durable: a checkpoint
 * empties it. Calls block, since pieces are small and many, and mostly stay in the page cache.
 */
export class Spool<Owner> {
  readonly #path: string;
  readonly #compactBytes: number;
  readonly #pieces = new Map<Owner, Pieces>();
  #descriptor: number | undefined;
  #size = 0;
  #neededBytes = 0;

  constructor(path: string, compactBytes = COMPACT_BYTES) {
    this.#path = path;
    this.#compactBytes = compactBytes;
  }

  has(owner: Owner): boolean {
    return this.#pieces.has(owner);
  }

  put(owner: Owner, bytes: Uint8Array): void {
    const pieces = this.#pieces.get(owner) ?? { starts: [], lengths: [] };
    this.#pieces.set(owner, pieces);
    pieces.starts.push(this.#append(bytes));
    pieces.lengths.push(bytes.length);
    this.#neededBytes += bytes.length;
  }

  /** Gives the owner's pieces, and then forgets them. */
  *take(owner: Owner): Generator<Buffer> {
    const { starts = [], lengths = [] } = this.#pieces.get(owner) ?? {};
    for (const [at, length] of lengths.entries()) yield this.#read(this.#descriptor as number, starts[at], length);
    this.#pieces.delete(owner);
    for (const length of lengths) this.#neededBytes -= length;
    if (this.#pieces.size === 0) this.close();
  }

  /** Not while a `take` is under way. */
  compact(): void {
    const old = this.#descriptor;
    if (old === undefined || this.#size - this.#neededBytes < Math.max(this.#compactBytes, this.#neededBytes)) return;
    this.#descriptor = undefined;
    this.#size = 0;
    try {
      for (const { starts, lengths } of this.#pieces.values())
        for (const [at, length] of lengths.entries()) starts[at] = this.#append(this.#read(old, starts[at], length));
    } finally {
      closeSync(old);
    }
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
    this.#size = 0;
  }

  #append(bytes: Uint8Array): number {
    const start = this.#size;
    try {
      if (this.#descriptor === undefined) {
        mkdirSync(dirname(this.#path), { recursive: true });
        this.#descriptor = openSync(this.#path, "wx+", 0o600);
        rmSync(this.#path);
      }
      for (let done = 0; done < bytes.length; )
        done += writeSync(this.#descriptor, bytes, done, bytes.length - done, start + done);
    } catch (error) {
      throw this.#failure(error);
    }
    this.#size += bytes.length;
    return start;
  }

  #read(descriptor: number, start: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    try {
      for (let done = 0; done < length; ) {
        const read = readSync(descriptor, bytes, done, length - done, start + done);
        if (read === 0) throw new Error("the scratch file has shrunk");
        done += read;
      }
    } catch (error) {
      throw this.#failure(error);
    }
    return bytes;
  }

  #failure(cause: unknown): MillraceError {
    return new MillraceError("SCRATCH_UNAVAILABLE", {
      message: `fileSink cannot keep the records of its partitions in ${dirname(this.#path)}: ${messageOf(cause)}.`,
      fix: "That folder must be writable, with room for one checkpoint's output. For output to S3, TMPDIR chooses it.",
      retry: "limited",
      cause,
    });
  }
}
