// Adds the usual values to a column's evidence straight from a file's bytes, several times faster than through strings.
import { addNumber, addText, DATES, type Evidence, Kind, Trait } from "./evidence.ts";
import { knownTime } from "./known-values.ts";
import { AMOUNT_SCALE, EXACT_DIGITS, PRINTED_DIGITS } from "./numbers.ts";
import { DAYS_IN_MONTH, parseTime } from "./times.ts";

const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;
const POWERS_OF_TEN = Float64Array.from({ length: 32 }, (_, power) => 10 ** power);
const SURELY_INT64 = 9.2e18;
/** The length of `2024-01-31`, and of that with ` 09:30:00`. */
const DATE_BYTES = 10;
const TIMESTAMP_BYTES = 19;

/** Further results of `scanNumber`, which would cost an allocation if they were returned. */
export const scanned = { size: 0.5, wholeDigits: 0, scale: 0 };

/** Gives the end of a number with no exponent and no zero ahead of its digits, or -1. A byte must follow it. */
export function scanNumber(bytes: Uint8Array, start: number): number {
  const first = bytes[start] === MINUS ? start + 1 : start;
  let end = first;
  let digits = 0;
  for (let digit = bytes[end] - ZERO; digit >>> 0 < 10; digit = bytes[++end] - ZERO) digits = digits * 10 + digit;
  const wholeDigits = end - first;
  if (wholeDigits === 0 || (wholeDigits > 1 && bytes[first] === ZERO)) return -1;
  let scale = 0;
  if (bytes[end] === POINT) {
    const point = ++end;
    for (let digit = bytes[end] - ZERO; digit >>> 0 < 10; digit = bytes[++end] - ZERO) digits = digits * 10 + digit;
    scale = end - point;
    if (scale === 0 || scale >= POWERS_OF_TEN.length) return -1;
    digits /= POWERS_OF_TEN[scale];
  }
  scanned.size = digits;
  scanned.wholeDigits = bytes[first] === ZERO ? 0 : wholeDigits;
  scanned.scale = scale;
  return end;
}

/** Adds the number that was scanned last. Zeros at its end count as decimals, which may only widen a type. */
export function addScanned(evidence: Evidence, bytes: Buffer, start: number, end: number): void {
  const { size, wholeDigits, scale } = scanned;
  if (wholeDigits + scale > EXACT_DIGITS && !isNoNews(evidence)) {
    addNumber(evidence, bytes.toString("latin1", start, end));
    return;
  }
  evidence.kinds |= scale === 0 ? Kind.INTEGER : Kind.FRACTION;
  if (wholeDigits > evidence.wholeDigits) evidence.wholeDigits = wholeDigits;
  if (scale > evidence.scale) evidence.scale = scale;
  if (size > evidence.largest) evidence.largest = size;
}

/** Whether the long number that was scanned last can add no trait. */
function isNoNews({ traits }: Evidence): boolean {
  const { size, wholeDigits, scale } = scanned;
  if (scale > AMOUNT_SCALE)
    return size * POWERS_OF_TEN[scale] < POWERS_OF_TEN[PRINTED_DIGITS] && wholeDigits <= EXACT_DIGITS;
  if (scale > 0) return false;
  const known = Trait.BEYOND_DOUBLE | Trait.UNSAFE_INTEGER;
  return size < Number.MAX_SAFE_INTEGER || (size < SURELY_INT64 && (traits & known) === known);
}

/** Adds a column's text. A date that differs from an earlier one in its digits alone needs only its ranges checked. */
export class TextOfBytes {
  /** Earlier dates, by their length. Each has 0 where any digit will do. */
  readonly #patterns: (Uint8Array | undefined)[] = [];

  /** Patterns for the dates that add nothing. */
  get knownTimes(): string[] {
    return this.#patterns.flatMap((template) => (template ? knownTime(Buffer.from(template).toString("latin1")) : []));
  }

  /** False if the text must be added as a string. */
  addKnown(evidence: Evidence, bytes: Uint8Array, start: number, end: number): boolean {
    const length = end - start;
    if (length > evidence.longest) evidence.longest = length;
    if (evidence.kinds & Kind.TEXT) return true;
    const pattern = length < this.#patterns.length ? this.#patterns[length] : undefined;
    if (pattern === undefined) return false;
    for (let at = 0; at < length; at++) {
      const byte = bytes[start + at];
      if (pattern[at] === 0 ? (byte - ZERO) >>> 0 > 9 : byte !== pattern[at]) return false;
    }
    const month = twoDigits(bytes, start + 5);
    const day = twoDigits(bytes, start + 8);
    if (bytes[start] === ZERO || month > 12 || day === 0 || day > DAYS_IN_MONTH[month]) return false;
    if (length === DATE_BYTES) return true;
    if (twoDigits(bytes, start + 11) > 23 || bytes[start + 14] > ZERO + 5) return false;
    return length < TIMESTAMP_BYTES || bytes[start + 17] <= ZERO + 5;
  }

  add(evidence: Evidence, text: string): void {
    addText(evidence, text);
    if (!(evidence.kinds & DATES) || evidence.kinds & Kind.TEXT) return;
    const [, free, fraction = ""] = /^(\d{4}\D\d\d\D\d\d(?:\D\d\d:\d\d(?::\d\d(?:\.(\d+))?)?)?)/.exec(text) ?? [];
    const regular = free !== undefined && (free.length === text.length || free.length >= TIMESTAMP_BYTES);
    if (!regular || !parseTime(text)) return;
    // A later one may have no zeros at the end of its fraction.
    evidence.secondDigits = Math.max(evidence.secondDigits, fraction.length);
    while (this.#patterns.length <= text.length) this.#patterns.push(undefined);
    this.#patterns[text.length] = Buffer.from(free.replace(/\d/g, "\0") + text.slice(free.length), "latin1");
  }
}

function twoDigits(bytes: Uint8Array, at: number): number {
  return (bytes[at] - ZERO) * 10 + bytes[at + 1] - ZERO;
}
