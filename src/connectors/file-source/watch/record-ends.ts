// Finds where the last whole record of a text ends, so that one that is still being written is left for later.
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  isWhitespace,
  LF,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
} from "../../../formats/bytes.ts";
import { type Dialect, lastRowEnd } from "../../../formats/csv/rows.ts";
import { isJson } from "../../../formats/json/peek.ts";
import type { TextWindow } from "../../../formats/text-window.ts";

export interface RecordEnds {
  /** The offsets after the last record that is surely whole, and after the text. */
  whole: number;
  text: number;
  /** Whether what lies between them may be a record without its line end, or is surely only the start of one. */
  rest?: "line" | "rest";
}

/** Each of these takes an unread window that has been set to the start of a line, or near the text's end. */
export async function lineEnds(window: TextWindow, json: boolean): Promise<RecordEnds> {
  const index = await slideToEnd(window, () => window.bytes.subarray(0, window.length).lastIndexOf(LF) + 1);
  if (!json) return endsAt(window, index, "line");
  const line = window.bytes.toString("utf8", index, window.length).trim();
  if (line === "") return { whole: window.base + index, text: window.base + window.length };
  // A number may go on, but nothing can follow a closing bracket or quote.
  if (!/^["[{]/.test(line)) return endsAt(window, index, "line");
  return endsAt(window, isJson(line) ? window.length : index, "rest");
}

export async function rowEnds(window: TextWindow, dialect: Dialect): Promise<RecordEnds> {
  const index = await slideToEnd(window, () => lastRowEnd(window, dialect).index);
  return endsAt(window, index, lastRowEnd(window, dialect).quoted ? "rest" : "line");
}

/** For top-level JSON values, of which an array is one. Only quotes and brackets count. */
export async function valueEnds(window: TextWindow): Promise<RecordEnds> {
  let whole = window.base;
  let depth = 0;
  let [begun, quoted, escaped] = [false, false, false];
  do {
    await window.slide(window.length);
    const { bytes, length, base } = window;
    for (let index = 0; index < length; index++) {
      const byte = bytes[index];
      begun ||= !isWhitespace(byte);
      if (quoted) {
        quoted = escaped || byte !== QUOTE;
        escaped = !escaped && byte === BACKSLASH;
      } else if (byte === QUOTE) quoted = true;
      else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
      else if (depth > 0 ? (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && --depth === 0 : begun && byte === LF) {
        whole = base + index + 1;
        begun = false;
      }
    }
  } while (!window.ended);
  return { whole, text: window.base + window.length, rest: !begun ? undefined : depth > 0 || quoted ? "rest" : "line" };
}

/** Gives the index that `lastEnd` finds once the window holds the end of the text. */
async function slideToEnd(window: TextWindow, lastEnd: () => number): Promise<number> {
  let index = 0;
  do {
    await window.slide(index);
    index = lastEnd();
  } while (!window.ended);
  return index;
}

function endsAt({ base, length }: TextWindow, index: number, rest: "line" | "rest"): RecordEnds {
  return { whole: base + index, text: base + length, rest: index < length ? rest : undefined };
}
