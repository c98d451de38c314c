// Takes a record's values into a table's columns. A value that its type would change is refused.
import { converterFor, fieldOf, isObject, Misfit } from "./convert.ts";
import { DAYS_IN_MONTH } from "./times.ts";
import { INSTANT, INTEGER_BITS, type LogicalType, MAX_LENGTH, TIME, TIMESTAMP } from "./types.ts";
import { daysOf, decimalOf, timeOf } from "./value-text.ts";
import {
  decimalType,
  listType,
  mapType,
  plainType,
  structType,
  TIMESTAMPTZ,
  type Value,
  type ValueType,
} from "./values.ts";

/** Throws a `Misfit`. */
export type FromJs = (given: unknown) => Value;

const PLAIN_NUMBER = /^-?(\d+(\.\d*)?|\.\d+)(e[+-]?\d{1,3})?$/i;
const USUAL_TIME = /^\d{4}-(0[1-9]|1[012])-\d\d[T ]([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{3})?Z?$/;

export function valueTypeOf({
  type,
  precision = 0,
  scale = 0,
  elementType,
  keyType,
  valueType,
  fields,
}: LogicalType): ValueType {
  if (elementType) return listType(valueTypeOf(elementType));
  if (keyType && valueType) return mapType(valueTypeOf(keyType), valueTypeOf(valueType));
  if (fields)
    return structType(
      fields.map(({ name }) => name),
      fields.map(({ fieldType }) => valueTypeOf(fieldType)),
    );
  if (type === "DECIMAL") return decimalType(precision, scale);
  if (type === TIME) return plainType(precision > 6 ? "TIME_NS" : "TIME");
  if (type === TIMESTAMP) return plainType(precision > 6 ? "TIMESTAMP_NS" : "TIMESTAMP");
  if (type === INSTANT) return plainType(precision > 6 ? "TIMESTAMPTZ_NS" : TIMESTAMPTZ);
  return plainType(type === "VARBINARY" ? "BLOB" : type);
}

export function fromJs(logical: LogicalType): FromJs {
  const convert = nested(logical) ?? throughText(logical);
  const emptyIsNull = logical.type !== "VARCHAR" && logical.type !== "VARBINARY";
  const any: FromJs = (given) => {
    if (given !== null && given !== undefined && !(given === "" && emptyIsNull)) return convert(given);
    if (logical.nullable) return null;
    throw new Misfit(logical, null);
  };
  return usual(logical, any) ?? any;
}

/** Adds a step to the path of a misfit. */
export function inField(step: string, convert: FromJs, given: unknown): Value {
  try {
    return convert(given);
  } catch (error) {
    if (error instanceof Misfit) error.path = step + error.path;
    throw error;
  }
}

/** A short way for the form that nearly all values of a type have. */
function usual({ type, length = MAX_LENGTH, precision = 0 }: LogicalType, any: FromJs): FromJs | undefined {
  const bits = INTEGER_BITS[type];
  if (bits) {
    const limit = 2 ** (bits - 1);
    return (given) =>
      Number.isSafeInteger(given) && Math.abs(given as number) < limit ? (given as number) + 0 : any(given);
  }
  if (type === "DOUBLE") return (given) => (typeof given === "number" ? given : any(given));
  if (type === "BOOLEAN") return (given) => (typeof given === "boolean" ? given : any(given));
  if (type === "VARCHAR")
    return (given) =>
      typeof given === "string" && given.length <= length && given.isWellFormed() ? given : any(given);
  if ((type !== TIMESTAMP && type !== INSTANT) || precision < 3 || precision > 6) return undefined;
  return (given) => {
    const micros =
      given instanceof Date ? given.getTime() * 1000 : typeof given === "string" ? usualMicros(given) : Number.NaN;
    return Number.isSafeInteger(micros) ? micros : any(given);
  };
}

function usualMicros(text: string): number {
  if (!USUAL_TIME.test(text)) return Number.NaN;
  const two = (at: number): number => text.charCodeAt(at) * 10 + text.charCodeAt(at + 1) - 528;
  const month = two(5);
  const day = two(8);
  if (day < 1 || day > DAYS_IN_MONTH[month]) return Number.NaN;
  const seconds = daysOf(two(0) * 100 + two(2), month, day) * 86_400 + two(11) * 3600 + two(14) * 60 + two(17);
  return (seconds * 1000 + (text.length > 20 ? two(20) * 10 + text.charCodeAt(22) - 48 : 0)) * 1000;
}

function nested(logical: LogicalType): FromJs | undefined {
  const { elementType, keyType, valueType, fields } = logical;
  const objectOf = (given: unknown): Record<string, unknown> => {
    if (isObject(given)) return given;
    throw new Misfit(logical, given);
  };
  if (elementType) {
    const convert = fromJs(elementType);
    return (given) => {
      if (!Array.isArray(given)) throw new Misfit(logical, given);
      return Array.from(given, (item, at) => inField(`[${at + 1}]`, convert, item));
    };
  }
  if (keyType && valueType) {
    const [key, item] = [fromJs({ ...keyType, nullable: false }), fromJs(valueType)];
    return (given) =>
      (given instanceof Map ? [...given] : Object.entries(objectOf(given))).map(([name, each]) => [
        key(name),
        inField(`[${name}]`, item, each),
      ]);
  }
  const parts = fields?.map(({ name, fieldType }) => ({ name, step: `.${name}`, convert: fromJs(fieldType) }));
  return (
    parts &&
    ((given) =>
      parts.map(({ name, step, convert }) => inField(step, convert, fieldOf(objectOf(given), [name], name, logical))))
  );
}

/** By the rules that hold for the text in a file. */
function throughText(logical: LogicalType): FromJs {
  const type = valueTypeOf(logical);
  const exact = converterFor(logical, { plainNumber: (text) => (PLAIN_NUMBER.test(text) ? text : undefined) });
  return (given) => {
    const text: string = JSON.parse(exact(plainOf(given)));
    if (type.id === "VARCHAR") return text;
    if (type.id === "BOOLEAN") return text === "true";
    if (type.id === "BLOB") return Buffer.from(text.replaceAll("\\x", ""), "hex").toString("latin1");
    if (/^(DATE|TIME)/.test(type.id)) return timeOf(text, type);
    if (type.id !== "DOUBLE" && type.id !== "FLOAT") return decimalOf(text, type.scale ?? 0);
    const number = Number(text.replace(/inf.*/i, "Infinity"));
    return type.id === "FLOAT" ? Math.fround(number) : number;
  };
}

function plainOf(given: unknown): unknown {
  if (typeof given === "bigint" || typeof given === "number") return String(given);
  if (given instanceof Date) return given.toJSON() ?? "Invalid Date";
  return given instanceof Uint8Array ? Buffer.from(given).toString("base64") : given;
}
