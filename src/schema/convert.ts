// Turns a file's value into the text of the same value in a column's type, or says why that type cannot hold it.
import { show } from "../base/show.ts";
import { dateOrderOf, type Evidence, evidenceUnder } from "./evidence.ts";
import { spellingsOf } from "./names.ts";
import { digitsOf, fitsDouble, fitsFloat, isExactNumber, positional } from "./numbers.ts";
import { parseTime, putYearFirst } from "./times.ts";
import { INSTANT, INTEGER_BITS, type LogicalType, MAX_LENGTH, TIME, typeText } from "./types.ts";

/** A JSON number, as it is written. */
export class NumberText {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

/** Thrown for a value that its type cannot hold. It is no Error, since a table may skip millions of them. */
export class Misfit {
  /** The value's path, such as `address.zip` or `items[2]`. It grows on the way out of a nested value. */
  path = "";
  readonly type: LogicalType;
  readonly #value: unknown;
  readonly hint: string | undefined;

  constructor(type: LogicalType, value: unknown, hint?: string) {
    this.type = type;
    this.#value = value;
    this.hint = hint;
  }

  /** Completes "The record at orders.csv:12 …". */
  get cause(): string {
    if (this.#value === null) return `has no value for ${this.path}, which is NOT NULL`;
    const value = typeof this.#value === "string" ? show(this.#value) : jsonOf(this.#value).slice(0, 100);
    return `has ${value} in ${this.path}, which is ${typeText(this.type)}`;
  }
}

/** Gives JSON in which every scalar is a string that SQL casts exactly. Undefined is taken as null. */
export type Converter = (value: unknown) => string;

export interface Reading {
  /** The evidence of all files, for what one value does not show: the order of a date, or the spelling of a field. */
  evidence?: Evidence;
  /** The plain form of a number that is written as text, if it is one. */
  plainNumber(text: string): string | undefined;
  /** Whether bytes stay base64. Otherwise they are as SQL writes them. */
  keepsBase64?: boolean;
}

const LONE_SURROGATE = /\p{Cs}/u;

type Scalar = (text: string, isString: boolean) => string | undefined;

export function converterFor(type: LogicalType, reading: Reading): Converter {
  const convert = nested(type, reading) ?? fromText(type, scalar(type, reading));
  // Empty text is how CSV and many programs write a missing number or date.
  const emptyIsNull = !["VARCHAR", "VARBINARY", "JSON"].includes(type.type);
  return (value) => {
    if (value !== null && value !== undefined && !(value === "" && emptyIsNull)) return convert(value);
    if (type.nullable) return "null";
    throw new Misfit(type, null);
  };
}

/** Adds a step to the path of a misfit. */
export function within(step: string, convert: Converter, value: unknown): string {
  try {
    return convert(value);
  } catch (error) {
    if (error instanceof Misfit) error.path = step + error.path;
    throw error;
  }
}

function nested(type: LogicalType, reading: Reading): Converter | undefined {
  const { elementType, keyType, valueType, fields } = type;
  const { evidence } = reading;
  const objectOf = (value: unknown): Record<string, unknown> => {
    if (isObject(value)) return value;
    throw new Misfit(type, value);
  };
  if (elementType) {
    const convert = converterFor(elementType, { ...reading, evidence: evidence?.element });
    return (value) => {
      if (!Array.isArray(value)) throw new Misfit(type, value);
      return `[${value.map((item, index) => within(`[${index + 1}]`, convert, item))}]`;
    };
  }
  if (keyType && valueType) {
    const inner = { ...reading, evidence: undefined };
    const [key, item] = [converterFor({ ...keyType, nullable: false }, inner), converterFor(valueType, inner)];
    return (value) =>
      `{${Object.entries(objectOf(value)).map(([name, each]) => `${key(name)}:${within(`[${show(name)}]`, item, each)}`)}}`;
  }
  if (!fields) return type.type === "JSON" ? jsonOf : undefined;
  const names = fields.map(({ name }) => name);
  const spellings = spellingsOf(names, evidence?.fields?.keys() ?? []);
  const parts = fields.map(({ name, fieldType }, at): Converter => {
    const keys = spellings[at].length > 0 ? spellings[at] : [name];
    const convert = converterFor(fieldType, { ...reading, evidence: evidenceUnder(keys, evidence) });
    const field: Converter = (given) => {
      const object = given as Record<string, unknown>;
      // Without evidence, each value tells its own spelling.
      const own = evidence || Object.hasOwn(object, name) ? keys : spellingsOf(names, Object.keys(object))[at];
      return convert(fieldOf(object, own, name, fieldType));
    };
    return (value) => `${JSON.stringify(name)}:${within(`.${name}`, field, objectOf(value))}`;
  });
  return (value) => `{${parts.map((part) => part(value))}}`;
}

/** `keys` are the spellings of the column `name`, which wins over the others. */
export function fieldOf(
  record: Record<string, unknown>,
  keys: readonly string[],
  name: string,
  type: LogicalType,
): unknown {
  let found: string | undefined;
  for (const key of keys) {
    if (!Object.hasOwn(record, key)) continue;
    if (key === name) return record[key];
    if (found !== undefined) {
      const hint = `Declare the column as ${show(found)} or as ${show(key)}, since the record has both.`;
      throw new Misfit(type, { [found]: record[found], [key]: record[key] }, hint);
    }
    found = key;
  }
  return found === undefined ? undefined : record[found];
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof NumberText);
}

function fromText(type: LogicalType, convert: Scalar): Converter {
  return (value) => {
    const isString = typeof value === "string";
    const text = isString ? value : value instanceof NumberText ? value.text : jsonOf(value);
    const converted = convert(text, isString);
    if (converted !== undefined) return JSON.stringify(converted);
    throw new Misfit(type, value, hintFor(type, text));
  };
}

function scalar(logical: LogicalType, { evidence, plainNumber, keepsBase64 }: Reading): Scalar {
  const { type, length = MAX_LENGTH } = logical;
  switch (type) {
    case "VARCHAR":
      return (text) =>
        !LONE_SURROGATE.test(text) && (text.length <= length || [...text].length <= length) ? text : undefined;
    case "VARBINARY":
      return (text, isString) =>
        isString &&
        /^[A-Za-z\d+/]*={0,2}$/.test(text) &&
        text.length % 4 === 0 &&
        Buffer.byteLength(text, "base64") <= length
          ? keepsBase64
            ? text
            : Buffer.from(text, "base64").toString("hex").replace(/../g, "\\x$&")
          : undefined;
    case "BOOLEAN":
      return (text) => (/^(true|t|yes|1)$/i.test(text) ? "true" : /^(false|f|no|0)$/i.test(text) ? "false" : undefined);
    case "DATE":
    case TIME:
    case INSTANT:
    case "TIMESTAMP_WITHOUT_TIME_ZONE": {
      const order = evidence && dateOrderOf(evidence);
      return (text) => timeIn(logical, order ? putYearFirst(text, order) : text);
    }
    default:
      return (text, isString) => {
        if ((type === "DOUBLE" || type === "FLOAT") && /^(nan|[+-]?inf(inity)?)$/i.test(text)) return text;
        const plain = isString ? plainNumber(text) : /^-?\d/.test(text) ? text : undefined;
        return plain === undefined ? undefined : numberIn(logical, plain);
      };
  }
}

function numberIn({ type, precision = 0, scale = 0 }: LogicalType, plain: string): string | undefined {
  if (type === "DOUBLE") return fitsDouble(plain) ? plain : undefined;
  if (type === "FLOAT") return fitsFloat(plain) ? plain : undefined;
  const exact = digitsOf(plain);
  const bits = INTEGER_BITS[type];
  if (-exact.exponent > scale || exact.digits.length + exact.exponent > (bits ? 19 : precision - scale))
    return undefined;
  const text = positional(exact);
  return !bits || BigInt.asIntN(bits, BigInt(text)) === BigInt(text) ? text : undefined;
}

/** Text without an offset is in the session's zone. A timestamp at midnight is a date, and an offset of zero changes no time. */
function timeIn({ type, precision = 0 }: LogicalType, text: string): string | undefined {
  const time = parseTime(text);
  if (!time || (type === TIME) !== (time.date === undefined) || time.fraction.length > precision) return undefined;
  const { date, clock = "00:00:00", fraction, offset = "" } = time;
  if (type !== INSTANT && /[1-9]/.test(offset)) return undefined;
  if (type === "DATE") return clock === "00:00:00" ? date : undefined;
  return `${date ? `${date} ` : ""}${clock}${fraction ? `.${fraction}` : ""}${type === INSTANT ? offset : ""}`;
}

function hintFor({ type, precision = 0 }: LogicalType, text: string): string | undefined {
  if (!/^(DATE|TIME)/.test(type)) return undefined;
  const time = parseTime(text);
  if (time?.offset && type !== INSTANT) return "Declare the column TIMESTAMP_LTZ, which keeps the offset's meaning.";
  if (time && time.fraction.length > precision)
    return `Declare the column with a precision of ${time.fraction.length}.`;
  if (/^\d\d?[-/.]\d\d?[-/.]\d{4}/.test(text)) return 'Pass dateOrder: "day-first" or dateOrder: "month-first".';
  return undefined;
}

/** A number that a double would change is written as text, as a job gets it. */
function jsonOf(value: unknown): string {
  if (value instanceof NumberText) return isExactNumber(value.text) ? value.text : `"${value.text}"`;
  if (Array.isArray(value)) return `[${value.map(jsonOf)}]`;
  if (!isObject(value)) return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}:${jsonOf(field)}`)}}`;
}
