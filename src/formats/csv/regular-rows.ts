// Surveys rows straight from their bytes. A row is regular if every CSV reader divides it as ours does: it has the
// header's number of fields, no spaces around them, quotes only around whole fields, and the file's usual line end.

import { Kind } from "../../schema/evidence.ts";
import { scanned } from "../../schema/evidence-of-bytes.ts";
import { CR, LF, SPACE } from "../bytes.ts";
import type { KnownRows } from "../known-rows.ts";
import type { TextWindow } from "../text-window.ts";
import { type Dialect, marksOf } from "./rows.ts";
import { mayBeLabel, type SummaryRows } from "./summary-rows.ts";
import { type ColumnSurvey, NUMBER, UNUSUAL } from "./survey.ts";

const UNFINISHED = -1;
const IRREGULAR = -2;
const MINUS = 0x2d;

export class RegularRows {
  /** Whether lines end in CRLF. Undefined until one has ended. */
  crlf: boolean | undefined;
  longestRow = 0;
  readonly #dialect: Dialect;
  readonly #delimiter: number;
  readonly #quote: number;
  readonly #escape: number;
  readonly #nullLiteral: Buffer;
  /** Each field's survey. A field without a name has none. */
  readonly #surveys: (ColumnSurvey | undefined)[];
  readonly #summaries: SummaryRows;
  readonly #nameLengths: Int32Array;
  /** Where the fields of the row that was cut last start, without quotes. */
  readonly #starts: Int32Array;
  readonly #ends: Int32Array;
  /** 1 for the bytes that end a field without quotes, or make it irregular. */
  readonly #stops = new Uint8Array(256);

  constructor(dialect: Dialect, names: string[], surveys: (ColumnSurvey | undefined)[], summaries: SummaryRows) {
    const { delimiter, quote, escapes } = marksOf(dialect);
    this.#dialect = dialect;
    this.#delimiter = delimiter;
    this.#quote = quote;
    this.#escape = escapes;
    this.#nullLiteral = Buffer.from(dialect.nullLiteral ?? "");
    this.#surveys = surveys;
    this.#summaries = summaries;
    this.#nameLengths = Int32Array.from(names, (name) => Buffer.byteLength(name));
    this.#starts = new Int32Array(names.length);
    this.#ends = new Int32Array(names.length);
    for (const byte of [delimiter, quote, LF, CR, 0]) if (byte >= 0) this.#stops[byte] = 1;
  }

  /** Adds the rows that start from `start` and before `stop`, and gives the start of the next. A LF must follow the text. */
  survey(window: TextWindow, start: number, stop: number, known: KnownRows | undefined): number {
    const { bytes, length, base } = window;
    let index = start;
    while (index < stop) {
      const news = known?.skip(window, index, stop) ?? index;
      this.#summaries.incomplete ||= news > index;
      index = news;
      const next = index < stop ? this.cut(bytes, index, length) : UNFINISHED;
      if (next < 0 || this.#isDoubtful(bytes)) break;
      this.#add(bytes, base + index);
      index = next;
    }
    return index;
  }

  /** Gives the start of the next row, or less than 0 unless the row is regular and ends before `length`. */
  cut(bytes: Buffer, start: number, length: number): number {
    const [starts, ends, stops] = [this.#starts, this.#ends, this.#stops];
    const last = starts.length - 1;
    let index = start;
    for (let field = 0; ; field++, index++) {
      if (bytes[index] === this.#quote) {
        starts[field] = index + 1;
        index = this.#closingQuote(bytes, index + 1, length);
        if (index < 0) return index;
        ends[field] = index++;
      } else {
        const from = index;
        while (stops[bytes[index]] === 0) index++;
        starts[field] = from;
        ends[field] = index;
        const plainEdges = (bytes[from] - 0x21) >>> 0 < 0x5f && (bytes[index - 1] - 0x21) >>> 0 < 0x5f;
        if (!plainEdges && index > from && !this.#dialect.verbatim && isPadded(bytes, from, index)) return IRREGULAR;
      }
      if (index >= length) return UNFINISHED;
      if (field === last) break;
      if (bytes[index] !== this.#delimiter) return IRREGULAR;
    }
    const crlf = bytes[index] === CR;
    if (crlf && ++index >= length) return UNFINISHED;
    if (bytes[index] !== LF || crlf !== (this.crlf ?? crlf)) return IRREGULAR;
    this.crlf = crlf;
    if (index - start > this.longestRow) this.longestRow = index - start;
    return index + 1;
  }

  #closingQuote(bytes: Buffer, start: number, length: number): number {
    const [quote, escapes] = [this.#quote, this.#escape];
    for (let index = start; index < length; index++) {
      const byte = bytes[index];
      if (byte === quote) {
        if (escapes !== quote || bytes[index + 1] !== quote) return index;
        index++;
      } else if (byte === escapes || byte === 0) return IRREGULAR;
    }
    return UNFINISHED;
  }

  #isDoubtful(bytes: Buffer): boolean {
    if (this.#dialect.verbatim) return false;
    const [starts, ends, { hasEmpty }] = [this.#starts, this.#ends, this.#summaries];
    let first = -1;
    let asHeader = starts.length > 1;
    for (let field = 0; field < starts.length; field++) {
      const length = ends[field] - starts[field];
      asHeader &&= length === this.#nameLengths[field];
      if (length === 0 ? !hasEmpty[field] : this.#surveys[field] === undefined) return true;
      if (length > 0 && first < 0) first = field;
    }
    return first < 0 || (asHeader && this.#mayBeHeader(bytes)) || mayBeLabel(bytes, starts[first], ends[first]);
  }

  #mayBeHeader(bytes: Buffer): boolean {
    const at = this.#surveys.findIndex((survey) => survey !== undefined);
    const [byte, code] = [bytes[this.#starts[at]], this.#surveys[at]?.name.charCodeAt(0) ?? 0];
    return byte > 0x7f || (byte | SPACE) === (code | SPACE);
  }

  #add(bytes: Buffer, offset: number): void {
    const [starts, ends, summaries] = [this.#starts, this.#ends, this.#summaries];
    const [nullLiteral, { verbatim }] = [this.#nullLiteral, this.#dialect];
    summaries.count++;
    for (let field = 0; field < starts.length; field++) {
      const survey = this.#surveys[field];
      if (survey === undefined) continue;
      const start = starts[field];
      const end = ends[field];
      if (verbatim && end > start && bytes[end] === this.#quote) survey.common.kinds |= Kind.TEXT;
      if (end - start === nullLiteral.length && bytes[end] !== this.#quote && holds(bytes, start, nullLiteral))
        survey.common.kinds |= Kind.NULL;
      else if (start === end) survey.common.kinds |= this.#dialect.keepsEmpty ? Kind.EMPTY_TEXT : Kind.NULL;
      else if (survey.common.kinds & Kind.TEXT && summaries.isText(field) && survey.sample !== "") {
        if (end - start > survey.common.longest) survey.common.longest = end - start;
      } else {
        const found = survey.addBytes(bytes, start, end);
        if (found === NUMBER) summaries.addScanned(field, bytes[start] === MINUS ? -scanned.size : scanned.size);
        else if (found === UNUSUAL || !summaries.isText(field)) {
          const text = bytes.toString("utf8", start, end);
          if (found === UNUSUAL) survey.add(text, offset);
          summaries.addCell(field, text);
        }
      }
    }
  }
}

function isPadded(bytes: Buffer, start: number, end: number): boolean {
  // The first bytes of every space that is not ASCII.
  const mayBeSpace = (at: number): boolean => {
    const byte = bytes[at];
    return at >= start && (byte === 0xc2 || byte === 0xef || (byte >= 0xe1 && byte <= 0xe3));
  };
  if (
    bytes[start] > SPACE &&
    bytes[end - 1] > SPACE &&
    !mayBeSpace(start) &&
    !mayBeSpace(end - 2) &&
    !mayBeSpace(end - 3)
  )
    return false;
  const text = bytes.toString("utf8", start, end);
  return text !== text.trim();
}

function holds(bytes: Buffer, start: number, text: Buffer): boolean {
  for (let at = 0; at < text.length; at++) if (bytes[start + at] !== text[at]) return false;
  return true;
}
