import { show } from "../../../base/show.ts";
import { ambiguous } from "../errors.ts";
import type { Planning } from "../format.ts";
import { isDateInDigits, namesDate } from "./dates.ts";
import { type Column, type Decimal, isShortInteger, looksLikeCode, toBoolean, toNumber } from "./values.ts";

/** What every value of a column has allowed so far. */
interface Evidence {
  name: string;
  field: number;
  sample: string;
  hasEmpty: boolean;
  boolean: boolean;
  date: boolean;
  /** Whether they are numbers if this is the decimal mark. */
  number: Record<Decimal, boolean>;
  /** The first value with a point or a comma, and whether any has a comma. */
  marked: { text: string; offset: number } | undefined;
  hasComma: boolean;
}

const SAMPLE_LENGTH = 40;

/** Looks at all rows of a file, so that a column has one type from its first row to its last. */
export class Survey {
  /** The decimal mark that the values have shown, once concluded. */
  decimal: Decimal | undefined;
  readonly #columns: Evidence[];

  constructor(names: string[]) {
    this.#columns = names
      .map((name, field) => {
        const number = { ".": true, ",": true };
        const date = namesDate(name);
        return {
          name,
          field,
          sample: "",
          hasEmpty: false,
          boolean: true,
          date,
          number,
          marked: undefined,
          hasComma: false,
        };
      })
      .filter(({ name }) => name !== "");
  }

  add(cells: string[], offset: number): void {
    for (const column of this.#columns) {
      const { number } = column;
      const text = cells[column.field];
      column.hasEmpty ||= text === "";
      if (text === "") continue;
      column.sample ||= text.slice(0, SAMPLE_LENGTH);
      column.boolean &&= toBoolean(text) !== undefined;
      column.date &&= isDateInDigits(text);
      if (!(number["."] || number[","]) || isShortInteger(text)) continue;
      const code = looksLikeCode(text);
      number["."] &&= !code && toNumber(text, ".") !== undefined;
      number[","] &&= !code && toNumber(text, ",") !== undefined;
      if (!column.marked && /[.,]/.test(text)) column.marked = { text, offset };
      column.hasComma ||= text.includes(",");
    }
  }

  conclude(delimiter: string, { options, places }: Planning): Column[] {
    const plain = this.#columns.map((column) => options.decimal ?? plainDecimal(column, delimiter));
    const shown = new Set(plain.filter((mark, index) => mark && this.#columns[index].number[mark]));
    const ofFile = shown.size === 1 ? [...shown][0] : undefined;
    this.decimal = ofFile;

    return this.#columns.map(({ name, field, sample, hasEmpty, boolean, date, number, marked }, index) => {
      const settled = plain[index] ?? (ofFile && number[ofFile] ? ofFile : undefined);
      if (!settled && marked && (number["."] || number[","])) {
        throw ambiguous(
          `The value ${show(marked.text)} in column ${show(name)} at ${places.at(marked.offset)} depends on whether the decimal mark is a point or a comma.`,
          'Pass decimal: "." or decimal: "," to fileSource.',
        );
      }
      const decimal = settled ?? ofFile ?? (delimiter === ";" ? "," : ".");
      const kind = sample === "" ? "empty" : boolean ? "boolean" : number[decimal] && !date ? "number" : "text";
      return { name, field, kind, decimal, sample, hasEmpty };
    });
  }
}

/** The decimal mark that a column's own values show, if they do. */
function plainDecimal({ number, marked, hasComma }: Evidence, delimiter: string): Decimal | undefined {
  if (!marked) return undefined;
  if (number["."] && !number[","]) return ".";
  // Semicolons are what spreadsheets write where the comma is the decimal mark. Elsewhere `1,2` may be a list.
  if (delimiter === ";") return number[","] && !number["."] ? "," : undefined;
  return hasComma ? undefined : ".";
}

/** Names that differ only in case from one file to the next are spelled as in the first. */
export function reconcileNames(files: Column[][]): void {
  const spellings = new Map<string, string>();
  for (const columns of files) {
    const keys = columns.map(({ name }) => name.normalize().toLowerCase());
    for (const [index, key] of keys.entries()) {
      if (keys.indexOf(key) !== keys.lastIndexOf(key)) continue;
      columns[index].name = spellings.get(key) ?? columns[index].name;
      spellings.set(key, columns[index].name);
    }
  }
}

/** A column that is text in one file is text in all, so that a key such as `123` is the same key in each. */
export function reconcileColumns(columns: Column[]): void {
  const kinds = new Map<string, Column["kind"]>();
  for (const { name, kind } of columns) {
    if (kind !== "empty") kinds.set(name, (kinds.get(name) ?? kind) === kind ? kind : "text");
  }
  for (const column of columns) column.kind = kinds.get(column.name) ?? column.kind;
}
