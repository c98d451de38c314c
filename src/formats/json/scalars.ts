import { AMOUNT_SCALE, EXACT_DIGITS, isExactNumber, PRINTED_DIGITS } from "../../schema/numbers.ts";
import { BACKSLASH, QUOTE, SPACE } from "../bytes.ts";

const MINUS = 0x2d;
const PLUS = 0x2b;
const POINT = 0x2e;
const ZERO = 0x30;
const LOWER_E = 0x65;
const LOWER_CASE_BIT = 0x20;

/** These and as many digits are exact doubles, so one division rounds as `JSON.parse` does. */
const POWERS_OF_TEN = Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));
/** From here on, a call into Node costs less than passing each character. */
const SHORT_TEXT = 96;

/** Further results of `readScalar`, which would cost an allocation if they were returned. */
export const cursor = {
  /** Where the last value ends. */
  end: 0,
  /** Grows with each value that `JSON.parse` would have read faster. */
  slowReads: 0,
};

/** Reads the JSON string, number, boolean or null at `start`, in a line that ends in LF. Undefined if there is none. */
export function readScalar(bytes: Buffer, start: number): unknown {
  switch (bytes[start]) {
    case QUOTE:
      return readString(bytes, start);
    case 0x74:
      return readWord(bytes, start, "true", true);
    case 0x66:
      return readWord(bytes, start, "false", false);
    case 0x6e:
      return readWord(bytes, start, "null", null);
    default:
      return readNumber(bytes, start);
  }
}

type TextMaker = (bytes: Buffer, start: number) => string;
const textMakers: (TextMaker | undefined)[] = Array.from({ length: SHORT_TEXT });

/** Always a copy: a slice of one large string would keep all of it alive for as long as state holds the slice. */
export function asciiText(bytes: Buffer, start: number, end: number): string {
  const length = end - start;
  if (length < SHORT_TEXT) return (textMakers[length] ?? addTextMaker(length))(bytes, start);
  cursor.slowReads += (length / SHORT_TEXT) | 0;
  return bytes.toString("latin1", start, end);
}

function addTextMaker(length: number): TextMaker {
  const codes = Array.from({ length }, (_, index) => `bytes[start + ${index}]`);
  const maker = new Function("bytes", "start", `return String.fromCharCode(${codes.join(", ")});`) as TextMaker;
  textMakers[length] = maker;
  return maker;
}

function readString(bytes: Buffer, start: number): string | undefined {
  let end = start + 1;
  let allBits = 0;
  let escaped = false;
  for (let byte = bytes[end]; byte !== QUOTE; byte = bytes[++end]) {
    if (byte === BACKSLASH) {
      escaped = true;
      byte = bytes[++end];
    }
    if (byte < SPACE) return undefined;
    allBits |= byte;
  }
  cursor.end = end + 1;
  if (!escaped && allBits < 0x80) return asciiText(bytes, start + 1, end);
  cursor.slowReads += (escaped ? 2 : 1) + (((end - start) / SHORT_TEXT) | 0);
  if (!escaped) return bytes.toString("utf8", start + 1, end);
  try {
    return JSON.parse(bytes.toString("utf8", start, end + 1));
  } catch {
    return undefined;
  }
}

function readWord(bytes: Buffer, start: number, word: string, value: boolean | null): boolean | null | undefined {
  for (let index = 1; index < word.length; index++)
    if (bytes[start + index] !== word.charCodeAt(index)) return undefined;
  cursor.end = start + word.length;
  return value;
}

function readNumber(bytes: Buffer, start: number): number | string | undefined {
  const negative = bytes[start] === MINUS;
  const first = negative ? start + 1 : start;
  let end = first;
  let digits = 0;
  for (; isDigit(bytes[end]); end++) digits = digits * 10 + (bytes[end] - ZERO);
  const whole = end - first;
  if (whole === 0 || (whole > 1 && bytes[first] === ZERO)) return undefined;

  let decimals = 0;
  if (bytes[end] === POINT) {
    for (end++; isDigit(bytes[end]); end++, decimals++) digits = digits * 10 + (bytes[end] - ZERO);
    if (decimals === 0) return undefined;
  }
  const hasExponent = (bytes[end] | LOWER_CASE_BIT) === LOWER_E;
  if (hasExponent) {
    end += bytes[end + 1] === PLUS || bytes[end + 1] === MINUS ? 2 : 1;
    if (!isDigit(bytes[end])) return undefined;
    while (isDigit(bytes[end])) end++;
  }

  cursor.end = end;
  if (hasExponent || whole + decimals > EXACT_DIGITS) {
    cursor.slowReads++;
    const text = asciiText(bytes, start, end);
    const printed =
      !hasExponent && decimals > AMOUNT_SCALE && whole + decimals <= PRINTED_DIGITS && bytes[end - 1] !== ZERO;
    return printed || isExactNumber(text) ? Number(text) : text;
  }
  if (decimals === 0 && whole <= 9 && digits > 0) return (negative ? -digits : digits) | 0;
  return (negative ? -digits : digits) / POWERS_OF_TEN[decimals];
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= ZERO + 9;
}
