// CSV. Planning reads the whole text to type its columns, so it knows where rows start, and cuts ranges only there.
import { setField } from "../../base/set-field.ts";
import { dateOrderOf, Kind, noEvidence } from "../../schema/evidence.ts";
import { type DateOrder, putYearFirst } from "../../schema/times.ts";
import type { Planning, Range, RawBatch, Reading, Survey, TextFormat } from "../format.ts";
import { fitSchema } from "./fit-schema.ts";
import { declaredFields, type Header, readHeader } from "./header.ts";
import { type PlannedRows, planRows } from "./plan-rows.ts";
import { type Dialect, isBlank, problemOf, type Row, rowCutter } from "./rows.ts";
import { SUMS_NEEDED, type Totals } from "./summary-rows.ts";
import { reconcileColumns, reconcileNames } from "./survey.ts";
import { type Column, type Decimal, guess } from "./values.ts";

export interface CsvLayout extends Dialect {
  /** The columns' names, as in `Header`. */
  names: string[];
  columns: Column[];
  dateOrder?: DateOrder;
  /** The offsets of the range's rows of totals or units. */
  skipped?: number[];
  /** For a file that may grow: what its rows have shown so far. */
  carried?: { decimal: Decimal | undefined; totals: Totals };
}

export const csvFormat: TextFormat<CsvLayout> = {
  plan: (planning) => withSums(planning, plan),
  survey: (planning) => withSums(planning, survey),

  reconcile(inputs) {
    const layouts = inputs.flatMap(({ ranges }) => ranges.slice(0, 1)).map(({ layout }) => layout);
    reconcileNames(layouts.map(({ columns }) => columns));
    reconcileColumns(layouts.flatMap(({ columns }) => columns));
    // The ranges of one input share their columns.
    for (const { ranges, evidence } of inputs)
      if (evidence?.fields)
        evidence.fields = new Map(
          [...evidence.fields.values()].map((field, at) => [ranges[0].layout.columns[at].name, field]),
        );
  },

  adapt: (schema, { columns }) => fitSchema(schema, columns),

  async texts(layout, window) {
    const cutRows = await rowCutter(layout);
    return (offset) => cutRows(window, offset - window.base, 1)[0].text;
  },

  async *read({ start, end, layout }, position, reading) {
    const { names, skipped } = layout;
    const summaries = new Set(skipped);
    const { window, shortcut } = reading;
    const cutRows = await rowCutter(layout);
    const stop = end ?? Number.POSITIVE_INFINITY;
    window.seek(position ?? start);

    const add = (rows: Row[], batch: RawBatch): void => {
      for (const row of rows) {
        if (isBlank(row, layout, names) || summaries.has(window.base + row.start)) continue;
        const problem = problemOf(row, layout, names);
        if (problem) reading.bad(window.base + row.start, problem);
        else {
          batch.records.push(toRecord(row, layout, reading.values));
          batch.offsets.push(window.base + row.start);
        }
      }
    };

    // Unusual rows tend to come together, and are cheaper to cut together.
    let unusual = shortcut ? 1 : Number.POSITIVE_INFINITY;
    for (let index = 0; window.base + index < stop && (index < window.length || !window.ended); ) {
      const [first, size, last] = [index, reading.batchSize(), Math.min(window.length, stop - window.base)];
      const batch: RawBatch = { records: [], offsets: [], position: 0 };
      for (let left = size; left > 0; ) {
        const [from, before] = [index, batch.records.length];
        index = shortcut?.(window, index, last, before + left, batch) ?? index;
        left -= batch.records.length - before;
        unusual = index > from ? 1 : unusual * 2;
        const rows = cutRows(window, index, Math.min(left, unusual), last);
        if (rows.length === 0) break;
        add(rows, batch);
        index = rows[rows.length - 1].next;
        left -= rows.length;
      }
      batch.position = window.base + index;
      if (index > first) yield batch;
      else {
        await window.slide(index);
        index = 0;
      }
    }
  },
};

/** Goes through the text once more, adding up every row, if one may hold totals. */
async function withSums<T>(planning: Planning, work: (planning: Planning) => Promise<T>): Promise<T> {
  try {
    return await work(planning);
  } catch (error) {
    if (error !== SUMS_NEEDED || !planning.again) throw error;
    return planning.again((unread) => work({ ...planning, ...unread, again: undefined }));
  }
}

async function plan(planning: Planning): Promise<Range<CsvLayout>[]> {
  const header = await readHeader(planning);
  return header ? rangesOf(await planRows(planning, header, untypedFields(planning, header)), header, planning) : [];
}

async function survey(planning: Planning): Promise<Survey<CsvLayout>> {
  const header = await readHeader(planning);
  if (!header) return { ranges: [], evidence: noEvidence() };
  const rows = await planRows(planning, header, untypedFields(planning, header));
  const fields = new Map(rows.evidence().map((evidence, at) => [rows.columns[at].name, evidence]));
  return {
    ranges: rangesOf(rows, header, planning),
    evidence: { ...noEvidence(), kinds: Kind.OBJECT, fields },
    regular: rows.regular && { crlf: rows.regular.crlf, longestRecord: rows.regular.longestRow },
  };
}

/** What a table does not read, or reads as text, must raise no doubt about a decimal mark. */
function untypedFields({ declared, places }: Planning, { names, dialect }: Header): (field: number) => boolean {
  const typed =
    declared &&
    new Set(declaredFields(declared, names, places, dialect.verbatim).filter((_, at) => !declared.texts[at]));
  return (field) => typed !== undefined && !typed.has(field);
}

/** Plans the rows that were appended from `start` on. The window is unread. A column keeps the type that it has. */
export async function planAppendedRows(planning: Planning, start: number, earlier: CsvLayout): Promise<CsvLayout> {
  const { names, carried, columns: before, dateOrder: _dateOrder, skipped: _skipped, ...dialect } = earlier;
  planning.window.seek(start);
  const options = { ...planning.options, decimal: planning.options.decimal ?? carried?.decimal };
  const settled = new Set(before.flatMap(({ kind, field }) => (kind === "text" || kind === "boolean" ? field : [])));
  const header = { dialect, names, dataStart: start };
  const isText = planning.declared ? untypedFields(planning, header) : (field: number): boolean => settled.has(field);
  const rows = await planRows({ ...planning, options }, header, isText, carried?.totals);
  const [{ layout }] = rangesOf(rows, header, { ...planning, options });
  const columns = before.map((column): Column => {
    const appended = layout.columns.find(({ field }) => field === column.field);
    if (appended && planning.declared) {
      const decimal = appended.kind === "empty" ? column.decimal : appended.decimal;
      return { ...column, decimal, dateOrder: column.dateOrder ?? appended.dateOrder };
    }
    if (!appended || appended.kind === "empty" || settled.has(column.field)) return column;
    if (column.kind === "empty") return appended;
    return appended.kind === "number" ? { ...column, decimal: appended.decimal } : { ...column, mixed: true };
  });
  return { ...layout, columns };
}

function rangesOf(
  rows: PlannedRows,
  { dialect, names }: Header,
  { options, growing, declared }: Planning,
): Range<CsvLayout>[] {
  const { starts, columns, summaries } = rows;
  const { dateOrder, decimal = rows.decimal } = options;
  if (declared) for (const [at, evidence] of rows.evidence().entries()) columns[at].dateOrder = dateOrderOf(evidence);
  const carried = growing && { carried: { decimal, totals: summaries.totals } };
  return starts.map((start, index) => {
    const end = starts[index + 1] ?? null;
    const skipped = summaries.skipped.filter((offset) => offset >= start && (end === null || offset < end));
    return { start, end, layout: { ...dialect, names, columns, dateOrder, skipped, ...carried } };
  });
}

function toRecord({ cells, emptyTexts }: Row, { columns, dateOrder }: CsvLayout, values: Reading["values"]): object {
  const record: Record<string, unknown> = {};
  for (const column of columns) {
    const text = dateOrder ? putYearFirst(cells[column.field], dateOrder) : cells[column.field];
    let value: unknown = text;
    if (text !== "") value = values === "typed" ? guess(text, column) : text;
    else if (values !== "schema") {
      const isText = values === "exact" || column.kind === "text" || column.kind === "empty";
      value = isText && emptyTexts?.has(column.field) ? "" : null;
    }
    setField(record, column.name, value);
  }
  return record;
}
