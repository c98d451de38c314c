// Looks at all rows of a CSV file, so that a column has one type from its first row to its last.
import { show } from "../../base/show.ts";
import {
  addNumber,
  type Evidence,
  Kind,
  merged,
  NO_VALUE,
  NOT_FINITE,
  NUMBERS,
  noEvidence,
  Trait,
} from "../../schema/evidence.ts";
import { addScanned, scanNumber, scanned, TextOfBytes } from "../../schema/evidence-of-bytes.ts";
import { ambiguous } from "../errors.ts";
import type { Planning } from "../format.ts";
import type { Places } from "../text-window.ts";
import { isDateInDigits, namesDate } from "./dates.ts";
import { type Column, type Decimal, looksLikeCode, plainNumber, toBoolean } from "./values.ts";

const SAMPLE_LENGTH = 40;
const MARKS: Decimal[] = [".", ","];
const LOWER_CASE_BIT = 0x20;
/** What people and programs write where a number is missing. */
const PLACEHOLDER = /^(n\/?a|n\.a\.|null|none|nan|nil|missing|unknown|\\N|#[\w/]+[!?]?|[-–—?.]+)$/i;

/** What `addBytes` found. */
export const UNUSUAL = 0;
export const NUMBER = 1;
export const NO_NUMBER = 2;

export class ColumnSurvey {
  readonly name: string;
  readonly field: number;
  /** The evidence of the values that mean the same under either decimal mark. */
  readonly common = noEvidence();
  /** The evidence of the other values, by decimal mark. */
  readonly byMark: Record<Decimal, Evidence> = { ".": noEvidence(), ",": noEvidence() };
  sample = "";
  /** Whether the column is named like a date, and all of its values could be dates in digits. */
  date: boolean;
  /** The first number with a point or a comma, and whether any has a comma. */
  marked: { text: string; place(): string } | undefined;
  hasComma = false;
  /** The first text that came after numbers. */
  stray: { text: string; place(): string } | undefined;
  /** The first placeholder. It makes the column text only in the end, which shows whether nothing else does. */
  placeholder: { text: string; place(): string } | undefined;
  readonly #text = new TextOfBytes();
  readonly #places: Places;

  /** One that `isText` is known to be, whatever its values look like. */
  constructor(name: string, field: number, isText: boolean, places: Places) {
    this.name = name;
    this.field = field;
    this.date = namesDate(name) && !isText;
    this.#places = places;
    if (isText) this.common.kinds = Kind.TEXT;
  }

  get knownTimes(): string[] {
    return this.#text.knownTimes;
  }

  /** `text` is not empty. */
  add(text: string, offset: number): void {
    const { common, byMark } = this;
    this.sample ||= text.slice(0, SAMPLE_LENGTH);
    this.date &&= isDateInDigits(text);
    common.longest = Math.max(common.longest, text.length);
    if (common.kinds & Kind.TEXT) return;
    const [point, comma] = looksLikeCode(text) ? [] : MARKS.map((mark) => plainNumber(text, mark));
    if (point === undefined && comma === undefined) {
      if (toBoolean(text) === undefined) this.#addOther(text, offset);
      else common.kinds |= Kind.BOOLEAN;
    } else if (point === comma) addSpelling(common, text, point);
    else {
      this.marked ??= { text, place: this.#places.later(offset) };
      this.hasComma ||= text.includes(",");
      addSpelling(byMark["."], text, point);
      addSpelling(byMark[","], text, comma);
    }
  }

  /** Adds a value that is not empty, unless it is UNUSUAL and must be given to `add`. `scanned` has a NUMBER's size. */
  addBytes(bytes: Buffer, start: number, end: number): number {
    const { common } = this;
    if (this.sample === "") return UNUSUAL;
    if (end - start > common.longest) common.longest = end - start;
    if (scanNumber(bytes, start) === end) {
      if (this.date && !isDateInDigits(bytes.toString("latin1", start, end))) this.date = false;
      if (scanned.scale === 0) addScanned(common, bytes, start, end);
      else if (common.kinds & Kind.TEXT || this.#isUsualFraction()) addScanned(this.byMark["."], bytes, start, end);
      else return UNUSUAL;
      return NUMBER;
    }
    if (this.date) return UNUSUAL;
    if (common.kinds & Kind.BOOLEAN && isBoolean(bytes, start, end)) return NO_NUMBER;
    return this.#text.addKnown(common, bytes, start, end) ? NO_NUMBER : UNUSUAL;
  }

  /** Whether all of its values are numbers if this is the decimal mark. */
  isNumeric(mark: Decimal): boolean {
    return ((this.common.kinds | this.byMark[mark].kinds) & ~(NUMBERS | NO_VALUE | Kind.NOT_FINITE)) === 0;
  }

  /** Whether the fraction that was scanned last adds nothing to the reading with a decimal comma. */
  #isUsualFraction(): boolean {
    const { kinds, largest } = this.byMark[","];
    if (kinds & Kind.TEXT) return true;
    return scanned.scale === 3 && scanned.wholeDigits > 0 && scanned.size < 1000 && scanned.size * 1000 <= largest;
  }

  #addOther(text: string, offset: number): void {
    const { common, byMark } = this;
    if (PLACEHOLDER.test(text) && !NOT_FINITE.test(text)) {
      this.placeholder ??= { text, place: this.#places.later(offset) };
      return;
    }
    this.#text.add(common, text);
    if (common.kinds & Kind.TEXT && (common.kinds | byMark["."].kinds | byMark[","].kinds) & NUMBERS)
      this.stray = { text, place: this.#places.later(offset) };
  }
}

function addSpelling(evidence: Evidence, text: string, plain: string | undefined): void {
  if (plain === undefined) evidence.kinds |= Kind.TEXT;
  else addNumber(evidence, plain);
  if (plain !== text) evidence.traits |= Trait.UNUSUAL;
}

function isBoolean(bytes: Buffer, start: number, end: number): boolean {
  const word = end - start === 4 ? "true" : "false";
  for (let at = 0; at < word.length; at++)
    if ((bytes[start + at] | LOWER_CASE_BIT) !== word.charCodeAt(at)) return false;
  return end - start === word.length;
}

export interface Conclusion {
  columns: Column[];
  /** By column. Finding the place of a stray value may take long, so it is left until this is called. */
  evidence(): Evidence[];
  /** The decimal mark that the file's values have shown. */
  decimal: Decimal | undefined;
}

export function conclude(surveys: ColumnSurvey[], delimiter: string, { options, note }: Planning): Conclusion {
  for (const survey of surveys) {
    const { placeholder, common, byMark, name } = survey;
    if (!placeholder) continue;
    if (MARKS.some((mark) => survey.isNumeric(mark) && (common.kinds | byMark[mark].kinds) & NUMBERS)) {
      survey.stray = placeholder;
      note?.(
        `The column ${show(name)} is text, because of ${show(placeholder.text)} at ${placeholder.place()}. If that stands for null, pass nullLiteral: ${JSON.stringify(placeholder.text)} to fileSource.`,
      );
    }
    common.kinds |= Kind.TEXT;
  }
  const plain = surveys.map((survey) => options.decimal ?? plainDecimal(survey, delimiter));
  const shown = new Set(plain.filter((mark, index) => mark && surveys[index].isNumeric(mark)));
  const ofFile = shown.size === 1 ? [...shown][0] : undefined;
  const found = surveys.map((survey, index): [Column, Evidence] => {
    const { name, field, sample, marked } = survey;
    const settled = plain[index] ?? (ofFile && survey.isNumeric(ofFile) ? ofFile : undefined);
    if (!settled && marked && MARKS.some((mark) => survey.isNumeric(mark))) {
      throw ambiguous(
        `The value ${show(marked.text)} in column ${show(name)} at ${marked.place()} depends on whether the decimal mark is a point or a comma.`,
        'Pass decimal: "." or decimal: "," to fileSource.',
      );
    }
    const decimal = settled ?? ofFile ?? (delimiter === ";" ? "," : ".");
    const evidence = merged(survey.common, survey.byMark[decimal]);
    const kind = sample === "" ? "empty" : kindOf(evidence, survey.date);
    return [{ name, field, kind, decimal, sample, hasEmpty: (evidence.kinds & NO_VALUE) !== 0 }, evidence];
  });
  return {
    columns: found.map(([column]) => column),
    evidence: () =>
      found.map(([, evidence], index) => {
        const { stray } = surveys[index];
        return { ...evidence, stray: stray && `${show(stray.text)} at ${stray.place()}` };
      }),
    decimal: ofFile,
  };
}

/** What a job gets. A number that JavaScript would round, and a date in digits, are text there. */
function kindOf({ kinds, traits }: Evidence, date: boolean): Column["kind"] {
  if ((kinds & ~NO_VALUE) === Kind.BOOLEAN) return "boolean";
  const exact = !(traits & (Trait.BEYOND_DOUBLE | Trait.UNSAFE_INTEGER));
  const numbers = kinds & NUMBERS ? NUMBERS | Kind.NOT_FINITE : 0;
  return (kinds & ~(NO_VALUE | numbers)) === 0 && exact && !date ? "number" : "text";
}

/** The decimal mark that a column's own values show, if they do. */
function plainDecimal(survey: ColumnSurvey, delimiter: string): Decimal | undefined {
  if (!survey.marked) return undefined;
  const [point, comma] = MARKS.map((mark) => survey.isNumeric(mark));
  if (point && !comma) return ".";
  // Semicolons are what spreadsheets write where the comma is the decimal mark. Elsewhere `1,2` may be a list.
  if (delimiter === ";") return comma && !point ? "," : undefined;
  return survey.hasComma ? undefined : ".";
}

/** Names that differ only in case from one file to the next are spelled as in the first. */
export function reconcileNames(files: Column[][]): void {
  const spellings = new Map<string, string>();
  for (const columns of files) {
    const keys = columns.map(({ name }) => name.normalize().toLowerCase());
    const counts = new Map<string, number>();
    for (const key of keys) counts.set(key, (counts.get(key) ?? 0) + 1);
    for (const [index, key] of keys.entries()) {
      if (counts.get(key) !== 1) continue;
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
