// Gives a format's records the names of a table's columns, and values that mean what they do to a short query.
import { setField } from "../base/set-field.ts";
import { type Converter, converterFor, isObject, Misfit, type Reading, within } from "../schema/convert.ts";
import { foldName, matchNames } from "../schema/names.ts";
import { EXACT_DIGITS } from "../schema/numbers.ts";
import { type DateOrder, putYearFirst } from "../schema/times.ts";
import { type Column, INTEGER_BITS, type LogicalType, MAX_LENGTH, type Row, TIME } from "../schema/types.ts";
import { plainNumber as csvNumber, type Decimal } from "./csv/values.ts";
import type { Problem } from "./errors.ts";

export type ValueOf = (value: unknown) => unknown;

/** `exact` gives the record again, with its numbers as they are written. Throws a `Misfit`. */
export type JsonRowOf = (record: Row, exact: () => unknown) => Row;

const SHORT_INTEGER = /^(?:0|-?[1-9]\d{0,14})$/;
const MOST_SPELLINGS = 10_000;

/** What is wrong with the record, for an error that a function of this file threw. */
export function problemOfMisfit(error: unknown): Problem {
  if (!(error instanceof Misfit)) throw error;
  const hint = error.hint?.replace(/^Pass dateOrder.*/, "Put the year first, or give a CSV table 'csv.date-order'.");
  return { cause: error.cause, excerpt: "", fix: hint ?? "Correct the record or the column's type." };
}

export function plainNumber(text: string): string | undefined {
  return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? text.replace(/^\+/, "") : undefined;
}

/** Gives every scalar as its plain text. */
export function checkedValue({ name, logicalType }: Column, reading: Reading = { plainNumber }): ValueOf {
  const convert: Converter = converterFor(logicalType, { ...reading, keepsBase64: true });
  return (value) => JSON.parse(within(name, convert, value));
}

/** For a field of CSV, which is text or null. */
export function csvValue(column: Column, decimal: Decimal, dateOrder: DateOrder | undefined): ValueOf {
  const { type } = column.logicalType;
  const checked = checkedValue(column, { plainNumber: (text) => csvNumber(text, decimal) ?? plainNumber(text) });
  if (type === "VARCHAR") return (text) => text ?? checked(text);
  if (/INT|DECIMAL|DOUBLE/.test(type))
    return (text) => (SHORT_INTEGER.test(text as string) ? Number(text) : checked(text));
  if (!dateOrder || !/^(DATE|TIME)/.test(type)) return checked;
  return (text) => checked(text && putYearFirst(text as string, dateOrder));
}

/**
 * Mends a JSON record in place. A value that is already in a plain form of its type costs one test. `defaults` is by
 * column, for records that lack the field. With `nullsMisfits`, a value that does not fit becomes null.
 */
export function jsonRows(columns: readonly Column[], nullsMisfits: boolean, defaults: unknown[] = []): JsonRowOf {
  const names = columns.map(({ name }) => name);
  const checks = columns.map((column) => checkedValue(column));
  const keyOf = spellings(names);
  const mend = (record: Row, at: number, exact: () => unknown): void => {
    const key = Object.hasOwn(record, names[at]) ? names[at] : keyOf(record, at);
    let value = key === undefined ? defaults[at] : record[key];
    if (key !== undefined && (typeof value === "number" || (typeof value === "object" && value !== null)))
      value = (exact() as Row)[key];
    try {
      setField(record, names[at], checks[at](value));
    } catch (error) {
      if (!(nullsMisfits && error instanceof Misfit && columns[at].logicalType.nullable)) throw error;
      setField(record, names[at], null);
    }
  };
  const tests = columns.map(({ name, logicalType }, at) => {
    const test = isPlain(logicalType, "value", nullsMisfits);
    return `value = record[${JSON.stringify(name)}]; if (!${test}) mend(record, ${at}, exact);`;
  });
  // Users' names reach the code only as quoted text.
  const code = `"use strict"; return (record, exact) => { let value; ${tests.join("\n")} return record; };`;
  return new Function("mend", "isObject", code)(mend, isObject);
}

/** Finds the key under which a record has a column whose own name it lacks. */
function spellings(names: string[]): (record: Row, at: number) => string | undefined {
  const folded = names.map(foldName);
  const known = new Map<string, string>();
  return (record, at) => {
    for (const key in record) {
      if (known.size > MOST_SPELLINGS) known.clear();
      if (!known.has(key)) known.set(key, foldName(key));
      if (known.get(key) === folded[at]) return matchNames(names, Object.keys(record))[at];
    }
    return undefined;
  };
}

/**
 * Code that tells whether `value` can be passed on as it is. The query checks it once more, so the test may pass a
 * misfit, unless it must be `sure`.
 */
function isPlain(logical: LogicalType, value: string, sure: boolean): string {
  const test = isPlainValue(logical, value, sure);
  return logical.nullable ? `(${value} === null || ${test})` : `(${test})`;
}

function isPlainValue(logical: LogicalType, value: string, sure: boolean): string {
  const { type, length = MAX_LENGTH, precision = 0, elementType, fields } = logical;
  const bits = INTEGER_BITS[type];
  if (bits) return `Number.isSafeInteger(${value}) && Math.abs(${value}) < ${2 ** (bits - 1)}`;
  if (elementType) return `Array.isArray(${value}) && ${value}.every((item) => ${isPlain(elementType, "item", sure)})`;
  if (fields) {
    const tests = fields.map(({ name, fieldType }) => isPlain(fieldType, `${value}[${JSON.stringify(name)}]`, sure));
    return `isObject(${value}) && ${tests.join(" && ")}`;
  }
  if (type === "BOOLEAN") return `typeof ${value} === "boolean"`;
  if (type === "DOUBLE") return `typeof ${value} === "number"`;
  if (type === "VARCHAR")
    return `typeof ${value} === "string" && ${value}.length <= ${length}${sure ? ` && ${value}.isWellFormed()` : ""}`;
  if (sure) return "false";
  if (type === "DECIMAL") {
    // A double may have lost the last of more than 15 digits.
    const { scale = 0 } = logical;
    const below = precision <= EXACT_DIGITS ? "Infinity" : scale < EXACT_DIGITS ? 10 ** (EXACT_DIGITS - scale) : 0;
    return `typeof ${value} === "number" && Math.abs(${value}) < ${below}`;
  }
  if (!/^(DATE|TIME)/.test(type) || type === TIME) return "false";
  const clock = `${value}.length >= 19 && ${value}[13] === ":" && ${value}[16] === ":" && ${value}.at(-1) !== "C"`;
  const rest = type === "DATE" ? `${value}.length === 10` : clock;
  return `typeof ${value} === "string" && ${value}[4] === "-" && ${value}[7] === "-" && ${rest}`;
}

/** For a format whose values have types of their own: gives the fields of nested rows their declared names. */
export function renamedValue({ elementType, valueType, fields }: LogicalType): ValueOf | undefined {
  const item = (elementType ?? valueType) && renamedValue((elementType ?? valueType) as LogicalType);
  if (item && elementType) return (value) => (Array.isArray(value) ? value.map(item) : value);
  if (item) {
    return (value) =>
      isObject(value) ? Object.fromEntries(Object.entries(value).map(([key, each]) => [key, item(each)])) : value;
  }
  if (!fields) return undefined;
  const names = fields.map(({ name }) => name);
  const inner = fields.map(({ fieldType }) => renamedValue(fieldType) ?? ((value: unknown): unknown => value));
  return (value) => {
    if (!isObject(value)) return value;
    const keys = names.every((name) => Object.hasOwn(value, name)) ? names : matchNames(names, Object.keys(value));
    return Object.fromEntries(keys.map((key, at) => [names[at], key === undefined ? null : inner[at](value[key])]));
  };
}
