// What all values of a column have in common. It grows value by value and file by file, in any order, and gives a type.
import { digitsOf, fitsDouble } from "./numbers.ts";
import { type DateOrder, ordersOf, parseTime, putYearFirst } from "./times.ts";

/** The bits of `Evidence.kinds`. Each says that there is such a value. */
export const Kind = {
  NULL: 1 << 0,
  /** CSV's `""`, which is text in a column of text and null in any other. */
  EMPTY_TEXT: 1 << 1,
  BOOLEAN: 1 << 2,
  /** Written with digits alone. */
  INTEGER: 1 << 3,
  FRACTION: 1 << 4,
  /** Text that stands for a number which JSON or a double lacks: a long integer; NaN or an infinity. */
  SPELLED_INTEGER: 1 << 5,
  NOT_FINITE: 1 << 6,
  DATE: 1 << 7,
  TIMESTAMP: 1 << 8,
  INSTANT: 1 << 9,
  TIME: 1 << 10,
  TEXT: 1 << 11,
  LIST: 1 << 12,
  OBJECT: 1 << 13,
} as const;

/** The bits of `Evidence.traits`. */
export const Trait = {
  BEYOND_DOUBLE: 1 << 0,
  BEYOND_INT64: 1 << 1,
  /** A whole number beyond 2^53. */
  UNSAFE_INTEGER: 1 << 2,
  /** A spelling that only our own reader is sure to understand, such as `1,234.5`. */
  UNUSUAL: 1 << 3,
  EXPONENT: 1 << 4,
  YEAR_LAST: 1 << 5,
  NOT_DAY_FIRST: 1 << 6,
  NOT_MONTH_FIRST: 1 << 7,
  /** An object has more different keys than are followed. */
  MANY_FIELDS: 1 << 8,
} as const;

export const NUMBERS: number = Kind.INTEGER | Kind.FRACTION;
export const SPELLED: number = Kind.SPELLED_INTEGER | Kind.NOT_FINITE;
export const DATES: number = Kind.DATE | Kind.TIMESTAMP | Kind.INSTANT;
export const NO_VALUE: number = Kind.NULL | Kind.EMPTY_TEXT;

/** Plain data. */
export interface Evidence {
  kinds: number;
  traits: number;
  /** The most digits ahead of a number's point, and behind it. */
  wholeDigits: number;
  scale: number;
  /** Roughly the largest size of a number. It is on the same side as that of the limit of every integer type. */
  largest: number;
  /** The most digits behind a second. */
  secondDigits: number;
  /** An upper bound on the length of the text. */
  longest: number;
  /** The first text that came among numbers, with its place. */
  stray: string | undefined;
  element: Evidence | undefined;
  fields: Map<string, Evidence> | undefined;
}

export const NOT_FINITE: RegExp = /^(?:NaN|-?Infinity)$/;
const INT64 = 2n ** 63n;

export function noEvidence(): Evidence {
  return {
    kinds: 0,
    traits: 0,
    wholeDigits: 0,
    scale: 0,
    largest: 0,
    secondDigits: 0,
    longest: 0,
    stray: undefined,
    element: undefined,
    fields: undefined,
  };
}

export function addNumber(evidence: Evidence, plain: string, asKind?: number): void {
  const { digits, exponent } = digitsOf(plain);
  const size = Math.abs(Number(plain));
  const integer = /^-?\d+$/.test(plain);
  evidence.kinds |= asKind ?? (integer ? Kind.INTEGER : Kind.FRACTION);
  evidence.wholeDigits = Math.max(evidence.wholeDigits, digits.length + exponent);
  evidence.scale = Math.max(evidence.scale, -exponent);
  evidence.largest = Math.max(evidence.largest, size);
  if (/e/i.test(plain)) evidence.traits |= Trait.EXPONENT;
  if (!(evidence.traits & Trait.BEYOND_DOUBLE) && !fitsDouble(plain)) evidence.traits |= Trait.BEYOND_DOUBLE;
  if (size <= Number.MAX_SAFE_INTEGER || !/^-?\d+(\.0+)?$/.test(plain)) return;
  evidence.traits |= Trait.UNSAFE_INTEGER;
  if (!integer || size > 1e19 || BigInt(plain) >= INT64 || BigInt(plain) < -INT64)
    evidence.traits |= Trait.BEYOND_INT64;
}

/** For text that is not written as a number or a boolean. */
export function addText(evidence: Evidence, text: string): void {
  evidence.longest = Math.max(evidence.longest, text.length);
  if (evidence.kinds & Kind.TEXT) return;
  if (NOT_FINITE.test(text)) evidence.kinds |= Kind.NOT_FINITE;
  else if (/^-?[1-9]\d{15,37}$/.test(text) && !Number.isSafeInteger(Number(text)))
    addNumber(evidence, text, Kind.SPELLED_INTEGER);
  else if (!addTime(evidence, text) && !addYearLast(evidence, text)) evidence.kinds |= Kind.TEXT;
}

function addTime(evidence: Evidence, text: string): boolean {
  const time = parseTime(text);
  if (!time) return false;
  evidence.kinds |= !time.date ? Kind.TIME : !time.clock ? Kind.DATE : time.offset ? Kind.INSTANT : Kind.TIMESTAMP;
  evidence.secondDigits = Math.max(evidence.secondDigits, time.fraction.length);
  if (!/^(\d{4}.\d\d.\d\d($|[T ]))?(\d\d:\d\d($|:\d\d(\.\d{1,9})?(Z|[+-]\d\d(:\d\d)?)?))?$/.test(text))
    evidence.traits |= Trait.UNUSUAL;
  return true;
}

function addYearLast(evidence: Evidence, text: string): boolean {
  const orders = ordersOf(text);
  if (orders.length === 0) return false;
  evidence.traits |= Trait.YEAR_LAST | Trait.UNUSUAL;
  if (!orders.includes("day-first")) evidence.traits |= Trait.NOT_DAY_FIRST;
  if (!orders.includes("month-first")) evidence.traits |= Trait.NOT_MONTH_FIRST;
  return addTime(evidence, putYearFirst(text, orders[0]));
}

/** The order that all dates with their year last have, if the dates themselves leave only one. */
export function dateOrderOf({ traits }: Evidence): DateOrder | undefined {
  const excluded = traits & (Trait.NOT_DAY_FIRST | Trait.NOT_MONTH_FIRST);
  return excluded === Trait.NOT_DAY_FIRST
    ? "month-first"
    : excluded === Trait.NOT_MONTH_FIRST
      ? "day-first"
      : undefined;
}

/** Changes neither of the two. */
export function merged(first: Evidence, second: Evidence): Evidence {
  const fields = first.fields && second.fields ? mergedFields(first.fields, second.fields) : undefined;
  return {
    kinds: first.kinds | second.kinds,
    traits: first.traits | second.traits,
    wholeDigits: Math.max(first.wholeDigits, second.wholeDigits),
    scale: Math.max(first.scale, second.scale),
    largest: Math.max(first.largest, second.largest),
    secondDigits: Math.max(first.secondDigits, second.secondDigits),
    longest: Math.max(first.longest, second.longest),
    stray: first.stray ?? second.stray,
    element:
      first.element && second.element ? merged(first.element, second.element) : (first.element ?? second.element),
    fields: fields ?? first.fields ?? second.fields,
  };
}

function mergedFields(first: Map<string, Evidence>, second: Map<string, Evidence>): Map<string, Evidence> {
  const absent = { ...noEvidence(), kinds: Kind.NULL };
  const names = new Set([...first.keys(), ...second.keys()]);
  return new Map([...names].map((name) => [name, merged(first.get(name) ?? absent, second.get(name) ?? absent)]));
}

/** The evidence of a field that objects have under any of these keys. */
export function evidenceUnder(keys: readonly string[], objects: Evidence | undefined): Evidence | undefined {
  const all = keys.flatMap((key) => objects?.fields?.get(key) ?? []);
  return all.length > 0 ? all.reduce(merged) : undefined;
}
