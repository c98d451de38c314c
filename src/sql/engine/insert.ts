import { randomUUID } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { makeFolder, syncFolder } from "../../base/durable.ts";
import { MillraceError, messageOf } from "../../base/errors.ts";
import type { Column } from "../../protocol/sql.ts";
import { sameText } from "../catalog.ts";
import { duckTypeText } from "../syntax/data-types.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";
import { characterOf, csvDialect, isBase64, isOn, pathOf, type Table } from "./file-tables.ts";
import { isPattern, type Sandbox } from "./sandbox.ts";

const EXTENSIONS: Record<string, string> = { csv: "csv", json: "jsonl", parquet: "parquet" };
/** A JSON string, which is kept, or a word that DuckDB writes for a number although JSON has no such word. */
const STRING_OR_NON_FINITE = String.raw`("(?:[^"\\]|\\.)*")|(-?Infinity|NaN)`;

export async function prepareFolder(table: Table, sandbox: Sandbox): Promise<string> {
  const folder = sandbox.check(pathOf(table));
  try {
    if (isPattern(pathOf(table))) throw new Error("it is a pattern");
    await makeFolder(folder);
    return folder;
  } catch (error) {
    throw badInsert(
      `Cannot insert into ${folder}: ${messageOf(error)}.`,
      "A table that is written to needs a folder as its 'path'.",
    );
  }
}

/** The query's columns under the table's names and types. `query` has been parsed by itself, so it cannot break out. */
export function shapedForTable(query: string, width: number, table: Table, given?: readonly string[]): string {
  const names = given ?? table.columns.map(({ name }) => name);
  const stray = names.find(
    (name, index) =>
      !table.columns.some((column) => sameText(column.name, name)) ||
      names.findIndex((other) => sameText(other, name)) < index,
  );
  if (stray !== undefined)
    throw badInsert(
      `The column ${stray} is not in ${table.name}, or is listed twice.`,
      `DESCRIBE ${table.name} lists its columns.`,
    );
  if (width !== names.length)
    throw badInsert(
      `The query has ${width} columns, but ${names.length} are to be inserted.`,
      `Give these: ${names.join(", ")}.`,
    );

  if (table.options["json.timestamp-format.standard"] === "ISO-8601")
    throw badInsert(
      `${table.name} has 'json.timestamp-format.standard' = 'ISO-8601', which can be read but not written.`,
      "Leave that option out. Timestamps are then written as SQL has them, and both forms are still read.",
    );

  const expression = (column: Column): string => {
    const index = names.findIndex((name) => sameText(name, column.name));
    const value = `CAST(${index < 0 ? "NULL" : `c${index}`} AS ${duckTypeText(column.logicalType)})`;
    const checked = column.logicalType.nullable
      ? value
      : `coalesce(${value}, error(${quoteText(`The column ${column.name} is NOT NULL, but was given a NULL.`)}))`;
    const written = isBase64(column, table) ? `to_base64(${checked})` : withNonFiniteAsText(checked, column, table);
    return `${isOn(table, "csv.disable-quote-character") ? unquotable(written, column, table) : written} AS ${quoteName(column.name)}`;
  };
  return `SELECT ${table.columns.map(expression)} FROM (${query}\n) source(${names.map((_, index) => `c${index}`)})`;
}

/** In a JSON table, puts NaN and the infinities in quotes, at any depth. The table reads them back as numbers. */
function withNonFiniteAsText(value: string, { logicalType }: Column, { options }: Table): string {
  if (options.format !== "json" || !/"type":"(FLOAT|DOUBLE)"/.test(JSON.stringify(logicalType))) return value;
  const json = `to_json(${value})::VARCHAR`;
  // A replacement has no condition, so both kinds of match get marks, and the empty pairs go. JSON escapes these two.
  const marked = String.raw`regexp_replace(json, '${STRING_OR_NON_FINITE}', '\1' || chr(1) || '\2' || chr(2), 'g')`;
  const quoted = `translate(replace(${marked}, chr(1) || chr(2), ''), chr(1) || chr(2), '""')`;
  // A lambda, so that the value is worked out once.
  return `list_transform([${json}], lambda json: CASE WHEN contains(json, 'NaN') OR contains(json, 'Infinity') THEN ${quoted} ELSE json END)[1]::JSON`;
}

/** Without quotes, a delimiter or a line break in a value would be read back as another field or row. */
function unquotable(value: string, column: Column, table: Table): string {
  const breaks = [characterOf(table, "csv.field-delimiter", ","), "\n", "\r"].map(
    (character) => `contains(CAST(${value} AS VARCHAR), ${quoteText(character)})`,
  );
  const cause = `A value of ${column.name} holds the delimiter or a line break, and the table's quotes are disabled.`;
  return `CASE WHEN ${breaks.join(" OR ")} THEN error(${quoteText(cause)}) ELSE ${value} END`;
}

/**
 * Writes one hidden file, and shows it by a rename once it is whole and durable, unless `beforeCommit` rejects.
 * Resolves to the number of rows.
 */
export async function insert(
  table: Table,
  folder: string,
  query: string,
  run: (sql: string) => Promise<bigint>,
  beforeCommit: () => Promise<void>,
): Promise<bigint> {
  const { format, "parquet.compression": compression = "snappy" } = table.options;
  const name = `part-${randomUUID()}.${EXTENSIONS[format]}`;
  const pending = join(folder, `.${name}.pending`);
  const options =
    { csv: `, ${csvDialect(table, " ")}`, parquet: `, compression ${quoteText(compression)}` }[format] ?? "";
  try {
    const rows = await run(`COPY (${query}) TO ${quoteText(pending)} (format ${format}, use_tmp_file false${options})`);
    if (rows === 0n) return rows;
    const file = await open(pending, "r+");
    await file.datasync().finally(() => file.close());
    await beforeCommit();
    await rename(pending, join(folder, name));
    await syncFolder(folder);
    return rows;
  } finally {
    await rm(pending, { force: true });
  }
}

function badInsert(message: string, fix: string): MillraceError {
  return new MillraceError("SQL_BAD_INSERT", { message, fix });
}
