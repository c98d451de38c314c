import { parseKeepingText } from "../../formats/json/parse.ts";
import type { TextRow } from "./database.ts";
import type { Column } from "./table.ts";

const ARRAY_TOKEN = /[{}]|"[^"\\]*(?:\\.[^"\\]*)*"|[^{},]+/gs;

// Times stay text, as a Date would drop the microseconds.
const DECODERS: Record<string, (text: string) => unknown> = {
  bool: (text) => text === "t",
  int2: Number,
  int4: Number,
  int8: BigInt,
  float4: Number,
  float8: Number,
  bytea: (text) => new Uint8Array(Buffer.from(text.slice(2), "hex")),
  json: parseExactJson,
  jsonb: parseExactJson,
  timestamp: (text) => text.replace(" ", "T"),
  timestamptz: (text) => text.replace(" ", "T").replace("+00", "Z"),
};

export function decodeRow(row: TextRow, columns: Column[]): Record<string, unknown> {
  return Object.fromEntries(columns.map((column, index) => [column.name, decode(row[index], column)]));
}

function decode(text: string | null, { kind, isArray }: Column): unknown {
  if (text === null) return null;
  const decoder = DECODERS[kind] ?? String;
  return isArray ? parseArray(text, decoder) : decoder(text);
}

export function parseArray(text: string, decoder: (text: string) => unknown): unknown {
  const open: unknown[][] = [[]];
  for (const [token] of text.slice(text.indexOf("{")).matchAll(ARRAY_TOKEN)) {
    const array = open[open.length - 1];
    if (token === "{") open.push([]);
    else if (token === "}") open[open.length - 2].push(open.pop());
    else if (token === "NULL") array.push(null);
    else array.push(decoder(token[0] === '"' ? token.slice(1, -1).replace(/\\(.)/gs, "$1") : token));
  }
  return open[0][0];
}

/** A number that would lose digits becomes text. */
function parseExactJson(text: string): unknown {
  return parseKeepingText(text, (number) => digitsOf(number) !== digitsOf(String(Number(number))));
}

function digitsOf(number: string): string {
  return /[1-9](?:\d*[1-9])?/.exec(number.replace(/[eE].*|\./g, ""))?.[0] ?? "";
}
