// Prints a query's result in the chosen format.
import { csvField, spreadsheetText } from "../base/csv-field.ts";
import { printable } from "../base/show.ts";
import type { SqlPage } from "../client/sql-session.ts";
import { type Column, type LogicalType, STRING_TYPE } from "../schema/types.ts";
import { toText } from "../sql/results/values.ts";

export const SQL_FORMATS = ["table", "json", "csv"] as const;
export type SqlFormat = (typeof SQL_FORMATS)[number];

const NUMBER = /^(TINYINT|SMALLINT|INTEGER|BIGINT|FLOAT|DOUBLE|DECIMAL)$/;

/** Turns one result's pages into text, as they arrive. With `bareText`, a result that is one text gets no table. */
export function resultPrinter(format: SqlFormat, bareText = true): (page: SqlPage) => string {
  if (format === "json") return jsonLines;
  const print = format === "table" ? tablePrinter(bareText) : csvPrinter();
  return (page) => print(page.flow ? withKinds(page) : page);
}

/** A first column tells a continuous query's inserts from its deletes. */
function withKinds({ columns, rows, ...page }: SqlPage): SqlPage {
  return {
    ...page,
    columns: [{ name: "change", logicalType: STRING_TYPE, comment: null }, ...columns],
    rows: rows.map(({ kind, fields }) => ({ kind, fields: [kind.toLowerCase(), ...fields] })),
  };
}

function csvPrinter(): (page: SqlPage) => string {
  let first = true;
  return ({ columns, rows }) => {
    const header = first ? [columns.map(({ name }) => csvField(spreadsheetText(name)))] : [];
    first = false;
    const cells = rows.map(({ fields }) => fields.map((field, at) => csvCell(field, columns[at].logicalType)));
    return [...header, ...cells].map((row) => `${row.join()}\n`).join("");
  };
}

function jsonLines({ columns, rows, flow }: SqlPage): string {
  const names = columns.map(({ name }) => JSON.stringify(name));
  return rows
    .map(({ kind, fields }) => {
      const row = `{${fields.map((field, at) => `${names[at]}:${exactJson(field, columns[at].logicalType)}`)}}`;
      return flow ? `{"kind":"${kind.toLowerCase()}","row":${row}}\n` : `${row}\n`;
    })
    .join("");
}

/** A BIGINT or DECIMAL that came as text, to keep its digits, is a number again. */
function exactJson(field: unknown, { type, elementType, valueType, fields }: LogicalType): string {
  if (field === null) return "null";
  if (elementType) return `[${(field as unknown[]).map((item) => exactJson(item, elementType))}]`;
  if (!valueType && !fields) return type === "BIGINT" || type === "DECIMAL" ? String(field) : JSON.stringify(field);
  const typeOf = (key: string): LogicalType =>
    valueType ?? (fields?.find(({ name }) => name === key)?.fieldType as LogicalType);
  return `{${Object.entries(field as object).map(([key, item]) => `${JSON.stringify(key)}:${exactJson(item, typeOf(key))}`)}}`;
}

function csvCell(field: unknown, type: LogicalType): string {
  if (field === null) return "";
  const nested = typeof field === "object";
  const text = nested ? exactJson(field, type) : toText(field, type);
  return csvField(NUMBER.test(type.type) ? text : spreadsheetText(text));
}

/** Columns are as wide as the first page needs, and widen for later ones. Nothing is cut off. */
function tablePrinter(bareText: boolean): (page: SqlPage) => string {
  let widths: number[] | undefined;
  return ({ columns, rows }) => {
    // One text, such as a query plan or a table's DDL, is printed as it is.
    if (bareText && !widths && isOneText(columns, rows)) return `${printable(rows[0].fields[0] as string)}\n`;
    const names = columns.map(({ name }) => oneLine(name));
    const cells = rows.map(({ fields }) => fields.map((field, at) => oneLine(toText(field, columns[at].logicalType))));
    const first = !widths;
    const current = (widths ?? names.map(widthOf)).map((width, at) =>
      cells.reduce((widest, row) => Math.max(widest, widthOf(row[at])), width),
    );
    widths = current;
    const line = (row: string[]): string => {
      const padded = row.map((cell, at) => {
        const padding = " ".repeat(current[at] - widthOf(cell));
        return NUMBER.test(columns[at].logicalType.type) ? padding + cell : cell + padding;
      });
      return `${padded.join("  ").trimEnd()}\n`;
    };
    return [...(first ? [names, current.map((width) => "-".repeat(width))] : []), ...cells].map(line).join("");
  };
}

function isOneText(columns: Column[], rows: SqlPage["rows"]): boolean {
  return (
    columns.length === 1 && columns[0].name === "result" && rows.length === 1 && typeof rows[0].fields[0] === "string"
  );
}

function oneLine(text: string): string {
  return printable(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

/** The width of a text, in a terminal's cells. */
function widthOf(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [
    ...text
      .replace(/\p{M}/gu, "")
      .replace(/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}]/gu, ".."),
  ].length;
}
