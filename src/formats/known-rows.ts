// Passes over the rows of a survey that add nothing to its evidence, by a pattern that follows that evidence.
import type { TextWindow } from "./text-window.ts";

/** Compiling a pattern costs about as much as surveying this many rows. */
const ROWS_PER_TRY = 1024;
const LONGEST_PATTERN = 30_000;
/** A longer window holds a huge record, on which the pattern could run out of stack. */
const LONGEST_WINDOW = 4 * 2 ** 20;
/** Once this many rows in a row have not matched, the rest until the next try is not offered. */
const PATIENCE = 16;

export class KnownRows {
  /** The length of the longest row that was passed over, or 0. */
  longest = 0;
  readonly #patternNow: () => string;
  #source = "";
  #pattern: RegExp | undefined;
  #text = { base: -1, length: 0, latin1: "" };
  #untilTry = ROWS_PER_TRY;
  #misses = 0;

  /** `patternNow` gives the source for one row with its line end. */
  constructor(patternNow: () => string) {
    this.#patternNow = patternNow;
  }

  /** Gives the start of the first row that may be news, or that starts at `stop` or later. The caller surveys that one. */
  skip({ bytes, base, length }: TextWindow, start: number, stop: number): number {
    if (--this.#untilTry <= 0) this.#learn();
    const pattern = this.#pattern;
    if (!pattern || this.#misses >= PATIENCE || length > LONGEST_WINDOW) return start;
    if (this.#text.base !== base || this.#text.length !== length)
      this.#text = { base, length, latin1: bytes.toString("latin1", 0, length) };
    const { latin1 } = this.#text;
    let [index, longest] = [start, this.longest];
    for (pattern.lastIndex = index; index < stop && pattern.test(latin1); index = pattern.lastIndex)
      if (pattern.lastIndex - index > longest) longest = pattern.lastIndex - index;
    this.longest = longest;
    this.#misses = index > start ? 0 : this.#misses + 1;
    return index;
  }

  #learn(): void {
    const source = this.#patternNow();
    this.#untilTry = ROWS_PER_TRY;
    this.#misses = 0;
    if (source === this.#source) return;
    this.#source = source;
    this.#pattern = source.length <= LONGEST_PATTERN ? new RegExp(source, "y") : undefined;
  }
}

/** An alternative that never matches stands for none. */
export function anyOf(alternatives: string[]): string {
  return alternatives.length > 0 ? `(?:${alternatives.join("|")})` : "(?!)";
}
