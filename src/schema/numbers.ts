// What the text of a number says exactly, and which types hold it unchanged. Such text is plain: a minus, digits, a point
// and an exponent, as in JSON.

/** The value is `digits` × 10^`exponent`. The digits neither start nor end with a zero, so 0 has none. */
export interface Digits {
  negative: boolean;
  digits: string;
  exponent: number;
}

/** A double holds any number of this many digits. */
export const EXACT_DIGITS = 15;
/** Programs print a double with up to this many digits, not all of which mean something. */
export const PRINTED_DIGITS = 17;
/** With no more decimals than this, a long number is an amount, in which every digit counts. */
export const AMOUNT_SCALE = 4;
const LEAST_NORMAL = 2.3e-308;

const PLAIN = /^(-?)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;

export function digitsOf(plain: string): Digits {
  const [, minus, whole, fraction = "", power = "0"] = PLAIN.exec(plain) as RegExpExecArray;
  const all = whole + fraction;
  let end = all.length;
  while (end > 0 && all[end - 1] === "0") end--;
  const digits = all.slice(0, end).replace(/^0+/, "");
  return { negative: minus === "-", digits, exponent: digits === "" ? 0 : Number(power) + whole.length - end };
}

/** Without an exponent, and with no more decimals than it needs. Call it only once the digits are known to be few. */
export function positional({ negative, digits, exponent }: Digits): string {
  if (digits === "") return "0";
  const padded = exponent >= 0 ? digits + "0".repeat(exponent) : digits.padStart(1 - exponent, "0");
  const text = exponent >= 0 ? padded : `${padded.slice(0, exponent)}.${padded.slice(exponent)}`;
  return negative ? `-${text}` : text;
}

/**
 * Whether the number is a double as some program prints one: briefly, with 17 digits, or with more of its expansion.
 */
export function fitsDouble(plain: string): boolean {
  const value = Math.abs(Number(plain));
  const { digits, exponent } = digitsOf(plain);
  if (value === 0 || value === Number.POSITIVE_INFINITY) return digits === "";
  const most = -exponent > AMOUNT_SCALE ? PRINTED_DIGITS : EXACT_DIGITS;
  return (digits.length <= most && value >= LEAST_NORMAL) || printsAs(value, digits);
}

export function fitsFloat(plain: string): boolean {
  const value = Math.abs(Math.fround(Number(plain)));
  const { digits } = digitsOf(plain);
  return value === 0 || value === Number.POSITIVE_INFINITY ? digits === "" : printsAs(value, digits);
}

/** Whether a job gets it as a number. A whole number beyond 2^53 could be the rounding of its neighbour, so it is text. */
export function isExactNumber(plain: string): boolean {
  return /^-?\d+(\.0+)?$/.test(plain) ? Number.isSafeInteger(Number(plain)) : fitsDouble(plain);
}

function printsAs(value: number, digits: string): boolean {
  const printed = [value.toExponential(), value.toExponential(Math.min(digits.length - 1, 100))];
  return printed.some((text) => digitsOf(text).digits === digits);
}
