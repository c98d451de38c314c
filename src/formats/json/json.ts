import { isUtf8 } from "node:buffer";
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COMMA,
  isWhitespace,
  LF,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
} from "../bytes.ts";
import { brokenFile, notJson, notUtf8 } from "../errors.ts";
import type { Planning, Range, RawBatch, Reading, Survey, TextFormat } from "../format.ts";
import type { TextWindow } from "../text-window.ts";
import { parseJson, parseWithNumberTexts } from "./parse.ts";
import { isJson, peekLines } from "./peek.ts";
import { FAILED, JsonSurvey } from "./survey.ts";

export interface JsonLayout {
  /** Whether the records are the elements of an array. Otherwise they follow each other at the top level. */
  array: boolean;
}

const UNFINISHED = -1;

/**
 * Read as JSON Lines, such a file can be split, and a bad line in it skipped. Where lines are `expected`, as in a table,
 * one of the first two may be bad.
 */
export async function holdsJsonLines(window: TextWindow, expected: boolean): Promise<boolean> {
  const [first, second] = await peekLines(window);
  if (second === undefined || first.startsWith("[")) return false;
  const isObject = (line: string): boolean => line.startsWith("{") && isJson(line);
  return expected ? isObject(first) || isObject(second) : isObject(first) && isJson(second);
}

/**
 * In an array, the range starts at the opening bracket, and every position is at the comma or bracket that follows
 * an element. So an offset is all the state there is.
 */
export const jsonFormat: TextFormat<JsonLayout> = {
  plan,
  survey,
  texts: async () => (_offset, record) => JSON.stringify(record),

  async *read({ start, layout: { array } }, position, reading) {
    const { window } = reading;
    window.seek(position ?? start);
    await window.slide(0);
    let index = 0;
    const closed = (): boolean => array && index < window.length && window.bytes[index] === CLOSE_BRACKET;

    while (!closed()) {
      const batch: RawBatch = { records: [], offsets: [], position: 0 };
      const size = reading.batchSize();
      let starved = false;
      while (batch.records.length < size && !closed()) {
        const from = firstNonSpace(window, array ? index + 1 : index);
        const to = findEnd(window, from, array);
        starved = to === UNFINISHED;
        if (starved) break;
        // `[]` has no element, and a comma after the last one hides none.
        if (to > from || window.bytes[to] !== CLOSE_BRACKET) parseValue(from, to, batch, reading);
        index = to;
      }
      batch.position = window.base + index;
      yield batch;
      if (!starved) continue;
      if (window.ended) return checkComplete(index, array, reading);
      await window.slide(index);
      index = 0;
    }

    index = await skipWhitespace(window, index + 1);
    if (index === window.length) return;
    throw brokenFile(reading.places.at(window.base + index), {
      cause: "comes after the end of the file's array",
      excerpt: window.excerpt(index),
      fix: 'If each line is a record, pass format: "jsonl" to fileSource. Otherwise correct the file.',
    });
  },
};

async function plan({ window }: Planning): Promise<Range<JsonLayout>[]> {
  const index = await skipWhitespace(window, 0);
  if (index === window.length) return [];
  return [{ start: window.base + index, end: null, layout: { array: window.bytes[index] === OPEN_BRACKET } }];
}

/** What is wrong with a record or with the whole text is for `read` to report. */
async function survey(planning: Planning): Promise<Survey<JsonLayout>> {
  const { window } = planning;
  const ranges = await plan(planning);
  const records = new JsonSurvey(false);
  if (ranges.length === 0) return { ranges, evidence: records.evidence };
  const { array } = ranges[0].layout;
  let [index, longestRecord, count] = [ranges[0].start - window.base, 0, 0];
  for (;;) {
    const { bytes, length, ended } = window;
    const first = index;
    bytes[length] = 0;
    while (!array || bytes[index] !== CLOSE_BRACKET) {
      const from = records.skipSpace(bytes, array ? index + 1 : index);
      const end = records.record(bytes, from);
      let to = end === FAILED || !array ? end : records.skipSpace(bytes, end);
      if (to === FAILED || (array && bytes[to] !== COMMA && bytes[to] !== CLOSE_BRACKET)) {
        to = findEnd(window, from, array);
        if (to === UNFINISHED) break;
        records.regular &&= to === from && count === 0 && bytes[to] === CLOSE_BRACKET;
      }
      longestRecord = Math.max(longestRecord, to - from);
      index = to;
      count++;
    }
    records.regular &&= isUtf8(bytes.subarray(first, index));
    const closed = array && bytes[index] === CLOSE_BRACKET;
    if (closed || ended) {
      const nothingFollows = (await skipWhitespace(window, closed ? index + 1 : index)) === window.length;
      const regular = records.regular && closed === array && nothingFollows;
      return { ranges, evidence: records.evidence, regular: regular ? { longestRecord } : undefined };
    }
    await window.slide(index);
    index = 0;
  }
}

/** Finds where the value at `from` ends, by its quotes and brackets alone. `JSON.parse` judges the rest. */
function findEnd({ bytes, length, ended }: TextWindow, from: number, array: boolean): number {
  let depth = 0;
  for (let index = from; index < length; index++) {
    const byte = bytes[index];
    if (byte === QUOTE) {
      for (index++; index < length && bytes[index] !== QUOTE; index++) if (bytes[index] === BACKSLASH) index++;
      if (index >= length) return UNFINISHED;
    } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
    else if (depth > 0) {
      if ((byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && --depth === 0 && !array) return index + 1;
    } else if (array ? byte === COMMA || byte === CLOSE_BRACKET : byte === LF) return index;
  }
  return ended && !array && depth === 0 && from < length ? length : UNFINISHED;
}

function parseValue(from: number, to: number, batch: RawBatch, { window, bad, values }: Reading): void {
  const text = window.bytes.toString("utf8", from, to);
  const offset = window.base + from;
  if (text.includes("\ufffd") && !isUtf8(window.bytes.subarray(from, to))) {
    bad(offset, notUtf8(text));
    return;
  }
  try {
    batch.records.push(values === "exact" ? parseWithNumberTexts(text) : parseJson(text));
    batch.offsets.push(offset);
  } catch (error) {
    bad(offset, notJson(text, error));
  }
}

function checkComplete(index: number, array: boolean, { window, places }: Reading): void {
  const from = firstNonSpace(window, array ? index + 1 : index);
  if (!array && from === window.length) return;
  throw brokenFile(places.at(window.base + from), {
    cause: `is not finished, or ${array ? "its array" : "a bracket"} is not closed, where the file ends`,
    excerpt: window.excerpt(from),
    fix: 'Check that the file is complete, and look for a missing quote or bracket. If each line is a record, pass format: "jsonl" to fileSource.',
  });
}

function firstNonSpace({ bytes, length }: TextWindow, from: number): number {
  let index = from;
  while (index < length && isWhitespace(bytes[index])) index++;
  return index;
}

/** Gives the window's length if only whitespace is left in the file. */
async function skipWhitespace(window: TextWindow, from: number): Promise<number> {
  let index = firstNonSpace(window, from);
  while (index === window.length && !window.ended) {
    await window.slide(index);
    index = firstNonSpace(window, 0);
  }
  return index;
}
