// A view that slides over an input's text, which it shows as UTF-8 whatever the input's encoding.
import { LF, type Readable } from "./bytes.ts";
import { brokenFile } from "./errors.ts";

/** Where a window gets its text: from any offset of UTF-8 bytes, or else in order from the start. */
export type Feed =
  | { handle: Readable /** The position of the text's first byte. */; from: number; length: number }
  | { text: AsyncIterator<Buffer> /** Whether the next chunk may be long in coming. */; live: boolean };

/** Turns offsets in a text into places for messages, such as `orders.csv:12`. */
export interface Places {
  readonly name: string;
  at(offset: number): string;
  /** For an offset in the window whose place may be wanted after the window has moved on. */
  later(offset: number): () => string;
  follow(window: TextWindow): void;
  /** Tells of text that the window drops. */
  passing(bytes: Uint8Array, offset: number): void;
}

interface Limits {
  readBytes: number;
  recordBytes: number;
}

/** Room after the text for a closing line end, and for a parser that compares several bytes at a time. */
const PADDING = 8;

export class TextWindow {
  /** The text is `bytes[0..length)`. Reading may replace the buffer. */
  bytes: Buffer = Buffer.alloc(PADDING);
  length = 0;
  /** The offset of `bytes[0]` in the whole text. */
  base = 0;
  /** Whether the window reaches the end of the file. */
  ended = false;

  readonly #feed: Feed;
  readonly #places: Places;
  readonly #limits: Limits;
  readonly #signal: AbortSignal;
  /** Unpacked or transcoded text has no offsets on disk, so a seek reads from the start and drops this much. */
  #toDrop = 0;

  constructor(feed: Feed, places: Places, limits: Limits, signal: AbortSignal) {
    this.#feed = feed;
    this.#places = places;
    this.#limits = limits;
    this.#signal = signal;
    places.follow(this);
    this.seek(0);
  }

  /** Only before the first read. */
  seek(offset: number): void {
    this.base = offset;
    if ("text" in this.#feed) this.#toDrop = offset;
    else this.ended = offset >= this.#feed.length;
  }

  async close(): Promise<void> {
    if ("text" in this.#feed) await this.#feed.text.return?.();
  }

  /** Reads until the window holds `length` bytes or the whole rest. */
  async fill(length: number): Promise<void> {
    while (this.length < length && !this.ended) await this.#append(length - this.length);
  }

  /** Drops the bytes before `index`, where an unfinished record starts, and reads on. */
  async slide(index: number): Promise<void> {
    const { readBytes, recordBytes } = this.#limits;
    this.#places.passing(this.bytes.subarray(0, index), this.base);
    this.bytes.copyWithin(0, index, this.length);
    this.base += index;
    this.length -= index;
    if (this.length > recordBytes) {
      throw brokenFile(this.#places.at(this.base), {
        cause: `is longer than the limit of ${recordBytes / 2 ** 20} MiB`,
        excerpt: this.excerpt(0),
        fix: "Check the format option, and look for a quote or bracket that is not closed. Otherwise divide the record.",
      });
    }
    // Readers scan an unfinished record again, so doubling keeps a long one from costing quadratic time.
    const wanted = Math.min(Math.max(readBytes, this.length), recordBytes + 1 - this.length);
    const length = this.length + wanted;
    if (!("live" in this.#feed && this.#feed.live)) return this.fill(length);
    // What has arrived may finish a record, which must not wait for more.
    while (this.length < length && !this.ended) {
      const from = this.length;
      await this.#append(wanted);
      if (this.length > from && (from < readBytes || this.bytes.subarray(from, this.length).includes(LF))) return;
    }
  }

  excerpt(index: number): string {
    return this.bytes.toString("utf8", index, Math.min(this.length, index + 500));
  }

  /** The length of the whole text, if that is known without reading it. */
  get textBytes(): number | undefined {
    return "length" in this.#feed ? this.#feed.length : undefined;
  }

  async #append(wanted: number): Promise<void> {
    this.#signal.throwIfAborted();
    if ("handle" in this.#feed) {
      const offset = this.base + this.length;
      const length = Math.min(wanted, this.#feed.length - offset);
      this.#reserve(length);
      this.length += await this.#feed.handle.read(this.bytes, this.length, length, this.#feed.from + offset);
      this.ended = this.base + this.length >= this.#feed.length;
      return;
    }
    const { done, value: text } = await this.#feed.text.next();
    if (done) {
      this.ended = true;
      return;
    }
    const dropped = Math.min(this.#toDrop, text.length);
    this.#places.passing(text.subarray(0, dropped), this.base - this.#toDrop);
    this.#toDrop -= dropped;
    this.#reserve(text.length - dropped);
    this.length += text.copy(this.bytes, this.length, dropped);
  }

  #reserve(extra: number): void {
    const needed = this.length + extra + PADDING;
    if (needed <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.ceil(needed * 1.25));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }
}
