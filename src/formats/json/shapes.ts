import type { RawBatch } from "../format.ts";
import { cursor } from "./scalars.ts";
import { compileShape, type ShapeParser, shapeOf } from "./shape-parser.ts";

export const MAX_SHAPES = 16;
/** After this many lines in a row that fit no shape, trying costs more than it gains, and pauses. */
const PATIENCE = 8;
const PAUSE_LINES = 512;
/** Lines that fit can still be slower than with `JSON.parse`, if they are full of escapes or long values. */
const SLOW_READS_PER_LINE = 1.5;
const REVIEW_LINES = 512;
const SLOW_PAUSE_LINES = 32_768;

/** The parsers generated for the shapes of line that a source has met. */
export class Shapes {
  /** The most recently useful comes first. */
  readonly #parsers: ShapeParser[] = [];
  readonly #known = new Set<string>();
  #misses = 0;
  #pause = 0;
  #lines = 0;
  #slowReads = 0;

  get count(): number {
    return this.#parsers.length;
  }

  get paused(): boolean {
    return this.#pause > 0;
  }

  /** As a `ShapeParser`. Gives `index` back if the line there fits no shape. */
  parse(
    bytes: Buffer,
    view: DataView,
    index: number,
    stop: number,
    base: number,
    batch: RawBatch,
    size: number,
  ): number {
    if (this.#pause > 0) {
      this.#pause--;
      return index;
    }
    const parsers = this.#parsers;
    const before = batch.records.length;
    cursor.slowReads = 0;
    for (let rank = 0; rank < parsers.length; rank++) {
      const parser = parsers[rank];
      const next = parser(bytes, view, index, stop, base, batch, size);
      if (next === index) continue;
      parsers[rank] = parsers[0];
      parsers[0] = parser;
      this.#misses = 0;
      this.#review(batch.records.length - before, cursor.slowReads);
      return next;
    }
    if (++this.#misses >= PATIENCE) {
      this.#misses = 0;
      this.#pause = PAUSE_LINES;
    }
    return index;
  }

  /** `line` is valid JSON that fitted no shape. */
  learn(line: string): void {
    if (this.paused || this.#parsers.length >= MAX_SHAPES) return;
    const shape = shapeOf(line);
    if (!shape) return;
    const key = shape.literals.join("\n");
    if (this.#known.has(key)) return;
    this.#known.add(key);
    this.#parsers.push(compileShape(shape));
  }

  #review(lines: number, slowReads: number): void {
    this.#lines += lines;
    this.#slowReads += slowReads;
    if (this.#lines < REVIEW_LINES) return;
    if (this.#slowReads > this.#lines * SLOW_READS_PER_LINE) this.#pause = SLOW_PAUSE_LINES;
    this.#lines = 0;
    this.#slowReads = 0;
  }
}
