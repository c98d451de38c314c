import { show } from "../../base/show.ts";
import { scanned } from "../../schema/evidence-of-bytes.ts";
import { ambiguous } from "../errors.ts";
import type { Planning } from "../format.ts";
import { type Decimal, toNumber } from "./values.ts";

export interface PlacedRow {
  cells: string[];
  text: string;
  offset: number;
}

/** What the rows of data so far add up to, by field. */
export interface Totals {
  sums: Record<Decimal, number[]>;
  hasEmpty: boolean[];
  count: number;
}

const MARKS: Decimal[] = [".", ","];
const TOTAL = /^(?:(?:grand |sub-?)?totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|итого|合计|合計) ?:?$/i;
const LABEL_STARTS = new Set(
  ["tot", "gra", "sub", "sum", "ges", "ит", "合"].map((word) => startOf(Buffer.from(word), 0)),
);
/** As `LABEL_STARTS`, for a pattern over bytes. */
export const LABEL_START: string = String.raw`[Tt][Oo][Tt]|[Gg][Rr][Aa][Nn][Dd] |[Ss][Uu][BbMm]|[Gg][Ee][Ss]|\xd0[\x98\xb8]|\xe5\x90\x88`;
/** Thrown for a row that may hold totals, if rows above it were passed over and not added up. */
export const SUMS_NEEDED: unique symbol = Symbol("sums needed");
const LONGEST_LABEL = 16;
const BRACKETED = /^[([][^\d()[\]][^()[\]]{0,15}[)\]]$/;
const UNIT = /^(?:\p{Sc}|%|°[CF]?|USD|EUR|GBP|[km]?g|[kcm]?m|m?s|min|h|kWh?|pcs|km\/h|m\/s)$/u;
const NO_UNIT = /^[-–]?$/;

/** Finds the rows that describe a table and are no part of it: units below the header, and totals. */
export class SummaryRows {
  /** The offsets of those to leave out. */
  readonly skipped: number[] = [];
  /** Whether each field has been empty, among the rows of data so far. */
  readonly hasEmpty: boolean[];
  count: number;
  /** Whether rows have been passed over, so that the sums are short. */
  incomplete = false;
  readonly #planning: Planning;
  /** By decimal mark and field. NaN marks a column of text. */
  readonly #sums: Record<Decimal, Float64Array>;

  /** `above` is for rows that were appended to those that it adds up. */
  constructor(width: number, planning: Planning, above?: Totals) {
    const sumsOf = (mark: Decimal): Float64Array => Float64Array.from(above?.sums[mark] ?? Array(width).fill(0));
    this.#planning = planning;
    this.#sums = { ".": sumsOf("."), ",": sumsOf(",") };
    this.hasEmpty = above?.hasEmpty.slice() ?? Array(width).fill(false);
    this.count = above?.count ?? 0;
  }

  get totals(): Totals {
    const { ".": points, ",": commas } = this.#sums;
    return { sums: { ".": [...points], ",": [...commas] }, hasEmpty: this.hasEmpty, count: this.count };
  }

  /** Units are the first row, and totals without a label are the last and leave a column empty. */
  needsRowBelow(cells: string[]): boolean {
    return this.count === 0 || this.#hasGap(cells);
  }

  /** Takes rows in order. `below` is undefined for the last. */
  isData(row: PlacedRow, below: string[] | undefined): boolean {
    const { options, places, verbatim } = this.#planning;
    const first = this.count === 0;
    const looked = options.summaryRows !== "keep" && !verbatim;
    if (!looked || !(first ? below && holdsUnits(row.cells, below) : this.#holdsTotals(row.cells, !below))) {
      this.count++;
      for (let field = 0; field < this.hasEmpty.length; field++) this.addCell(field, row.cells[field]);
      return true;
    }
    if (options.summaryRows !== "skip") {
      throw ambiguous(
        `${places.at(row.offset)} looks like a row of ${first ? "units" : "totals"}: ${show(row.text)}`,
        'Pass summaryRows: "skip" to fileSource to leave such rows out, or summaryRows: "keep" to read them as records.',
      );
    }
    this.skipped.push(row.offset);
    return false;
  }

  isText(field: number): boolean {
    return Number.isNaN(this.#sums["."][field]) && Number.isNaN(this.#sums[","][field]);
  }

  addCell(field: number, text: string): void {
    if (text === "") this.hasEmpty[field] = true;
    else if (!this.isText(field))
      for (const mark of MARKS) this.#sums[mark][field] += toNumber(text, mark) ?? Number.NaN;
  }

  /** Adds the number that was scanned last. Under a decimal comma, its point would group thousands. */
  addScanned(field: number, value: number): void {
    const { scale, wholeDigits } = scanned;
    const grouped = scale === 3 && wholeDigits > 0 && wholeDigits <= 3;
    this.#sums["."][field] += value;
    this.#sums[","][field] += scale === 0 ? value : grouped ? Math.round(value * 1000) : Number.NaN;
  }

  #hasGap(cells: string[]): boolean {
    return this.hasEmpty.some((hasEmpty, field) => !hasEmpty && cells[field] === "");
  }

  /** A label alone is not enough, as `total` may be a value like any other. */
  #holdsTotals(cells: string[], last: boolean): boolean {
    const labelled = TOTAL.test(cells.find((cell) => cell !== "") ?? "");
    if (!labelled && !last) return false;
    const hasGap = this.#hasGap(cells);
    if (labelled) return hasGap || cells.some((cell, field) => this.#isSum(cell, field));
    return hasGap && this.count > 1 && cells.every((cell, field) => cell === "" || this.#isSum(cell, field));
  }

  #isSum(text: string, field: number): boolean {
    if (this.incomplete && MARKS.some((mark) => toNumber(text, mark) !== undefined)) throw SUMS_NEEDED;
    return MARKS.some((mark) => {
      const sum = this.#sums[mark][field];
      // A spreadsheet adds first, and rounds what it shows.
      const decimals = text.split(mark)[1]?.length;
      const rounding = decimals ? (this.count + 1) * 0.5 * 10 ** -decimals : 0;
      return sum !== 0 && Math.abs((toNumber(text, mark) ?? Number.NaN) - sum) <= rounding + Math.abs(sum) * 1e-12;
    });
  }
}

/** Whether a field's bytes are the label of a row of totals. Few get as far as a string. */
export function mayBeLabel(bytes: Buffer, start: number, end: number): boolean {
  if (end - start < 3 || end - start > LONGEST_LABEL) return false;
  return LABEL_STARTS.has(startOf(bytes, start)) && TOTAL.test(bytes.toString("utf8", start, end));
}

/** The first three bytes, whatever the case of ASCII and Cyrillic letters. */
function startOf(bytes: Uint8Array, start: number): number {
  return (bytes[start] << 16) | (bytes[start + 1] << 8) | (bytes[start] === 0xd0 ? 0xff : bytes[start + 2]) | 0x202020;
}

function holdsUnits(cells: string[], below: string[]): boolean {
  const isUnit = (cell: string): boolean => UNIT.test(cell) || BRACKETED.test(cell);
  const isNumber = (cell = ""): boolean => MARKS.some((mark) => toNumber(cell, mark) !== undefined);
  return (
    cells.some((cell, field) => isUnit(cell) && isNumber(below[field])) &&
    cells.every((cell, field) => isUnit(cell) || NO_UNIT.test(cell) || (isNumber(below[field]) && !isNumber(cell)))
  );
}
