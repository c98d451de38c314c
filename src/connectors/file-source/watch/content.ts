// A watched file's bytes, unpacked if it is compressed, and the fingerprints by which they are known under another name.
import { crc32 } from "node:zlib";
import { chunksOf, readAt } from "../../../formats/bytes.ts";
import { type Compression, compressionOf, unpack } from "../../../formats/compression.ts";
import { isS3Location } from "../../kit/index.ts";
import { fileChanged } from "../errors.ts";
import { hashOf, hashTail, TAIL_BYTES } from "../input-file.ts";
import type { Handle, Seen, Store } from "../store.ts";

/** Stands for the first `bytes` of some content. */
export interface Print {
  bytes: number;
  /** The CRC-32 of the first KiB, and a hash of the last. */
  head?: number;
  tail: string;
  /** The CRC-32 of them all. */
  sum?: number;
}

export const HEAD_BYTES = 1024;
export const ALL = Number.POSITIVE_INFINITY;
/** Up to this size, a check covers every byte even where the two ends would do. */
const SMALL_BYTES = 2 ** 18;
/** A larger object has no sum, which would mean fetching it twice. */
const SUMMED_OBJECT_BYTES = 2 ** 22;
const WITNESS_BYTES = 256;
const CHUNK_BYTES = 2 ** 18;

/** A file's content. Reads fail with `FILE_CHANGED` once the file no longer holds what it did when it was opened. */
export class Content {
  readonly file: Seen;
  readonly handle: Handle;
  readonly compression: Compression | undefined;
  readonly #signal: AbortSignal;

  private constructor(file: Seen, handle: Handle, compression: Compression | undefined, signal: AbortSignal) {
    this.file = file;
    this.handle = handle;
    this.compression = compression;
    this.#signal = signal;
  }

  static async open(file: Seen, store: Store, signal: AbortSignal): Promise<Content> {
    const opened = await store.open(file);
    try {
      const handle = isS3Location(file.path) ? opened : await witnessed(opened, file);
      return new Content(file, handle, compressionOf(await readAt(handle, 0, Math.min(4, file.size))), signal);
    } catch (error) {
      await opened.close();
      throw error;
    }
  }

  static async with<R>(
    file: Seen,
    store: Store,
    signal: AbortSignal,
    use: (content: Content) => Promise<R>,
  ): Promise<R> {
    const content = await Content.open(file, store, signal);
    try {
      return await use(content);
    } finally {
      await content.handle.close();
    }
  }

  async head(): Promise<Buffer> {
    if (!this.compression) return readAt(this.handle, 0, Math.min(this.file.size, HEAD_BYTES));
    let head = Buffer.alloc(0);
    for await (const chunk of unpack(
      this.compression as Compression,
      this.#chunks(0, this.file.size, 4 * HEAD_BYTES),
      this.file.name,
    )) {
      head = Buffer.concat([head, chunk]);
      if (head.length >= HEAD_BYTES) break;
    }
    return head.subarray(0, HEAD_BYTES);
  }

  /** Of the first `bytes`, or of all there are. `earlier` is one of fewer bytes, which are then not read again. */
  async print(bytes: number, earlier?: Print): Promise<Print> {
    if (this.compression) return (await this.#unpackedPrints([bytes]))[0];
    const ends = await this.ends(bytes);
    const large = isS3Location(this.file.path) && ends.bytes > SUMMED_OBJECT_BYTES;
    if (large || (earlier && earlier.sum === undefined)) return ends;
    return { ...ends, sum: await this.#sum(earlier?.bytes ?? 0, ends.bytes, earlier?.sum ?? 0) };
  }

  /** A print that spares reading a plain file's middle. */
  async ends(wanted: number): Promise<Print> {
    if (this.compression) return this.print(wanted);
    const bytes = Math.min(wanted, this.file.size);
    return { bytes, head: crc32((await this.head()).subarray(0, bytes)), tail: await hashTail(this.handle, bytes) };
  }

  /** The longest of the prints that the content starts with. Unless `thorough`, a large file is judged by the ends. */
  async longestOf(prints: Print[], thorough: boolean): Promise<Print | undefined> {
    const sorted = prints.toSorted((a, b) => a.bytes - b.bytes);
    if (this.compression) {
      const own = await this.#unpackedPrints(sorted.map(({ bytes }) => bytes));
      return sorted.findLast((print, at) => agree(print, own[at]));
    }
    for (const print of sorted.reverse()) {
      if (print.bytes > this.file.size || !agree(print, await this.ends(print.bytes))) continue;
      if (print.sum === undefined || (!thorough && print.bytes > SMALL_BYTES)) return print;
      if ((await this.#sum(0, print.bytes, 0)) === print.sum) return print;
    }
    return undefined;
  }

  async startsWith(print: Print, thorough: boolean): Promise<boolean> {
    return (await this.longestOf([print], thorough)) !== undefined;
  }

  /** A writer that keeps its offset in a truncated file leaves zeros up to there. */
  async leadingZeros(): Promise<number> {
    let count = 0;
    for await (const chunk of this.#chunks(0, this.file.size)) {
      const index = chunk.findIndex((byte) => byte !== 0);
      if (index >= 0) return count + index;
      count += chunk.length;
    }
    return count;
  }

  async #sum(from: number, to: number, start: number): Promise<number> {
    let sum = start;
    for await (const chunk of this.#chunks(from, to)) sum = crc32(chunk, sum);
    return sum;
  }

  /** One pass gives a print for each of the rising lengths. Past the content's end it is that of the whole. */
  async #unpackedPrints(lengths: number[]): Promise<Print[]> {
    const prints: Print[] = [];
    let [bytes, head, sum] = [0, 0, 0];
    let tail = Buffer.alloc(0);
    const current = (): Print => ({ bytes, head, tail: hashOf(tail), sum });
    for await (let chunk of unpack(this.compression as Compression, this.#chunks(0, this.file.size), this.file.name)) {
      while (chunk.length > 0) {
        const piece = chunk.subarray(0, Math.min(chunk.length, lengths[prints.length] - bytes));
        if (bytes < HEAD_BYTES) head = crc32(piece.subarray(0, HEAD_BYTES - bytes), head);
        sum = crc32(piece, sum);
        tail = Buffer.concat([tail, piece.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
        bytes += piece.length;
        chunk = chunk.subarray(piece.length);
        while (lengths[prints.length] === bytes) prints.push(current());
        if (prints.length === lengths.length) return prints;
      }
    }
    return lengths.map((_, at) => prints[at] ?? current());
  }

  async *#chunks(from: number, to: number, bytes = CHUNK_BYTES): AsyncGenerator<Buffer> {
    for await (const chunk of chunksOf(this.handle, from, to, bytes)) {
      this.#signal.throwIfAborted();
      yield chunk;
    }
  }
}

function agree(known: Print, own: Print): boolean {
  const same = (a: number | undefined, b: number | undefined): boolean => a === undefined || b === undefined || a === b;
  return known.bytes === own.bytes && known.tail === own.tail && same(known.head, own.head) && same(known.sum, own.sum);
}

/** An open file follows a rename, but after a truncation it gives whatever has been written since. */
async function witnessed(handle: Handle, { size, name }: Seen): Promise<Handle> {
  const length = Math.min(size, WITNESS_BYTES);
  const witness = await readAt(handle, size - length, length);
  return {
    async read(target, index, wanted, position) {
      const count = await handle.read(target, index, wanted, position);
      if (!witness.equals(await readAt(handle, size - length, length))) throw fileChanged(name, "has been rewritten");
      return count;
    },
    close: () => handle.close(),
  };
}
