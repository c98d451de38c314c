import { closeSync, openSync, readSync } from "node:fs";
import { isAbsolute } from "node:path";
import { chunksOf, countLineEnds } from "../../formats/bytes.ts";
import type { Places, TextWindow } from "../../formats/text-window.ts";
import { type InputFile, isSeekable } from "./input-file.ts";
import type { Handle } from "./store.ts";

const READ_BYTES = 2 ** 16;

/** An offset whose line is known. */
interface Mark {
  offset: number;
  line: number;
  /** The byte before it. */
  previous: number;
}

const START: Mark = { offset: 0, line: 1, previous: 0 };

/**
 * Turns offsets into `path:line`. Only messages need lines, so a plain file on disk is counted on demand, from the last
 * line found. Other text is costly or impossible to get again, and is counted as it passes.
 */
export class FilePlaces implements Places {
  readonly name: string;
  readonly file: InputFile;
  readonly #onDisk: boolean;
  #window: TextWindow | undefined;
  /** The last that was found up to the window's start, and the last in the window. */
  #outer = START;
  #inner = START;

  /** `earlier` saves counting again what another split of the file has counted. */
  constructor(file: InputFile, earlier?: FilePlaces) {
    this.name = file.name;
    this.file = file;
    this.#onDisk = isAbsolute(file.path) && isSeekable(file);
    if (earlier?.file.path === file.path && earlier.file.tail === file.tail && isSeekable(file)) {
      this.#outer = earlier.#outer;
    }
  }

  follow(window: TextWindow): void {
    this.#window = window;
  }

  /** Tells of text that the window drops. */
  passing(bytes: Uint8Array, offset: number): void {
    if (this.#onDisk) return;
    if (offset === 0) this.#outer = START;
    if (this.#outer.offset === offset) this.#outer = advance(this.#outer, bytes);
  }

  /** For an object in S3, whose split may start anywhere: fetches the text before the window, so that `at` has lines. */
  async catchUp(handle: Handle): Promise<void> {
    const { base } = this.#window as TextWindow;
    if (this.#onDisk || !isSeekable(this.file)) return;
    if (this.#outer.offset > base) this.#outer = START;
    const { markBytes } = this.file;
    for await (const chunk of chunksOf(handle, markBytes + this.#outer.offset, markBytes + base, READ_BYTES)) {
      this.#outer = advance(this.#outer, chunk);
    }
  }

  at(offset: number): string {
    let mark: Mark | undefined;
    try {
      mark = this.#find(offset);
    } catch {
      // Failing here would hide the error that is being worded.
    }
    return mark ? `${this.file.name}:${mark.line}` : `${this.file.name}, byte ${offset}`;
  }

  later(offset: number): () => string {
    if (this.#onDisk) return () => this.at(offset);
    const place = this.at(offset);
    return () => place;
  }

  #find(offset: number): Mark | undefined {
    const window = this.#window;
    if (!window || offset < window.base || offset > window.base + window.length) return this.#findOutside(offset);
    const { base, bytes } = window;
    const near = this.#inner.offset >= base && this.#inner.offset <= offset;
    const from = near ? this.#inner : this.#findOutside(base);
    if (!from) return undefined;
    this.#inner = advance(from, bytes.subarray(from.offset - base, offset - base));
    return this.#inner;
  }

  #findOutside(offset: number): Mark | undefined {
    if (offset === this.#outer.offset) return this.#outer;
    if (!this.#onDisk) return undefined;
    this.#outer = this.#count(this.#outer.offset < offset ? this.#outer : START, offset);
    return this.#outer;
  }

  #count(from: Mark, to: number): Mark {
    const buffer = Buffer.allocUnsafe(READ_BYTES);
    const descriptor = openSync(this.file.path, "r");
    try {
      let mark = from;
      for (let position = this.file.markBytes + from.offset; mark.offset < to; ) {
        const length = readSync(descriptor, buffer, 0, READ_BYTES, position);
        if (length === 0) throw new Error("The file has shrunk.");
        mark = advance(mark, buffer.subarray(0, Math.min(length, to - mark.offset)));
        position += length;
      }
      return mark;
    } finally {
      closeSync(descriptor);
    }
  }
}

function advance({ offset, line, previous }: Mark, bytes: Uint8Array): Mark {
  return {
    offset: offset + bytes.length,
    line: line + countLineEnds(bytes, previous),
    previous: bytes.at(-1) ?? previous,
  };
}
