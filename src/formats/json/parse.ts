// Parses JSON without rounding a number.
import { NumberText } from "../../schema/convert.ts";
import { isExactNumber } from "../../schema/numbers.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
/** This pattern may also match inside a string, which costs only a closer look. */
const LONG_NUMBER = /(?<![\w."-])-?\d(?=[\d.]{15}|[\d.]*[eE][+-]?\d{3})[\d.]*(?:[eE][+-]?\d+)?/g;

/** As `JSON.parse`, but a number that it would round, such as a 19-digit id, is kept as text. */
export function parseJson<T = unknown>(text: string): T {
  const value: T = JSON.parse(text);
  return mayRound(text)
    ? (parseKeepingText(text, (number) => number.length > 4 && !isExactNumber(number)) as T)
    : value;
}

/** As `JSON.parse`, but the numbers that `keep` picks stay as they are written. `json` must be valid. */
export function parseKeepingText(json: string, keep: (number: string) => boolean): unknown {
  return JSON.parse(
    json.replace(STRING_OR_NUMBER, (token) => (token[0] !== '"' && keep(token) ? `"${token}"` : token)),
  );
}

/** Every number is a `NumberText`, which no string can be taken for. */
export function parseWithNumberTexts(text: string): unknown {
  JSON.parse(text);
  const numbers: NumberText[] = [];
  const numbered = text.replace(STRING_OR_NUMBER, (token) =>
    token[0] === '"' ? token : `${numbers.push(new NumberText(token)) - 1}`,
  );
  return JSON.parse(numbered, (_, value) => (typeof value === "number" ? numbers[value] : value));
}

function mayRound(text: string): boolean {
  for (const number of text.match(LONG_NUMBER) ?? []) if (/\..*\./.test(number) || !isExactNumber(number)) return true;
  return false;
}
