import { isUtf8 } from "node:buffer";
import { CR, LF, QUOTE, SPACE, TAB } from "../bytes.ts";
import { notUtf8 } from "../errors.ts";
import type { Problem } from "../format.ts";
import type { TextWindow } from "../text-window.ts";

export interface Row {
  /** Indexes in the window: of the row's first byte, and of the next row's. */
  start: number;
  next: number;
  text: string;
  cells: string[];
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
export async function rowCutter(delimiter: string): Promise<RowCutter> {
  const { parse } = await import("csv-parse/sync");
  const delimiterByte = delimiter.charCodeAt(0);
  const options = { delimiter, record_delimiter: "\n", trim: true, relax_quotes: true, relax_column_count: true };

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
      const found = findRowEnd(window, start, delimiterByte);
      const end = found === BAD_QUOTE ? findLineEnd(window, start) : found;
      // The LF of a CRLF may not have been read yet.
      if (end === UNFINISHED || (end === length - 1 && bytes[end] === CR && !ended)) break;
      const next = Math.min(length, end + (bytes[end] === CR && bytes[end + 1] === LF ? 2 : 1));
      const text = bytes.toString("utf8", start, end);
      const row: Row = { start, next, text, cells: [], problem: undefined };
      if (text.includes("\ufffd") && !isUtf8(bytes.subarray(start, end))) row.problem = notUtf8(text);
      if (found === BAD_QUOTE) row.problem ??= badQuote(text);
      else if (text.includes('"')) quoted.push(row);
      else row.cells = dividePlain(text, delimiter);
      rows.push(row);
      start = next;
    }
    if (quoted.length > 0) divideQuoted(quoted);
    return rows;
  };
}

export function isEmpty(row: Row): boolean {
  return !row.problem && row.cells.every((cell) => cell === "");
}

/** The index after the window's last row that has a line end, and whether what follows is inside a quote. */
export function lastRowEnd({ bytes, length }: Text, delimiter: string): { index: number; quoted: boolean } {
  const delimiterByte = delimiter.charCodeAt(0);
  const text = { bytes, length, ended: false };
  for (let index = 0; ; ) {
    const found = findRowEnd(text, index, delimiterByte);
    const end = found === BAD_QUOTE ? findLineEnd(text, index) : found;
    if (end !== UNFINISHED) index = end + 1;
    else {
      const quoted = found === UNFINISHED && findRowEnd({ ...text, ended: true }, index, delimiterByte) === BAD_QUOTE;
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
function findRowEnd({ bytes, length, ended }: Text, start: number, delimiter: number): number {
  let field: "starting" | "plain" | "quoted" | "closed" = "starting";
  for (let index = start; index < length; index++) {
    const byte = bytes[index];
    if (field === "quoted") {
      if (byte === QUOTE) field = "closed";
    } else if (byte === delimiter) field = "starting";
    else if (byte === LF || byte === CR) return index;
    else if (field === "plain" || byte === SPACE || byte === TAB) continue;
    else if (field === "starting") field = byte === QUOTE ? "quoted" : "plain";
    else if (byte === QUOTE && bytes[index - 1] === QUOTE) field = "quoted";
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
