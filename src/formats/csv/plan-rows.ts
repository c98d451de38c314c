// Reads a CSV file's rows once, to type its columns, find its rows of totals, and cut it into ranges where rows start.
import { isUtf8 } from "node:buffer";
import { Kind } from "../../schema/evidence.ts";
import { putYearFirst } from "../../schema/times.ts";
import { CR, LF } from "../bytes.ts";
import type { Planning } from "../format.ts";
import { KnownRows } from "../known-rows.ts";
import type { Header } from "./header.ts";
import { knownRow } from "./known-row.ts";
import { RegularRows } from "./regular-rows.ts";
import { isBlank, problemOf, type Row, rowCutter } from "./rows.ts";
import { SummaryRows, type Totals } from "./summary-rows.ts";
import { ColumnSurvey, type Conclusion, conclude } from "./survey.ts";

/** Irregular rows tend to come together, and are cheaper to cut together. */
const IRREGULAR_ROWS = 512;

export interface PlannedRows extends Conclusion {
  /** Where the ranges start. */
  starts: number[];
  summaries: SummaryRows;
  /** Set if the header and every row are regular, and all of the rows are data. */
  regular: { crlf: boolean; longestRow: number } | undefined;
}

/** `above` is what is known of the rows that these were appended to. */
export async function planRows(
  planning: Planning,
  header: Header,
  isText: (field: number) => boolean,
  above?: Totals,
): Promise<PlannedRows> {
  const { window, places, splitBytes, options } = planning;
  const { dialect, names, dataStart } = header;
  const cutRows = await rowCutter(dialect);
  const surveys = names.map((name, at) => (name === "" ? undefined : new ColumnSurvey(name, at, isText(at), places)));
  // A sink puts text in quotes, so its bare digits are numbers, whatever the column is named.
  if (planning.verbatim === "sink") for (const survey of surveys) if (survey) survey.date = false;
  const summaries = new SummaryRows(names.length, planning, above);
  const regularRows = new RegularRows(dialect, names, surveys, summaries);
  const skips = planning.again !== undefined && !planning.growing;
  const known = skips
    ? new KnownRows(() => knownRow(dialect, surveys, summaries, regularRows.crlf === true))
    : undefined;
  const starts = [dataStart];
  let regular = options.dateOrder === undefined && names.length > 0;
  // A row that may be a summary is judged once the one below it is known.
  let held: { row: Row; offset: number } | undefined;
  const judgeHeld = (below: string[] | undefined): void => {
    if (held && summaries.isData({ ...held.row, offset: held.offset }, below)) addRow(held.row, held.offset);
    held = undefined;
  };
  const addRow = ({ cells, emptyTexts, quoted }: Row, offset: number): void => {
    for (const survey of surveys) {
      if (!survey) continue;
      const text = cells[survey.field];
      if (text !== "" && quoted?.has(survey.field)) survey.common.kinds |= Kind.TEXT;
      if (text === "") survey.common.kinds |= emptyTexts?.has(survey.field) ? Kind.EMPTY_TEXT : Kind.NULL;
      else survey.add(options.dateOrder ? putYearFirst(text, options.dateOrder) : text, offset);
    }
  };
  const startsRange = (offset: number): boolean => offset - starts[starts.length - 1] >= splitBytes;

  let index = dataStart - window.base;
  if (regular && dataStart > 0) regular = window.base === 0 && regularRows.cut(window.bytes, 0, index) === index;
  for (let valid: boolean | undefined; index < window.length || !window.ended; ) {
    const { bytes, length, base, ended } = window;
    bytes[length] = LF;
    valid ??= isUtf8(bytes.subarray(index, ended ? length : bytes.subarray(0, length).lastIndexOf(LF) + 1));
    const quick = valid && names.length > 0 && options.dateOrder === undefined;
    let count = IRREGULAR_ROWS;
    if (quick && summaries.count > 0 && !held) {
      if (startsRange(base + index) && index < length) starts.push(base + index);
      const stop = Math.min(length, starts[starts.length - 1] + splitBytes - base);
      const next = regularRows.survey(window, index, stop, known);
      if (next > index) {
        index = next;
        continue;
      }
    }
    if (quick && (regular || regularRows.cut(bytes, index, length) > 0)) count = 1;
    const rows = cutRows(window, index, count);
    if (rows.length === 0) {
      await window.slide(index);
      [index, valid] = [0, undefined];
    }
    for (const row of rows) {
      const [offset, blank] = [base + row.start, isBlank(row, dialect, names)];
      const isData = !blank && !problemOf(row, dialect, names);
      const unended = row.next === length && ended && bytes[length - 1] !== LF && bytes[length - 1] !== CR;
      const cut = regular && (isData ? cutAlone(regularRows, bytes, row, unended) : isSkipped(row, names, regularRows));
      regular = cut;
      if (startsRange(offset)) starts.push(offset);
      index = row.next;
      if (!isData) continue;
      judgeHeld(row.cells);
      held = { row, offset };
      if (!summaries.needsRowBelow(row.cells)) judgeHeld(row.cells);
    }
  }
  judgeHeld(undefined);
  const named = surveys.filter((survey) => survey !== undefined);
  const { crlf = false } = regularRows;
  const longestRow = Math.max(regularRows.longestRow, known?.longest ?? 0);
  for (const { common } of named) common.longest = Math.max(common.longest, known?.longest ?? 0);
  regular &&= summaries.skipped.length === 0;
  return {
    ...conclude(named, dialect.delimiter, planning),
    starts,
    summaries,
    regular: regular ? { crlf, longestRow } : undefined,
  };
}

/** Whether the row is regular. The last may lack its line end. */
function cutAlone(regularRows: RegularRows, bytes: Buffer, { start, next }: Row, unended: boolean): boolean {
  if (!unended) return regularRows.cut(bytes, start, next) === next;
  const row = Buffer.concat([bytes.subarray(start, next), Buffer.from(regularRows.crlf ? "\r\n" : "\n")]);
  return regularRows.cut(row, 0, row.length) === row.length;
}

/** Whether the row is an empty line, which every reader leaves out unless that could be a row of one null. */
function isSkipped({ text, start, next }: Row, names: string[], { crlf }: RegularRows): boolean {
  return text === "" && names.length > 1 && next - start === (crlf ? 2 : 1);
}
