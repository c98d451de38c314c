import { show } from "../../../base/show.ts";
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
const BRACKETED = /^[([][^\d()[\]][^()[\]]{0,15}[)\]]$/;
const UNIT = /^(?:\p{Sc}|%|°[CF]?|USD|EUR|GBP|[km]?g|[kcm]?m|m?s|min|h|kWh?|pcs|km\/h|m\/s)$/u;
const NO_UNIT = /^[-–]?$/;

/** Finds the rows that describe a table and are no part of it: units below the header, and totals. */
export class SummaryRows {
  /** The offsets of those to leave out. */
  readonly skipped: number[] = [];
  readonly #planning: Planning;
  readonly #sums: Record<Decimal, number[]>;
  readonly #hasEmpty: boolean[];
  #count: number;

  /** `above` is for rows that were appended to those that it adds up. */
  constructor(width: number, planning: Planning, above?: Totals) {
    this.#planning = planning;
    this.#sums = structuredClone(above?.sums) ?? { ".": Array(width).fill(0), ",": Array(width).fill(0) };
    this.#hasEmpty = above?.hasEmpty.slice() ?? Array(width).fill(false);
    this.#count = above?.count ?? 0;
  }

  get totals(): Totals {
    return { sums: this.#sums, hasEmpty: this.#hasEmpty, count: this.#count };
  }

  /** Takes every row in order, with the one below it. */
  isData(row: PlacedRow, below: PlacedRow | undefined): boolean {
    const { options, places } = this.#planning;
    if (options.summaryRows === "keep") return true;
    const first = this.#count === 0;
    if (!(first ? below && holdsUnits(row.cells, below.cells) : this.#holdsTotals(row.cells, !below))) {
      this.#add(row.cells);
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

  #add(cells: string[]): void {
    const { ".": points, ",": commas } = this.#sums;
    this.#count++;
    for (let field = 0; field < points.length; field++) {
      const text = cells[field];
      if (text === "") this.#hasEmpty[field] = true;
      // NaN marks a column of text, which need not be parsed again.
      else if (!Number.isNaN(points[field]) || !Number.isNaN(commas[field])) {
        points[field] += toNumber(text, ".") ?? Number.NaN;
        commas[field] += toNumber(text, ",") ?? Number.NaN;
      }
    }
  }

  /** A label alone is not enough, as `total` may be a value like any other. */
  #holdsTotals(cells: string[], last: boolean): boolean {
    const labelled = TOTAL.test(cells.find((cell) => cell !== "") ?? "");
    if (!labelled && !last) return false;
    const hasGap = this.#hasEmpty.some((hasEmpty, field) => !hasEmpty && cells[field] === "");
    if (labelled) return hasGap || cells.some((cell, field) => this.#isSum(cell, field));
    return hasGap && this.#count > 1 && cells.every((cell, field) => cell === "" || this.#isSum(cell, field));
  }

  #isSum(text: string, field: number): boolean {
    return MARKS.some((mark) => {
      const sum = this.#sums[mark][field];
      // A spreadsheet adds first, and rounds what it shows.
      const decimals = text.split(mark)[1]?.length;
      const rounding = decimals ? (this.#count + 1) * 0.5 * 10 ** -decimals : 0;
      return sum !== 0 && Math.abs((toNumber(text, mark) ?? Number.NaN) - sum) <= rounding + Math.abs(sum) * 1e-12;
    });
  }
}

function holdsUnits(cells: string[], below: string[]): boolean {
  const isUnit = (cell: string): boolean => UNIT.test(cell) || BRACKETED.test(cell);
  const isNumber = (cell = ""): boolean => MARKS.some((mark) => toNumber(cell, mark) !== undefined);
  return (
    cells.some((cell, field) => isUnit(cell) && isNumber(below[field])) &&
    cells.every((cell, field) => isUnit(cell) || NO_UNIT.test(cell) || (isNumber(below[field]) && !isNumber(cell)))
  );
}
