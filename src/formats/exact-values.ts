// Takes values to and from the types of Avro and Protobuf. One that a type would change is refused.
import { show } from "../base/show.ts";
import { Misfit } from "../schema/convert.ts";
import { fromJs } from "../schema/from-js.ts";
import { fitsDouble, fitsFloat } from "../schema/numbers.ts";
import { INSTANT, type LogicalType, TIME, TIMESTAMP } from "../schema/types.ts";
import { padded, timeText } from "../schema/value-text.ts";
import { type Integer, integer, plainType } from "../schema/values.ts";

/** A kind of time, and the digits of a second that its counts have. A date counts days. */
export interface TimeUnit {
  type: "DATE" | typeof TIME | typeof TIMESTAMP | typeof INSTANT;
  digits: number;
}

/** The years 1 to 9999, in seconds since 1970. */
const [FIRST_SECOND, LAST_SECOND] = [-62_135_596_800, 253_402_300_799];
const DAY_SECONDS = 86_400;
const [DAYS, SECONDS] = [plainType("DATE"), plainType("TIMESTAMP_S")];
const DECIMAL = /^-?\d{1,400}(\.\d{1,400})?$/;

/** A value that cannot be written. `problem` completes "the field a.b …". */
export class Unwritable extends Error {
  #path = "";
  readonly #problem: string;

  constructor(problem: string) {
    super(`the value ${problem}`);
    this.#problem = problem;
  }

  /** Adds a step, such as `.name` or `[2]`, on the way out of a nested value. */
  static within(step: string, error: unknown): unknown {
    if (!(error instanceof Unwritable)) return error;
    error.#path = step + error.#path;
    error.message = `the field ${error.#path.replace(/^\./, "")} ${error.#problem}`;
    return error;
  }
}

export function unfit(value: unknown, type: string): Unwritable {
  return new Unwritable(value === undefined ? "is missing" : `is ${show(value)}, which ${type} cannot hold`);
}

/** A number beyond 2^53 is refused, since it may be the rounding of its neighbour. */
export function toInteger(value: unknown, bits: 32 | 64, signed: boolean, type: string): Integer {
  const digits = typeof value === "string" ? /^(-?\d{1,20})(\.0+)?$/.exec(value)?.[1] : undefined;
  const whole = digits !== undefined ? integer(BigInt(digits)) : typeof value === "bigint" ? integer(value) : value;
  if (typeof whole === "bigint" || Number.isSafeInteger(whole)) {
    const limit = 2 ** (signed ? bits - 1 : bits);
    if ((whole as Integer) < limit && (whole as Integer) >= (signed ? -limit : 0)) return whole as Integer;
  }
  throw unfit(value, type);
}

export function toDouble(value: unknown, type = "a double"): number {
  if (typeof value === "number") return value;
  if (typeof value === "bigint" && holds(Number(value), value)) return Number(value);
  if (typeof value === "string" && DECIMAL.test(value) && fitsDouble(value)) return Number(value);
  throw unfit(value, type);
}

/** 0.1 fits, since that is how the nearest float prints. */
export function toFloat(value: unknown): number {
  const double = toDouble(value, "a float");
  if (Object.is(Math.fround(double), double) || fitsFloat(String(double))) return double;
  throw unfit(value, "a float");
}

export function holds(floating: number, whole: Integer): boolean {
  return Number.isFinite(floating) && BigInt(floating) === BigInt(whole);
}

/** A column takes a number by its shortest text, which lacks the sign of zero and the last digits of a large one. */
export function fromFloating(value: number, column: LogicalType | undefined): unknown {
  if (!column || column.type === "DOUBLE") return value;
  if (Object.is(value, -0)) return "-0.0";
  return Math.abs(value) >= 2 ** 53 && Number.isFinite(value) && /INT|DECIMAL/.test(column.type)
    ? BigInt(value)
    : value;
}

export function toText(value: unknown): string {
  if (typeof value === "string" && value.isWellFormed()) return value;
  throw unfit(value, "a string");
}

/** The entries of a Map or of an object, and not of a Date or another object whose content they would miss. */
export function entriesOf(value: unknown): [unknown, unknown][] {
  if (value instanceof Map) return [...value];
  if (isRecord(value)) return Object.entries(value);
  throw unfit(value, "a map");
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** A field that the schema lacks would be lost. */
export function checkFields(record: Record<string, unknown>, known: ReadonlySet<string>, type: string): void {
  for (const name in record)
    if (!known.has(name) && record[name] !== undefined)
      throw Unwritable.within(`.${name}`, new Unwritable(`is not in ${type}`));
}

/** Gives the digits of a decimal, or the count that a table keeps for a time. */
export function toCount(logical: Omit<LogicalType, "nullable">, type: string): (value: unknown) => Integer {
  const convert = fromJs({ ...logical, nullable: false });
  return (value) => {
    try {
      return convert(value) as Integer;
    } catch (error) {
      throw error instanceof Misfit ? unfit(value, type) : error;
    }
  };
}

/** Takes text or a Date. */
export function toTime({ type, digits }: TimeUnit, name: string): (value: unknown) => Integer {
  const count = toCount({ type, precision: digits }, name);
  if (digits !== 3) return count;
  return (value) => {
    const micros = count(value);
    return typeof micros === "number" ? micros / 1000 : integer(micros / 1000n);
  };
}

/** A column without a zone gets an instant's time in UTC. */
export function instantFor(column: LogicalType | undefined, digits: number): TimeUnit {
  return { type: column?.type === TIMESTAMP ? TIMESTAMP : INSTANT, digits };
}

/** ISO 8601 with every digit. A count that lies outside the years 1 to 9999, or outside a day, stays a count. */
export function fromTime(count: Integer, { type, digits }: TimeUnit): string | Integer {
  const unit = 10 ** digits;
  const rest = typeof count === "number" ? count % unit : Number(count % BigInt(unit));
  const whole = typeof count === "number" ? (count - rest) / unit : Number(count / BigInt(unit));
  const seconds = type === "DATE" ? whole * DAY_SECONDS : rest < 0 ? whole - 1 : whole;
  if (type === TIME ? seconds < 0 || seconds >= DAY_SECONDS : seconds < FIRST_SECOND || seconds > LAST_SECOND)
    return count;
  if (type === "DATE") return timeText(whole, DAYS);
  const fraction = rest === 0 ? "" : `.${padded(rest < 0 ? rest + unit : rest, digits).replace(/(000)+$/, "")}`;
  const text = timeText(seconds, SECONDS, "T") + fraction;
  return type === TIME ? text.slice(11) : type === INSTANT ? `${text}Z` : text;
}
