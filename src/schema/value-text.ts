// Values as text, in the form that DuckDB prints and reads.
import { add, type Integer, integer, multiply, TIMESTAMPTZ, type Value, type ValueType } from "./values.ts";

export const DAY_MICROS = 86_400_000_000;

const POWERS_OF_TEN = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];

/** How many digits of a second each type of time counts. */
export function secondDigitsOf({ id }: ValueType): number {
  return id.endsWith("_NS") ? 9 : id.endsWith("_MS") ? 3 : id.endsWith("_S") ? 0 : 6;
}

export function isInstant({ id }: ValueType): boolean {
  return id === TIMESTAMPTZ || id === "TIMESTAMPTZ_NS";
}

/** Days since 1970 in the Gregorian calendar. Counted from March, a year ends with its leap day. */
export function daysOf(year: number, month: number, day: number): number {
  const years = month > 2 ? year : year - 1;
  const leapDays = Math.floor(years / 4) - Math.floor(years / 100) + Math.floor(years / 400);
  return years * 365 + leapDays + Math.floor((153 * ((month + 9) % 12) + 2) / 5) + day - 719_469;
}

export function civilOf(days: number): [year: number, month: number, day: number] {
  let year = Math.floor(days / 365.2425) + 1971;
  while (daysOf(year, 3, 1) > days) year--;
  const month = ((Math.floor((5 * (days - daysOf(year, 3, 1)) + 2) / 153) + 2) % 12) + 1;
  if (month < 3) year++;
  return [year, month, days - daysOf(year, month, 1) + 1];
}

export function padded(value: number, digits: number): string {
  return String(value).padStart(digits, "0");
}

export function decimalText(value: Integer, scale: number): string {
  if (scale === 0) return String(value);
  if (typeof value === "number" && value >= 0 && value < 1e15 && scale <= 9) {
    // Small integers become text several times faster than large ones.
    const unit = POWERS_OF_TEN[scale];
    const whole = Math.floor(value / unit);
    if (whole < 2 ** 30) return `${whole | 0}.${String((unit + value - whole * unit) | 0).slice(1)}`;
  }
  const digits = String(value < 0 ? -value : value).padStart(scale + 1, "0");
  return `${value < 0 ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

/** `text` is plain, without an exponent, and has no more decimals than `scale`. */
export function decimalOf(text: string, scale: number): Integer {
  const [whole, fraction = ""] = text.split(".");
  return integer(BigInt(whole + fraction.padEnd(scale, "0")));
}

/** A DATE, TIME or TIMESTAMP. An instant is in UTC, which the text does not say. */
export function timeText(value: Integer, type: ValueType, separator = " "): string {
  const endless = type.id === "DATE" ? 2 ** 31 - 1 : 2n ** 63n - 1n;
  if (value >= endless || value <= -endless) return value > 0 ? "infinity" : "-infinity";
  if (type.id === "DATE") return dateText(value as number);
  const digits = secondDigitsOf(type);
  if (!type.id.startsWith("TIMESTAMP")) return clockText(Number(value), digits);
  const day = 86_400 * 10 ** digits;
  const rest = typeof value === "number" ? value % day : Number(value % BigInt(day));
  const days = typeof value === "number" ? (value - rest) / day : Number(value / BigInt(day));
  return dateText(rest < 0 ? days - 1 : days) + separator + clockText(rest < 0 ? rest + day : rest, digits);
}

function dateText(days: number): string {
  const [year, month, day] = civilOf(days);
  return `${padded(year > 0 ? year : 1 - year, 4)}-${padded(month, 2)}-${padded(day, 2)}${year > 0 ? "" : " (BC)"}`;
}

function clockText(units: number, digits: number): string {
  const fraction = units % 10 ** digits;
  const seconds = (units - fraction) / 10 ** digits;
  const clock = `${padded(Math.floor(seconds / 3600), 2)}:${padded(Math.floor(seconds / 60) % 60, 2)}:${padded(seconds % 60, 2)}`;
  return fraction === 0 ? clock : `${clock}.${padded(fraction, digits).replace(/0+$/, "")}`;
}

const TIME = /^(?:(\d{4})-(\d\d)-(\d\d) ?)?(?:(\d\d):(\d\d):(\d\d)(?:\.(\d+))?)?(?:([+-])(\d\d):(\d\d))?$/;

/** `text` is as `convert.ts` gives it for this type. */
export function timeOf(text: string, type: ValueType): Integer {
  const [, year, month, day, hour = 0, minute = 0, second = 0, fraction = "", sign, zoneHour, zoneMinute] = TIME.exec(
    text,
  ) as RegExpExecArray;
  const days = year === undefined ? 0 : daysOf(+year, +month, +day);
  if (type.id === "DATE") return days;
  const offset = sign === undefined ? 0 : (sign === "-" ? -1 : 1) * (+zoneHour * 60 + +zoneMinute);
  const digits = secondDigitsOf(type);
  const seconds = days * 86_400 + +hour * 3600 + (+minute - offset) * 60 + +second;
  return add(multiply(seconds, 10 ** digits), +fraction.padEnd(digits, "0"));
}

/** Text that a cast turns into the same value, which is neither NULL nor nested. */
export function scalarText(value: Value, type: ValueType): string {
  if (type.scale !== undefined) return decimalText(value as Integer, type.scale);
  if (type.id === "BLOB")
    return Buffer.from(value as string, "latin1")
      .toString("hex")
      .replace(/../g, "\\x$&");
  if (Array.isArray(value)) return `${value[0]} months ${value[1]} days ${value[2]} microseconds`;
  if (typeof value === "string" || !/^(DATE|TIME)/.test(type.id)) return Object.is(value, -0) ? "-0.0" : String(value);
  return timeText(value as Integer, type);
}
