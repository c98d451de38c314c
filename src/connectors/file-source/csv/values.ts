export type Decimal = "." | ",";

export interface Column {
  name: string;
  /** Its index among a row's fields. */
  field: number;
  /** What all of its values are. */
  kind: "number" | "boolean" | "text" | "empty";
  decimal: Decimal;
  /** One of its values, with which to find out what a schema wants. */
  sample: string;
  hasEmpty: boolean;
  /** Values of another kind were appended to a watched file after the column had been typed. */
  mixed?: boolean;
}

const SHORT_INTEGER = /^(?:0|-?[1-9]\d{0,14})$/;
const NUMBER: Record<Decimal, RegExp> = {
  ".": /^[+\u2212-]?(?:(?:\d+|[1-9]\d{0,2}(?:[,\u00a0\u202f]\d{3})+)(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?$/i,
  ",": /^[+\u2212-]?(?:(?:\d+|[1-9]\d{0,2}(?:[.\u00a0\u202f]\d{3})+)(?:,\d+)?|,\d+)(?:e[+-]?\d+)?$/i,
};
const GROUP_MARKS: Record<Decimal, RegExp> = { ".": /[,\u00a0\u202f]/g, ",": /[.\u00a0\u202f]/g };
/** Programs print a double with up to this many digits. More are there because they matter. */
const DOUBLE_DIGITS = 17;

export function isShortInteger(text: string): boolean {
  return SHORT_INTEGER.test(text);
}

/** Undefined for text that is no number, or that has more digits than a number can hold. */
export function toNumber(text: string, decimal: Decimal): number | undefined {
  if (isShortInteger(text)) return Number(text);
  if (!NUMBER[decimal].test(text)) return undefined;
  const plain = text.replace(GROUP_MARKS[decimal], "").replace(",", ".").replace("\u2212", "-");
  const value = Number(plain);
  if (plain.length <= 15 && value !== 0) return Number.isFinite(value) ? value : undefined;
  if (/^[+-]?\d+(\.0+)?$/.test(plain)) return Number.isSafeInteger(value) ? value : undefined;
  const digits = plain.replace(/e.*|\D/gi, "").replace(/^0+/, "");
  if (value === 0) return digits === "" ? value : undefined;
  return Number.isFinite(value) && !/[1-9]/.test(digits.slice(DOUBLE_DIGITS)) ? value : undefined;
}

/** As `007` and `+4930123` do. They are numbers only if a schema says so. */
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
  if (kind === "number") return toNumber(text, decimal) ?? text;
  return kind === "boolean" ? (toBoolean(text) ?? text) : text;
}
