import { isUtf8 } from "node:buffer";
import { plural } from "../../base/show.ts";
import { CR, LF, SPACE, TAB } from "../bytes.ts";
import { notUtf8, type Problem } from "../errors.ts";
import type { TextWindow } from "../text-window.ts";

export interface Dialect {
  delimiter: string;
  /** As the options of these names. */
  quote?: string;
  escape?: string;
  nullLiteral?: string;
  /** Spaces around a field, and rows without a value, are data. */
  verbatim?: boolean;
  /** In a column of text, an empty field that does not stand for null is empty text. */
  keepsEmpty?: boolean;
}

/** A dialect's characters as bytes, or -1 for none. */
interface Marks {
  delimiter: number;
  quote: number;
  escapes: number;
}

export interface Row {
  /** Indexes in the window: of the row's first byte, and of the next row's. */
  start: number;
  next: number;
  text: string;
  /** Null is empty too. */
  cells: string[];
  /** If the dialect keeps them: the fields that are empty but not null. */
  emptyTexts?: Set<number>;
  /** In a verbatim row: the fields in quotes, which are text whatever they look like. */
  quoted?: Set<number>;
  problem: Problem | undefined;
}

/** Gives up to `count` complete rows from `index` on, and none that starts at `stop` or later. */
export type RowCutter = (window: TextWindow, index: number, count: number, stop?: number) => Row[];

type Text = Pick<TextWindow, "bytes" | "length" | "ended">;

const UNFINISHED = -1;
const BAD_QUOTE = -2;

/**
 * Rows are found here, because checkpoints need their offsets and a bad one must not take its neighbours with it.
 * csv-parse divides those that hold quotes.
 */
export async function rowCutter(dialect: Dialect): Promise<RowCutter> {
  const { parse } = await import("csv-parse/sync");
  const { delimiter, quote = '"', nullLiteral = "", verbatim = false, keepsEmpty } = dialect;
  const marks = marksOf(dialect);
  const options = {
    delimiter,
    quote,
    escape: dialect.escape ?? quote,
    record_delimiter: "\n",
    trim: !verbatim,
    relax_quotes: true,
    relax_column_count: true,
  };

  function markNulls(row: Row): void {
    const quoted = new Set<number>();
    const sought = verbatim ? [quote] : [quote + quote, quote + nullLiteral + quote];
    if (quote && sought.some((text) => row.text.includes(text))) {
      const cast = (text: string, { quoting, index }: { quoting: boolean; index: number }): string => {
        if (quoting) quoted.add(index);
        return text;
      };
      parse(row.text, { ...options, cast });
    }
    if (verbatim) row.quoted = quoted;
    if (!keepsEmpty) return;
    for (const [field, cell] of row.cells.entries()) {
      if (cell === nullLiteral && !quoted.has(field)) row.cells[field] = "";
      else if (cell === "") row.emptyTexts = (row.emptyTexts ?? new Set<number>()).add(field);
    }
  }

  function divideQuoted(rows: Row[]): void {
    try {
      // One call for all of them, as setting up a parser costs more than a row does.
      const parsed = parse(rows.map((row) => `${row.text}\n`).join(""), options);
      if (parsed.length === rows.length) {
        for (const [index, row] of rows.entries()) row.cells = parsed[index];
        return;
      }
    } catch {
      // The row at fault is found below.
    }
    if (rows.length === 1) rows[0].problem = badQuote(rows[0].text);
    else for (const row of rows) divideQuoted([row]);
  }

  return (window, index, count, stop = window.length) => {
    const { bytes, length, ended } = window;
    const rows: Row[] = [];
    const quoted: Row[] = [];
    for (let start = index; rows.length < count && start < Math.min(stop, length); ) {
      const found = findRowEnd(window, start, marks);
      const end = found === BAD_QUOTE ? findLineEnd(window, start) : found;
      // The LF of a CRLF may not have been read yet.
      if (end === UNFINISHED || (end === length - 1 && bytes[end] === CR && !ended)) break;
      const next = Math.min(length, end + (bytes[end] === CR && bytes[end + 1] === LF ? 2 : 1));
      const text = bytes.toString("utf8", start, end);
      const row: Row = { start, next, text, cells: [], problem: undefined };
      if (text.includes("\ufffd") && !isUtf8(bytes.subarray(start, end))) row.problem = notUtf8(text);
      if (found === BAD_QUOTE) row.problem ??= badQuote(text);
      else if (quote && text.includes(quote)) quoted.push(row);
      else row.cells = verbatim ? text.split(delimiter) : dividePlain(text, delimiter);
      rows.push(row);
      start = next;
    }
    if (quoted.length > 0) divideQuoted(quoted);
    if (keepsEmpty || verbatim) for (const row of rows) if (!row.problem) markNulls(row);
    return rows;
  };
}

export function isEmpty(row: Row): boolean {
  return !row.problem && row.cells.every((cell) => cell === "");
}

/** Whether the row is left out. */
export function isBlank(row: Row, { verbatim, nullLiteral }: Dialect, names: string[]): boolean {
  if (verbatim && row.cells.length === names.length) return false;
  return isEmpty(row) && !(nullLiteral && row.text.includes(nullLiteral));
}

export function problemOf({ cells, text, problem }: Row, { verbatim }: Dialect, names: string[]): Problem | undefined {
  if (problem) return problem;
  const stray = cells.findIndex((cell, field) => cell !== "" && !names[field]);
  if (cells.length < names.length || stray >= names.length) {
    return {
      cause: `has ${plural(cells.length, "field")}, but the file has ${plural(names.length, "column")}`,
      excerpt: text,
      fix: "Correct the row, and quote any field that holds the delimiter. If the whole file is misread, pass delimiter or headerLine.",
    };
  }
  if (stray >= 0) {
    return { cause: `has a value in column ${stray + 1}, which has no name`, excerpt: text, fix: "Name the column." };
  }
  // In a single column, a value may well equal the name.
  if (
    names.length > 1 &&
    !verbatim &&
    names.every(
      (name, field) => name.length === cells[field].length && name.toLowerCase() === cells[field].toLowerCase(),
    )
  ) {
    return { cause: "repeats the header", excerpt: text, fix: "Remove the row." };
  }
  return undefined;
}

export function marksOf({ delimiter, quote = '"', escape: escapes = quote }: Dialect): Marks {
  const byteOf = (mark: string): number => (mark === "" ? -1 : mark.charCodeAt(0));
  return { delimiter: byteOf(delimiter), quote: byteOf(quote), escapes: byteOf(escapes) };
}

/** The index after the window's last row that has a line end, and whether what follows is inside a quote. */
export function lastRowEnd({ bytes, length }: Text, dialect: Dialect): { index: number; quoted: boolean } {
  const marks = marksOf(dialect);
  const text = { bytes, length, ended: false };
  for (let index = 0; ; ) {
    const found = findRowEnd(text, index, marks);
    const end = found === BAD_QUOTE ? findLineEnd(text, index) : found;
    if (end !== UNFINISHED) index = end + 1;
    else {
      const quoted = found === UNFINISHED && findRowEnd({ ...text, ended: true }, index, marks) === BAD_QUOTE;
      return { index, quoted };
    }
  }
}

function dividePlain(text: string, delimiter: string): string[] {
  const cells: string[] = [];
  let start = 0;
  for (let end = text.indexOf(delimiter); end >= 0; end = text.indexOf(delimiter, start)) {
    cells.push(text.slice(start, end).trim());
    start = end + 1;
  }
  cells.push(text.slice(start).trim());
  return cells;
}

/** A quote opens a field only at its start, so `5" disk` is plain text. */
function findRowEnd({ bytes, length, ended }: Text, start: number, { delimiter, quote, escapes }: Marks): number {
  let field: "starting" | "plain" | "quoted" | "closed" = "starting";
  for (let index = start; index < length; index++) {
    const byte = bytes[index];
    if (field === "quoted") {
      if (byte === quote) field = "closed";
      else if (byte === escapes) index++;
    } else if (byte === delimiter) field = "starting";
    else if (byte === LF || byte === CR) return index;
    else if (field === "plain" || byte === SPACE || byte === TAB) continue;
    else if (field === "starting") field = byte === quote ? "quoted" : "plain";
    else if (byte === quote && bytes[index - 1] === quote) field = "quoted";
    else return BAD_QUOTE;
  }
  if (!ended) return UNFINISHED;
  return field === "quoted" ? BAD_QUOTE : length;
}

function findLineEnd({ bytes, length, ended }: Text, start: number): number {
  for (let index = start; index < length; index++) if (bytes[index] === LF || bytes[index] === CR) return index;
  return ended ? length : UNFINISHED;
}

function badQuote(excerpt: string): Problem {
  return {
    cause: "has a quoted field that is not closed, or that goes on after its closing quote",
    excerpt,
    fix: 'Close the quote, and write a quote inside a quoted field twice ("").',
  };
}
