// Reads the usual rows of a CSV file straight into a table's values, with no record in between. It stops at any row
// that needs a judgement, and leaves that to the reader in csv.ts.
import { isAscii, isUtf8 } from "node:buffer";
import { Misfit } from "../../schema/convert.ts";
import { type LogicalType, MAX_LENGTH } from "../../schema/types.ts";
import type { Value } from "../../schema/values.ts";
import { ofBytes } from "../../schema/values-of-bytes.ts";
import { CR, SPACE } from "../bytes.ts";
import type { RawBatch, Shortcut } from "../format.ts";
import type { TextWindow } from "../text-window.ts";
import type { CsvLayout } from "./csv.ts";
import { marksOf } from "./rows.ts";
import type { Column } from "./values.ts";

/** A column that the file has, or one with the same value for all of its rows. */
export type TypedColumn =
  | {
      from: Column;
      type: LogicalType;
      /** Text that nobody reads is left NULL. */
      used: boolean;
      /** Takes any field's text, or null. Throws a `Misfit`. */
      convert(text: string | null): Value;
    }
  | { value: Value };

const NOT_ASCII = /[\x80-\xff]/g;
/** In place of a field's start: the field is null. */
const NULL = -1;
/** V8 copies a slice up to this length. A longer one would keep the whole window alive. */
const LONGEST_COPIED_SLICE = 12;

/** Its records are `[1, …values]`, as the steps of a table take them. Undefined for a layout that it cannot read. */
export function typedRows(layout: CsvLayout, columns: TypedColumn[]): Shortcut | undefined {
  const { names, dateOrder, delimiter, skipped = [] } = layout;
  if (dateOrder || names.length === 0 || Buffer.byteLength(delimiter) !== 1) return undefined;
  const isLong = names.map((_, field) =>
    columns.some((column) => "from" in column && column.from.field === field && column.type.type === "VARCHAR"),
  );
  const cutter = new FieldCutter(layout, isLong);
  const make = rowBuilder(cutter, columns);
  const summaries = new Set(skipped);
  return (window: TextWindow, start: number, stop: number, count: number, { records, offsets }: RawBatch): number => {
    cutter.look(window, start);
    let index = start;
    try {
      while (records.length < count && index < stop && !(summaries.size > 0 && summaries.has(window.base + index))) {
        const next = cutter.cut(index);
        if (next < 0) break;
        records.push(make(window.bytes));
        offsets.push(window.base + index);
        index = next;
      }
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
    }
    return index;
  };
}

/** Names and values of the user's reach the code only as arguments. */
function rowBuilder(cutter: FieldCutter, columns: TypedColumn[]): (bytes: Buffer) => Value[] {
  const given: unknown[] = [];
  const pass = (value: unknown): string => `k${given.push(value) - 1}`;
  const codes = columns.map((column) => {
    if (!("from" in column)) return pass(column.value);
    const { from, type, used, convert } = column;
    const [text, bounds] = [`cutter.textOf(${from.field})`, `starts[${from.field}], ends[${from.field}]`];
    if (type.type === "VARCHAR" && type.nullable && (type.length ?? MAX_LENGTH) === MAX_LENGTH)
      return used ? text : "null";
    const quick = ofBytes(type, from.decimal.charCodeAt(0));
    const any = `${pass(convert)}(${text})`;
    if (!quick) return any;
    return `starts[${from.field}] < 0 ? ${type.nullable ? "null" : any} : ${pass(quick)}(bytes, ${bounds}) ?? ${any}`;
  });
  const code = `"use strict"; const { starts, ends } = cutter, [${given.map((_, at) => `k${at}`)}] = given;
    return (bytes) => [1, ${codes}];`;
  return new Function("cutter", "given", code)(cutter, given);
}

/** Finds the fields of rows that are one line each, with no spaces around a field and no quotes within one. */
class FieldCutter {
  /** The fields of the row that was cut last, without their quotes. */
  readonly starts: Int32Array;
  readonly ends: Int32Array;
  readonly #layout: CsvLayout;
  readonly #marks: ReturnType<typeof marksOf>;
  readonly #nullLiteral: string;
  /** By field: whether a search for its end pays, or a loop does. */
  readonly #isLong: Uint8Array;
  readonly #nameLengths: Int32Array;
  #bytes: Buffer = Buffer.alloc(0);
  #base = -1;
  /** The window, with a character for each byte.  */
  #text = "";
  /** Where the next of each is. They are rare, so each is searched for once and not in every row. */
  #quote = -1;
  #return = -1;
  #wide = -1;
  #isAscii = true;

  constructor(layout: CsvLayout, isLong: boolean[]) {
    this.starts = new Int32Array(layout.names.length);
    this.ends = new Int32Array(layout.names.length);
    this.#layout = layout;
    this.#marks = marksOf(layout);
    this.#nullLiteral = Buffer.from(layout.nullLiteral ?? "").toString("latin1");
    this.#isLong = Uint8Array.from(isLong, Number);
    this.#nameLengths = Int32Array.from(layout.names, ({ length }) => length);
  }

  look({ bytes, base, length }: TextWindow, start: number): void {
    this.#bytes = bytes;
    if (base === this.#base && length === this.#text.length) return;
    this.#base = base;
    this.#text = bytes.toString("latin1", 0, length);
    this.#quote = this.#marks.quote < 0 ? length : -1;
    this.#return = -1;
    this.#wide = isAscii(bytes.subarray(start, length)) ? length : -1;
  }

  textOf(field: number): string | null {
    const start = this.starts[field];
    if (start === NULL) return null;
    const end = this.ends[field];
    if (this.#isAscii && end - start <= LONGEST_COPIED_SLICE) return this.#text.slice(start, end);
    return this.#bytes.toString(this.#isAscii ? "latin1" : "utf8", start, end);
  }

  /** Gives the start of the next row, or -1 for a row that is unfinished or unusual. */
  cut(start: number): number {
    const lineFeed = this.#text.indexOf("\n", start);
    if (lineFeed <= start) return -1;
    const end = this.#bytes[lineFeed - 1] === CR ? lineFeed - 1 : lineFeed;
    if (this.#return < start) this.#return = this.#find("\r", start);
    if (this.#quote < start) this.#quote = this.#find(String.fromCharCode(this.#marks.quote), start);
    const divided =
      this.#return >= end && (this.#quote < end ? this.#divideQuoted(start, end) : this.#divide(start, end));
    return divided && this.#isData(start, end) ? lineFeed + 1 : -1;
  }

  #divide(start: number, end: number): boolean {
    const { starts, ends } = this;
    const bytes = this.#bytes;
    const between = this.#marks.delimiter;
    let at = start;
    for (let field = 0; field < starts.length; field++, at++) {
      if (at > end) return false;
      starts[field] = at;
      if (this.#isLong[field] === 1) at = Math.min(end, this.#find(this.#layout.delimiter, at));
      else while (at < end && bytes[at] !== between) at++;
      ends[field] = at;
    }
    return at === end + 1;
  }

  #divideQuoted(start: number, end: number): boolean {
    const { starts, ends } = this;
    const bytes = this.#bytes;
    const { delimiter, quote } = this.#marks;
    let at = start;
    for (let field = 0; field < starts.length; field++, at++) {
      if (at > end) return false;
      const quoted = at < end && bytes[at] === quote;
      starts[field] = quoted ? at + 1 : at;
      if (quoted) at = this.#closingQuote(at + 1, end);
      else while (at < end && bytes[at] !== delimiter && bytes[at] !== quote) at++;
      ends[field] = at;
      // In quotes, neither an empty field nor the text for null is null.
      if (quoted && (at <= starts[field] || this.#spellsNull(starts[field], at++))) return false;
      if (at < end && bytes[at] !== delimiter) return false;
    }
    return at === end + 1;
  }

  /** Marks the fields that are null. False for a row that is blank, is padded or may be a header. */
  #isData(start: number, end: number): boolean {
    const { starts, ends } = this;
    const bytes = this.#bytes;
    const nameLengths = this.#nameLengths;
    let filled = 0;
    let named = 0;
    for (let field = 0; field < starts.length; field++) {
      const from = starts[field];
      const to = ends[field];
      if (to - from === nameLengths[field]) named++;
      if (this.#spellsNull(from, to)) starts[field] = NULL;
      else if (to === from || bytes[from] <= SPACE || bytes[to - 1] <= SPACE || nameLengths[field] === 0) return false;
      else filled++;
    }
    if (filled === 0 || !this.#isPlainText(start, end)) return false;
    const mayBeHeader = named === starts.length || !this.#isAscii;
    return !mayBeHeader || (this.textOf(0) ?? "").toLowerCase() !== this.#layout.names[0].toLowerCase();
  }

  #spellsNull(from: number, to: number): boolean {
    return to - from === this.#nullLiteral.length && (to === from || this.#text.startsWith(this.#nullLiteral, from));
  }

  #find(character: string, from: number): number {
    const found = this.#text.indexOf(character, from);
    return found < 0 ? this.#text.length : found;
  }

  /** -1 if the field goes on in the next line, or holds an escape. */
  #closingQuote(from: number, end: number): number {
    const { quote, escapes } = this.#marks;
    const found = this.#find(String.fromCharCode(quote), from);
    return found >= end || (escapes !== quote && this.#bytes.subarray(from, found).includes(escapes)) ? -1 : found;
  }

  /** Whether the row is valid UTF-8, and no field has a space beyond ASCII around it. */
  #isPlainText(start: number, end: number): boolean {
    if (this.#wide < start) {
      NOT_ASCII.lastIndex = start;
      this.#wide = NOT_ASCII.test(this.#text) ? NOT_ASCII.lastIndex - 1 : this.#text.length;
    }
    this.#isAscii = this.#wide >= end;
    if (this.#isAscii) return true;
    const bytes = this.#bytes;
    for (let field = 0; field < this.starts.length; field++) {
      if (this.starts[field] === NULL || (bytes[this.starts[field]] | bytes[this.ends[field] - 1]) < 0x80) continue;
      const text = this.textOf(field) as string;
      if (text !== text.trim()) return false;
    }
    return isUtf8(bytes.subarray(start, end));
  }
}
