// Reads a table's rows from the text of one message.
import { isObject } from "../schema/convert.ts";
import type { Change, Column, Row } from "../schema/types.ts";
import { debeziumChanges } from "./debezium.ts";
import { csvValue, jsonRows, problemOfMisfit } from "./declared-rows.ts";
import { notJson, type Problem } from "./errors.ts";
import { parseJson, parseWithNumberTexts } from "./json/parse.ts";
import type { CsvDialect } from "./table-text.ts";

/** `isLoss` marks a problem that must not be skipped. */
export type MessageReader = (text: string) => Row[] | Change[] | (Problem & { isLoss?: boolean });

/** A message holds one object, or an array of them. */
export function jsonMessages(columns: readonly Column[], nullsMisfits: boolean): MessageReader {
  const rowOf = jsonRows(columns, nullsMisfits);
  return parsing((message, exact) => {
    const records = Array.isArray(message) ? message : message === null ? [] : [message];
    if (!records.every(isObject)) return { cause: "is not an object", excerpt: "" };
    return records.map((record, at) => rowOf(record, record === message ? exact : () => (exact() as unknown[])[at]));
  });
}

export function debeziumMessages(columns: readonly Column[]): MessageReader {
  return parsing(debeziumChanges(columns, false));
}

function parsing(read: (message: unknown, exact: () => unknown) => ReturnType<MessageReader>): MessageReader {
  return (text) => {
    let exact: unknown;
    try {
      return read(parseJson(text), () => {
        exact ??= parseWithNumberTexts(text);
        return exact;
      });
    } catch (error) {
      return error instanceof SyntaxError ? notJson(text, error) : problemOfMisfit(error);
    }
  };
}

export async function csvMessages(columns: readonly Column[], dialect: CsvDialect): Promise<MessageReader> {
  const { parse } = await import("csv-parse/sync");
  const { delimiter, quote, escape: mark, nullLiteral } = dialect;
  const values = columns.map((column) => csvValue(column, ".", undefined));
  const cast = (text: string, { quoting }: { quoting: boolean }): string | null =>
    text === nullLiteral && !quoting ? null : text;
  const linesOf = (text: string): unknown[][] =>
    (quote && text.includes(quote)) || /[\r\n]/.test(text)
      ? parse(text, { delimiter, quote, escape: mark, cast, relax_quotes: true, relax_column_count: true })
      : [text.split(delimiter).map((cell) => cast(cell, { quoting: false }))];
  return (text) => {
    try {
      const lines = linesOf(text);
      const odd = lines.find(({ length }) => length !== columns.length);
      if (odd) return { cause: `has ${odd.length} fields, but the table has ${columns.length}`, excerpt: text };
      return lines.map((cells) => Object.fromEntries(columns.map(({ name }, at) => [name, values[at](cells[at])])));
    } catch (error) {
      return error instanceof Error ? { cause: "is not valid CSV", excerpt: text } : problemOfMisfit(error);
    }
  };
}
