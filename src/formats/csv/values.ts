// The values of a CSV file, as a job gets them.
import { NOT_FINITE } from "../../schema/evidence.ts";
import { isExactNumber } from "../../schema/numbers.ts";

export type Decimal = "." | ",";

export interface Column {
  name: string;
  /** The column's index among a row's fields. */
  field: number;
  /** What all of its values are. */
  kind: "number" | "boolean" | "text" | "empty";
  decimal: Decimal;
  /** One of the column's values, with which to find out what a schema wants. */
  sample: string;
  hasEmpty: boolean;
  /** Values of another kind were appended to a watched file after the column had been typed. */
  mixed?: boolean;
}

const SHORT_INTEGER = /^(?:0|-?[1-9]\d{0,14})$/;
const SHORT_DECIMAL: Record<Decimal, RegExp> = {
  ".": /^(?=.{1,15}$)-?\d+(?:\.\d+)?$/,
  ",": /^(?=.{1,15}$)-?\d+(?:,\d+)?$/,
};
const NUMBER: Record<Decimal, RegExp> = {
  ".": /^[+\u2212-]?(?:(?:\d+|[1-9]\d{0,2}(?:[,\u00a0\u202f]\d{3})+)(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?$/i,
  ",": /^[+\u2212-]?(?:(?:\d+|[1-9]\d{0,2}(?:[.\u00a0\u202f]\d{3})+)(?:,\d+)?|,\d+)(?:e[+-]?\d+)?$/i,
};
const GROUP_MARKS: Record<Decimal, RegExp> = { ".": /[,\u00a0\u202f]/g, ",": /[.\u00a0\u202f]/g };

/** As JSON would write it, apart from zeros ahead of it. Undefined for text that is no number. */
export function plainNumber(text: string, decimal: Decimal): string | undefined {
  if (SHORT_INTEGER.test(text)) return text;
  if (!NUMBER[decimal].test(text)) return undefined;
  return text.replace(GROUP_MARKS[decimal], "").replace(",", ".").replace("\u2212", "-").replace(/^\+/, "");
}

/** Undefined for text that is no number, or that has more digits than a number can hold. */
export function toNumber(text: string, decimal: Decimal): number | undefined {
  if (SHORT_DECIMAL[decimal].test(text)) return Number(decimal === "." ? text : text.replace(",", "."));
  const plain = plainNumber(text, decimal);
  return plain !== undefined && isExactNumber(plain) ? Number(plain) : undefined;
}

/** Whether text looks like a code, as `007` and `+4930123` do. Those are numbers only if a schema says so. */
export function looksLikeCode(text: string): boolean {
  return /^[+\u2212-]?0\d|^\+\d+$/.test(text);
}

export function toBoolean(text: string): boolean | undefined {
  if (text.length > 5) return undefined;
  const word = text.toLowerCase();
  return word === "true" ? true : word === "false" ? false : undefined;
}

/** The value of a field without a schema. */
export function guess(text: string, { kind, decimal, mixed }: Column): unknown {
  if (text === "") return null;
  if (mixed && looksLikeCode(text)) return text;
  if (kind === "number") return toNumber(text, decimal) ?? (NOT_FINITE.test(text) ? Number(text) : text);
  return kind === "boolean" ? (toBoolean(text) ?? text) : text;
}
