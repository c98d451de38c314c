// Regular expressions for the values that add nothing to a column's evidence. Most rows of a large file have only such
// values, and V8 passes over them four times as fast as our own loops can. The text is UTF-8 bytes, read as Latin-1.
import { type Evidence, Kind, Trait } from "./evidence.ts";
import { AMOUNT_SCALE, EXACT_DIGITS, PRINTED_DIGITS } from "./numbers.ts";

/** The least sizes that a TINYINT, a SMALLINT and an INT cannot hold. */
const INTEGER_LIMITS = [2 ** 7, 2 ** 15, 2 ** 31];
const INT64_DIGITS = 19;

export function literal(text: string): string {
  return Buffer.from(text)
    .toString("latin1")
    .replace(/\W/g, (mark) => `\\x${mark.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

/** Alternatives, of which no two match one number. `largest` is raised to cover them, but not past a type's limit. */
export function knownNumbers(evidence: Evidence): string[] {
  const { kinds, traits, wholeDigits, scale } = evidence;
  const known: string[] = [];
  if (kinds & Kind.INTEGER) {
    const rounded = Trait.BEYOND_DOUBLE | Trait.UNSAFE_INTEGER;
    const digits = Math.min(wholeDigits, (traits & rounded) === rounded ? INT64_DIGITS : EXACT_DIGITS + 1);
    const limit = INTEGER_LIMITS.find((size) => size > evidence.largest && size < 10 ** digits);
    // Numbers of 16 and 19 digits that start with a 9 may be beyond 2^53 and 2^63.
    const firstDigit = limit ? Number(`${limit}`[0]) - 1 : digits > EXACT_DIGITS ? 8 : 9;
    if (digits > 0) evidence.largest = Math.max(evidence.largest, (firstDigit + 1) * 10 ** (digits - 1) - 1);
    const longest = digits > 0 && firstDigit > 0 ? [`[1-${firstDigit}]\\d{${digits - 1}}`] : [];
    known.push(`-?(?:${[...longest, upTo(digits - 1)].join("|")})`);
  }
  if (kinds & Kind.FRACTION && scale > 0) {
    const whole = upTo(Math.min(wholeDigits, EXACT_DIGITS));
    const short = wholeDigits + scale <= EXACT_DIGITS ? "" : `(?![\\d.]{${EXACT_DIGITS + 2}})`;
    known.push(`-?${short}${whole}\\.\\d{1,${scale}}`);
    if (short && scale > AMOUNT_SCALE && scale < 100)
      known.push(
        `-?(?=[\\d.]{${EXACT_DIGITS + 2}})(?![0.]*[1-9](?:\\.?\\d){${PRINTED_DIGITS}})${whole}\\.\\d{${AMOUNT_SCALE},${scale - 1}}[1-9]`,
      );
  }
  return known;
}

function upTo(digits: number): string {
  return digits > 0 ? `(?:[1-9]\\d{0,${digits - 1}}|0)` : "0";
}

/** `template` is an earlier date, with a zero byte where any digit will do. The 29th of February does not match. */
export function knownTime(template: string): string {
  const [first, second] = [literal(template[4]), literal(template[7])];
  const days = `(?:0[1-9]|1[0-2])${second}(?:0[1-9]|1\\d|2[0-8])|(?:0[13-9]|1[0-2])${second}(?:29|30)|(?:0[13578]|1[02])${second}31`;
  const clock = literal(template.slice(10))
    .replace("\\x00\\x00", "(?:[01]\\d|2[0-3])")
    .replaceAll("\\x3a\\x00\\x00", ":[0-5]\\d")
    .replaceAll("\\x00", "\\d");
  return `[1-9]\\d{3}${first}(?:${days})${clock}`;
}
