// Frames on a byte stream, and the limit on their size.
import { MillraceError } from "../base/errors.ts";
import { appendChunk } from "./chunks.ts";

export const MAX_FRAME_BYTES = 256 * 1024 * 1024;

export function frameTooLarge(bytes: number, limit: number): MillraceError {
  return new MillraceError("FRAME_TOO_LARGE", {
    message: `A message of ${bytes} bytes is over the limit of ${limit}.`,
  });
}

/** Cuts a byte stream into frames, each preceded by its length (u32, little-endian). */
export class FrameReader {
  maxBytes: number;
  #chunks: Buffer[] = [];
  #buffered = 0;
  #awaited: number | undefined;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  add(chunk: Buffer): void {
    appendChunk(this.#chunks, chunk);
    this.#buffered += chunk.length;
  }

  /** The next whole frame. Memory follows the bytes that have arrived, never the length that a peer claims. */
  next(): Buffer | undefined {
    if (this.#awaited === undefined) {
      if (this.#buffered < 4) return undefined;
      this.#awaited = this.#take(4).readUInt32LE(0);
    }
    if (this.#awaited > this.maxBytes) throw frameTooLarge(this.#awaited, this.maxBytes);
    if (this.#buffered < this.#awaited) return undefined;
    const frame = this.#take(this.#awaited);
    this.#awaited = undefined;
    return frame;
  }

  #take(bytes: number): Buffer {
    if (bytes === 0) return Buffer.alloc(0);
    this.#buffered -= bytes;
    let whole = 0;
    let rest = bytes;
    for (; whole < this.#chunks.length && this.#chunks[whole].length <= rest; whole++)
      rest -= this.#chunks[whole].length;
    const parts = this.#chunks.splice(0, whole);
    if (rest > 0) {
      parts.push(this.#chunks[0].subarray(0, rest));
      this.#chunks[0] = this.#chunks[0].subarray(rest);
    }
    return parts.length === 1 ? parts[0] : Buffer.concat(parts, bytes);
  }
}
