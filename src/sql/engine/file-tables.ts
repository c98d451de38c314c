import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { DuckDBConnection } from "@duckdb/node-api";
import { MillraceError } from "../../base/errors.ts";
import type { Column, Relation, TableDefinition } from "../../protocol/sql.ts";
import { duckTypeText, flinkTypeText } from "../syntax/data-types.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";
import { BAD_VALUE } from "./errors.ts";
import { assertWhole, hasPackedName } from "./packed-files.ts";
import { isPattern, type Sandbox } from "./sandbox.ts";

/** DuckDB reads a JSON fraction as a double, which damages a DECIMAL. So each is put in quotes first. */
const EXACT_JSON = String.raw`translate(replace(regexp_replace(json::VARCHAR, '("(?:[^"\\]|\\.)*")|(-?\d+\.\d+(?:[eE][+-]?\d+)?)', '\1' || chr(1) || '\2' || chr(2), 'g'), chr(1) || chr(2), ''), chr(1) || chr(2), '""')`;

export type Table = Relation & TableDefinition;

export function pathOf({ options: { path } }: TableDefinition): string {
  return /^file:/i.test(path) ? fileURLToPath(path) : path;
}

/** A query over the table's files as they are now. Names that start with a dot or an underscore are not committed. */
export async function scanOf(table: Table, sandbox: Sandbox, connection: DuckDBConnection): Promise<string> {
  const { columns, options } = table;
  const files = await filesOf(table, sandbox, connection);
  const select = (expression: (column: Column) => string): string =>
    `SELECT ${columns.map((column) => `CAST(${expression(column)} AS ${duckTypeText(column.logicalType)}) AS ${quoteName(column.name)}`)}`;
  if (files.length === 0) return `${select(() => "NULL")} WHERE false`;
  await assertWhole(
    files.filter((file) => (options.format === "parquet" || hasPackedName(file)) && sandbox.allows(file)),
  );

  // DuckDB takes every name for a pattern.
  const list = `[${files.map((file) => quoteText(file.replace(/[*?[]/g, "[$&]")))}], hive_partitioning = false`;
  if (options.format === "parquet")
    return `${select(({ name }) => `file.${quoteName(name)}`)} FROM read_parquet(${list}, union_by_name = true) file`;
  if (
    options.format === "json" &&
    columns.some(({ logicalType }) => /"type":"DECIMAL"/.test(JSON.stringify(logicalType)))
  ) {
    return `${select((column) => jsonField(column, table))} FROM (SELECT ${EXACT_JSON} AS json FROM read_json_objects(${list}, ${jsonDialect(table)})) WHERE json IS NOT NULL`;
  }
  const types = columns.map(
    (column) =>
      `${quoteText(column.name)}: ${quoteText(isBase64(column, table) || isStrictInteger(column, table) ? "VARCHAR" : duckTypeText(column.logicalType))}`,
  );
  const lenient = `ignore_errors = ${isOn(table, "csv.ignore-parse-errors")}`;
  const reader =
    options.format === "json"
      ? `read_json(${list}, columns = {${types}}, ${jsonDialect(table)})`
      : `read_csv(${list}, columns = {${types}}, ${lenient}, auto_detect = false, allow_quoted_nulls = false, ${csvDialect(table)})`;
  const field = (column: Column): string => {
    const value = `file.${quoteName(column.name)}`;
    if (isBase64(column, table)) return `from_base64(${value})`;
    return isStrictInteger(column, table) ? converted(value, column, table) : value;
  };
  return `${select(field)} FROM ${reader} file`;
}

/** DuckDB's readers round a fraction that they find in an integer column, so such a column is read as text. */
function isStrictInteger({ logicalType }: Column, table: Table): boolean {
  return /INT/.test(logicalType.type) && !isOn(table, `${table.options.format}.ignore-parse-errors`);
}

/** `text` as the column's type, or an error that says where it stands. */
function converted(text: string, column: Column, table: Table): string {
  const value = `TRY_CAST(${text} AS ${duckTypeText(column.logicalType)})`;
  const fits = isStrictInteger(column, table) ? `${value} = TRY_CAST(${text} AS DOUBLE)` : `${value} IS NOT NULL`;
  const cause = `${BAD_VALUE} ${table.name}, at ${pathOf(table)}. Its column ${column.name} is ${flinkTypeText(column.logicalType)}, but holds "`;
  return `CASE WHEN ${fits} THEN ${value} WHEN ${text} IS NOT NULL THEN error(${quoteText(cause)} || left(${text}, 100) || '".') END`;
}

function jsonDialect(table: Table): string {
  return isOn(table, "json.ignore-parse-errors")
    ? "ignore_errors = true, format = 'newline_delimited'"
    : "format = 'auto'";
}

function jsonField(column: Column, table: Table): string {
  const pointer = quoteText(`/${column.name.replaceAll("~", "~0").replaceAll("/", "~1")}`);
  const nested = /^(ARRAY|MAP|ROW)$/.test(column.logicalType.type);
  const value = `${nested ? "json_extract" : "json_extract_string"}(json, ${pointer})`;
  if (isBase64(column, table)) return `from_base64(${value})`;
  if (isOn(table, "json.ignore-parse-errors")) return `TRY_CAST(${value} AS ${duckTypeText(column.logicalType)})`;
  return nested ? value : converted(value, column, table);
}

/** The options that reading and writing share. Flink's CSV has no header. */
export function csvDialect(table: TableDefinition, assign = " = "): string {
  const quote = isOn(table, "csv.disable-quote-character") ? "" : characterOf(table, "csv.quote-character", '"');
  const texts = {
    delim: characterOf(table, "csv.field-delimiter", ","),
    quote,
    escape: characterOf(table, "csv.escape-character", quote),
    nullstr: table.options["csv.null-literal"] ?? "",
  };
  return [
    `header${assign}${isOn(table, "csv.ignore-first-line")}`,
    ...Object.entries(texts).map(([name, text]) => name + assign + quoteText(text)),
  ].join(", ");
}

export function characterOf({ options }: TableDefinition, key: string, otherwise: string): string {
  return (options[key] ?? otherwise)
    .replace(/^\\t$/, "\t")
    .replace(/^\\u(\w{4})$/i, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

export function isBase64({ logicalType }: Column, { options }: TableDefinition): boolean {
  return logicalType.type === "VARBINARY" && options.format !== "parquet";
}

export function isOn({ options }: TableDefinition, key: string): boolean {
  return options[key]?.toLowerCase() === "true";
}

async function filesOf(table: Table, sandbox: Sandbox, connection: DuckDBConnection): Promise<string[]> {
  const path = sandbox.check(pathOf(table));
  const found = await stat(path).catch(() => undefined);
  if (found) return found.isDirectory() ? filesBelow(path, sandbox) : [path];
  if (isPattern(path)) {
    const fixed = path.lastIndexOf("/", path.search(/[*?[]/));
    const matches = (await connection.runAndReadAll("FROM glob($1)", [path])).getRows().map(([file]) => file as string);
    if (matches.length > 0) return matches.filter((file) => !/\/[._]/.test(file.slice(fixed)));
  }
  throw new MillraceError("SQL_BAD_TABLE", {
    message: `The table ${table.name} has the path ${path}, where there is nothing.`,
    fix: "Insert into it first, or correct its 'path'. A relative one starts where the supervisor was started.",
  });
}

async function filesBelow(folder: string, sandbox: Sandbox): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (/^[._]/.test(entry.name)) continue;
    if (!entry.isDirectory()) files.push(path);
    else if (sandbox.allows(path)) files.push(...(await filesBelow(path, sandbox)));
  }
  return files.sort();
}
