import { setField } from "../../../base/set-field.ts";
import { plural } from "../../../base/show.ts";
import type { Format, Planning, Problem, Range, RawBatch } from "../format.ts";
import { type DateOrder, putYearFirst } from "./dates.ts";
import { fitSchema } from "./fit-schema.ts";
import { type Header, readHeader } from "./header.ts";
import { isEmpty, type Row, rowCutter } from "./rows.ts";
import { type PlacedRow, SummaryRows, type Totals } from "./summary-rows.ts";
import { reconcileColumns, reconcileNames, Survey } from "./survey.ts";
import { type Column, type Decimal, guess } from "./values.ts";

export interface CsvLayout {
  delimiter: string;
  /** As in `Header`. */
  names: string[];
  columns: Column[];
  dateOrder?: DateOrder;
  /** The offsets of the range's rows of totals or units. */
  skipped?: number[];
  /** For a file that may grow: what its rows have shown so far. */
  carried?: { decimal: Decimal | undefined; totals: Totals };
}

const SURVEY_ROWS = 512;

/** Planning reads the whole file to type its columns, so it knows where rows start, and cuts ranges only there. */
export const csvFormat: Format<CsvLayout> = {
  async plan(planning) {
    const header = await readHeader(planning);
    return header ? planRows(planning, header) : [];
  },

  reconcile(layouts) {
    reconcileNames(layouts.map(({ columns }) => columns));
    reconcileColumns(layouts.flatMap(({ columns }) => columns));
  },

  adapt: (schema, { columns }) => fitSchema(schema, columns),

  async *read({ start, end, layout: { delimiter, names, columns, dateOrder, skipped } }, position, reading) {
    const summaries = new Set(skipped);
    const { window } = reading;
    const cutRows = await rowCutter(delimiter);
    const stop = end ?? Number.POSITIVE_INFINITY;
    window.seek(position ?? start);

    for (let index = 0; window.base + index < stop && (index < window.length || !window.ended); ) {
      const rows = cutRows(window, index, reading.batchSize(), stop - window.base);
      if (rows.length === 0) {
        await window.slide(index);
        index = 0;
        continue;
      }
      index = rows[rows.length - 1].next;
      const batch: RawBatch = { records: [], offsets: [], position: window.base + index };
      for (const row of rows) {
        if (isEmpty(row) || summaries.has(window.base + row.start)) continue;
        const problem = problemOf(row, names);
        if (problem) reading.bad(window.base + row.start, problem);
        else {
          const cells = dateOrder ? row.cells.map((cell) => putYearFirst(cell, dateOrder)) : row.cells;
          batch.records.push(toRecord(cells, columns, reading.hasSchema));
          batch.offsets.push(window.base + row.start);
        }
      }
      yield batch;
    }
  },
};

/** Plans the rows that were appended from `start` on. The window is unread. A column keeps the type that it has. */
export async function planAppendedRows(planning: Planning, start: number, earlier: CsvLayout): Promise<CsvLayout> {
  const { delimiter, names, carried } = earlier;
  planning.window.seek(start);
  const options = { ...planning.options, decimal: planning.options.decimal ?? carried?.decimal };
  const [{ layout }] = await planRows({ ...planning, options }, { delimiter, names, dataStart: start }, earlier);
  const columns = earlier.columns.map((column): Column => {
    const appended = layout.columns.find(({ field }) => field === column.field);
    if (!appended || appended.kind === "empty") return column;
    if (column.kind === "empty") return appended;
    return appended.kind === "number" ? { ...column, decimal: appended.decimal } : { ...column, mixed: true };
  });
  return { ...layout, columns };
}

async function planRows(planning: Planning, header: Header, earlier?: CsvLayout): Promise<Range<CsvLayout>[]> {
  const { window, splitBytes, growing } = planning;
  const { delimiter, names, dataStart } = header;
  const cutRows = await rowCutter(delimiter);
  const settled = earlier?.columns.filter(({ kind }) => kind === "text" || kind === "boolean") ?? [];
  const survey = new Survey(names.map((name, at) => (settled.some(({ field }) => field === at) ? "" : name)));
  const summaries = new SummaryRows(names.length, planning, earlier?.carried?.totals);
  const starts = [dataStart];
  // A row is judged once the one below it is known.
  let held: PlacedRow | undefined;
  const advance = (below: PlacedRow | undefined): void => {
    if (held && summaries.isData(held, below)) survey.add(held.cells, held.offset);
    held = below;
  };

  for (let index = dataStart - window.base; index < window.length || !window.ended; ) {
    const rows = cutRows(window, index, SURVEY_ROWS);
    if (rows.length === 0) {
      await window.slide(index);
      index = 0;
    }
    for (const row of rows) {
      const offset = window.base + row.start;
      if (offset - starts[starts.length - 1] >= splitBytes) starts.push(offset);
      if (!isEmpty(row) && !problemOf(row, names)) advance({ cells: row.cells, text: row.text, offset });
      index = row.next;
    }
  }
  advance(undefined);
  const columns = survey.conclude(delimiter, planning);
  const { dateOrder, decimal = survey.decimal } = planning.options;
  const carried = growing && { carried: { decimal, totals: summaries.totals } };
  return starts.map((start, index) => {
    const end = starts[index + 1] ?? null;
    const skipped = summaries.skipped.filter((offset) => offset >= start && (end === null || offset < end));
    return { start, end, layout: { delimiter, names, columns, dateOrder, skipped, ...carried } };
  });
}

function toRecord(cells: string[], columns: Column[], asText: boolean): Record<string, unknown> {
  const record: Record<string, unknown> = {};
  for (const column of columns) {
    const text = cells[column.field];
    setField(record, column.name, asText ? text : guess(text, column));
  }
  return record;
}

function problemOf({ cells, text, problem }: Row, names: string[]): Problem | undefined {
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
    names.every(
      (name, field) => name.length === cells[field].length && name.toLowerCase() === cells[field].toLowerCase(),
    )
  ) {
    return { cause: "repeats the header", excerpt: text, fix: "Remove the row." };
  }
  return undefined;
}
