import { isAscii, isUtf8 } from "node:buffer";
import { LF } from "../bytes.ts";
import type { Problem } from "../errors.ts";
import { ambiguous, notJson, notUtf8 } from "../errors.ts";
import type { Planning, Range, RawBatch, Reading, Survey, TextFormat } from "../format.ts";
import { KnownRows } from "../known-rows.ts";
import { lineRanges } from "../line-ranges.ts";
import { lineTexts } from "../text/text.ts";
import type { TextWindow } from "../text-window.ts";
import { parseJson, parseWithNumberTexts } from "./parse.ts";
import { isJson, peekLines } from "./peek.ts";
import { Shapes } from "./shapes.ts";
import { FAILED, JsonSurvey } from "./survey.ts";

/** What is known about the complete lines in the window. */
interface Lines {
  ascii: boolean;
  /** As UTF-8. */
  valid: boolean;
  /** Only for ASCII, where an index in the text is an index in the bytes. */
  text: string | undefined;
}

export function jsonLinesFormat(): TextFormat<null> {
  const shapes = new Shapes();
  return { plan, survey, texts: lineTexts, read: (range, position, reading) => read(range, position, reading, shapes) };
}

async function plan(planning: Planning): Promise<Range<null>[]> {
  const { window, places, chosen } = planning;
  if (!chosen && (await looksLikeOneArray(window))) {
    throw ambiguous(
      `${places.name} is named as JSON Lines, but seems to hold one JSON array.`,
      'Pass format: "json" to fileSource to read its elements, or format: "jsonl" to read each line as a record.',
    );
  }
  return lineRanges(planning);
}

/** What is wrong with a line is for `read` to report. */
async function survey(planning: Planning): Promise<Survey<null>> {
  const { window } = planning;
  const ranges = await plan(planning);
  const records = new JsonSurvey(true);
  const known = new KnownRows(() => records.knownLine());
  let longestRecord = 0;
  for (let index = 0, ended = false; !ended; ) {
    await window.slide(index);
    const { bytes, length } = window;
    ended = window.ended;
    bytes[length] = LF;
    const complete = ended ? length : bytes.subarray(0, length).lastIndexOf(LF) + 1;
    records.regular &&= isUtf8(bytes.subarray(0, complete));
    for (index = 0; index < complete; ) {
      index = known.skip(window, index, complete);
      if (index >= complete) break;
      const next = surveyLine(records, bytes, index);
      longestRecord = Math.max(longestRecord, next - index);
      index = next;
    }
  }
  records.allowText(known.longest);
  longestRecord = Math.max(longestRecord, known.longest);
  return { ranges, evidence: records.evidence, regular: records.regular ? { longestRecord } : undefined };
}

/** Gives the index of the next line. */
function surveyLine(records: JsonSurvey, bytes: Buffer, index: number): number {
  const marked = bytes[index] === 0xef && bytes[index + 1] === 0xbb && bytes[index + 2] === 0xbf;
  const start = records.skipSpace(bytes, marked ? index + 3 : index);
  const end = bytes[start] === LF ? start : records.record(bytes, start);
  const lineEnd = end === FAILED ? index : records.skipSpace(bytes, end);
  if (bytes[lineEnd] === LF && !marked) return lineEnd + 1;
  records.regular = false;
  return bytes.indexOf(LF, index) + 1;
}

async function looksLikeOneArray(window: TextWindow): Promise<boolean> {
  const [first = "", second] = await peekLines(window);
  return first === "[" || (/^\[\s*\{/.test(first) && (second === undefined || !isJson(first)));
}

async function* read(
  range: Range<null>,
  position: number | undefined,
  reading: Reading,
  shapes: Shapes,
): AsyncGenerator<RawBatch> {
  const { window } = reading;
  const end = range.end ?? Number.POSITIVE_INFINITY;
  let index = 0;
  if (position === undefined && range.start > 0) index = await findFirstLine(window, range.start, end);
  else window.seek(position ?? 0);

  while (window.base + index < end) {
    await window.slide(index);
    index = 0;
    const { bytes, base, length, ended } = window;
    // With a line end after the last line too, no parser needs to watch for the end of the text.
    bytes[length] = LF;
    const complete = ended ? length : bytes.subarray(0, length).lastIndexOf(LF) + 1;
    const stop = Math.min(complete, end - base);
    const ascii = isAscii(bytes.subarray(0, complete));
    const lines: Lines = { ascii, valid: ascii || isUtf8(bytes.subarray(0, complete)), text: undefined };
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

    while (index < stop) {
      const batch: RawBatch = { records: [], offsets: [], position: 0 };
      const size = reading.batchSize();
      while (index < stop && batch.records.length < size) {
        const next =
          lines.valid && reading.values !== "exact" ? shapes.parse(bytes, view, index, stop, base, batch, size) : index;
        index = next > index ? next : parseLine(lines, index, batch, reading, shapes);
      }
      batch.position = base + Math.min(index, length);
      yield batch;
    }
    if (ended) return;
  }
}

/** Gives the index of the first line that starts at `start` or later, unless the search passes `end`. */
async function findFirstLine(window: TextWindow, start: number, end: number): Promise<number> {
  window.seek(start - 1);
  do {
    await window.slide(window.length);
    const lineEnd = window.bytes.subarray(0, window.length).indexOf(LF);
    if (lineEnd >= 0) return lineEnd + 1;
  } while (!window.ended && window.base + window.length < end);
  return window.length;
}

/** Gives the index of the next line. */
function parseLine(lines: Lines, index: number, batch: RawBatch, reading: Reading, shapes: Shapes): number {
  const { bytes, base } = reading.window;
  // When most lines come here, decoding them all at once is faster. `JSON.parse` copies, so no record keeps the text.
  if (shapes.paused && lines.ascii) lines.text ??= bytes.toString("latin1", 0, reading.window.length + 1);
  const lineEnd = lines.text ? lines.text.indexOf("\n", index) : bytes.indexOf(LF, index);
  const line = lines.text ? lines.text.slice(index, lineEnd) : bytes.toString("utf8", index, lineEnd);
  if (!lines.valid && !isUtf8(bytes.subarray(index, lineEnd))) reading.bad(base + index, notUtf8(line));
  else if (line.trim() !== "") {
    try {
      // Joining files leaves their byte-order marks at the starts of lines.
      const parse = reading.values === "exact" ? parseWithNumberTexts : parseJson;
      batch.records.push(parse(line.charCodeAt(0) === 0xfeff ? line.slice(1) : line));
    } catch (error) {
      reading.bad(base + index, explain(line, error));
      return lineEnd + 1;
    }
    batch.offsets.push(base + index);
    if (reading.values !== "exact") shapes.learn(line);
  }
  return lineEnd + 1;
}

function explain(line: string, error: unknown): Problem {
  const problem = notJson(line, error);
  if (/\}\r\{/.test(line)) return { ...problem, fix: 'Its lines end in CR: pass format: "json", or save it with LF.' };
  if (!/^\s*[[{]\s*$/.test(line)) return problem;
  return { ...problem, fix: 'If records span several lines, pass format: "json".' };
}
