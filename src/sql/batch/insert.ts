import { randomUUID } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { type DuckDBType, SQLNULL } from "@duckdb/node-api";
import { makeFolder, syncFolder } from "../../base/durable.ts";
import { codeOf, MillraceError, messageOf } from "../../base/errors.ts";
import { isGlob } from "../../connectors/file-source/glob.ts";
import { s3Store } from "../../connectors/file-source/s3-store.ts";
import { withoutFileScheme } from "../../connectors/file-source/table.ts";
import { characterOf, csvDialectOf, hasHeader, isOn } from "../../connectors/kit/index.ts";
import type { Column, LogicalType } from "../../schema/types.ts";
import { isS3Location, parseS3Location } from "../../storage/s3-location.ts";
import { sameText } from "../catalog/catalog.ts";
import type { Edit } from "../syntax/edits.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";
import { isSymbol, isWord, tokenize } from "../syntax/tokens.ts";
import { exactCast } from "./exact-cast.ts";
import type { Surroundings } from "./files/file-tables.ts";
import type { Table } from "./files/reading.ts";
import { isPattern, type Sandbox } from "./sandbox.ts";
import { upload } from "./upload.ts";

export const INSERTED_ROW = "A row to insert";

const NEEDS_FOLDER = "A table that is written to needs a folder as its 'path'.";
const EXTENSIONS: Record<string, string> = { csv: "csv", json: "jsonl", parquet: "parquet" };
/** The options that say how to read files which INSERT does not write so. */
const UNWRITABLE: [key: string, value: RegExp][] = [
  ["json.timestamp-format.standard", /ISO/],
  ["encoding", /^(?!utf-?8$)./i],
  ["csv.decimal", /,/],
  ["csv.header-line", /^(?!1$)./],
];
/** A JSON string, which is kept, or a word that DuckDB writes for a number although JSON has no such word. */
const STRING_OR_NON_FINITE = String.raw`("(?:[^"\\]|\\.)*")|(-?Infinity|NaN)`;

export async function prepareFolder(table: Table, sandbox: Sandbox): Promise<string> {
  const folder = sandbox.check(withoutFileScheme(table.options.path));
  try {
    if (isPattern(table.options.path)) throw new Error("it is a pattern");
    if (!isS3Location(folder)) await makeFolder(folder);
    else if (isGlob(folder)) throw new Error("it is a pattern");
    return folder;
  } catch (error) {
    throw badInsert(`Cannot insert into ${folder}: ${messageOf(error)}.`, NEEDS_FOLDER);
  }
}

/** DuckDB gives a column of VALUES one type, which may not hold every value. As text, each keeps its digits. */
export function valuesAsText(query: string, table: Table, given?: readonly string[]): Edit[] {
  const columns = given?.map((name) => table.columns.find((column) => sameText(column.name, name))) ?? table.columns;
  const [first, ...tokens] = tokenize(query);
  if (!isWord(first, "VALUES")) return [];
  const edits: Edit[] = [];
  let [depth, at, start] = [0, 0, 0];
  for (const token of tokens) {
    const nesting =
      token.kind === "symbol" ? Number("([{".includes(token.value)) - Number(")]}".includes(token.value)) : 0;
    if (depth === 0 && !isSymbol(token, "(") && !isSymbol(token, ",")) return [];
    if (depth === 1 && (nesting < 0 || isSymbol(token, ","))) {
      if (/INT|DECIMAL|FLOAT|DOUBLE|VARCHAR/.test(columns[at++]?.logicalType.type ?? ""))
        edits.push(
          { start, end: start, text: "CAST((" },
          { start: token.start, end: token.start, text: ") AS VARCHAR)" },
        );
      start = token.end;
    } else if (depth === 0) [at, start] = [0, token.end];
    depth += nesting;
  }
  return edits;
}

/** The query's columns under the table's names and types. `query` has been parsed by itself, so it cannot break out. */
export function shapedForTable(query: string, types: DuckDBType[], table: Table, given?: readonly string[]): string {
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
  if (types.length !== names.length)
    throw badInsert(
      `The query has ${types.length} columns, but ${names.length} are to be inserted.`,
      `Give these: ${names.join(", ")}.`,
    );

  const unwritable = UNWRITABLE.find(([key, value]) => value.test(table.options[key] ?? ""));
  if (unwritable)
    throw badInsert(
      `${table.name} has '${unwritable[0]}' = '${table.options[unwritable[0]]}', which can be read but not written.`,
      "Insert into a table without that option.",
    );

  const expression = (column: Column): string => {
    const { name, logicalType: type } = column;
    const index = names.findIndex((other) => sameText(other, name));
    const fix = "Correct the value. To have it rounded or cut short, CAST it in the query.";
    const target = { name, type, holder: quoteText(INSERTED_ROW), fix, picksFields: false };
    const checked = exactCast(index < 0 ? "NULL" : `c${index}`, types[index] ?? SQLNULL, target);
    const written =
      table.options.format === "parquet" ? checked : withNonFiniteAsText(withBytesAsText(checked, type), column, table);
    return `${isOn(table, "csv.disable-quote-character") ? unquotable(written, column, table) : written} AS ${quoteName(name)}`;
  };
  return `SELECT ${table.columns.map(expression)} FROM (${query}\n) source(${names.map((_, index) => `c${index}`)})`;
}

/** A value with its bytes as base64, at any depth. */
function withBytesAsText(value: string, type: LogicalType, depth = 0): string {
  if (!JSON.stringify(type).includes('"type":"VARBINARY"')) return value;
  const { elementType, keyType, valueType, fields } = type;
  const item = `part${depth}`;
  const inner = (part: string, partType: LogicalType): string => withBytesAsText(part, partType, depth + 1);
  if (elementType) return `list_transform(${value}, lambda ${item}: ${inner(item, elementType)})`;
  if (keyType && valueType)
    return `map_from_entries(list_transform(map_entries(${value}), lambda ${item}: (${inner(`${item}.key`, keyType)}, ${inner(`${item}.value`, valueType)})))`;
  if (!fields) return `to_base64(${value})`;
  const packed = fields.map(
    ({ name, fieldType }) => `${quoteName(name)} := ${inner(`${item}.${quoteName(name)}`, fieldType)}`,
  );
  return `list_transform([${value}], lambda ${item}: CASE WHEN ${item} IS NOT NULL THEN struct_pack(${packed}) END)[1]`;
}

function csvOptions(table: Table): string {
  const { delimiter, nullLiteral, ...marks } = csvDialectOf(table);
  const texts = { delim: delimiter, ...marks, nullstr: nullLiteral };
  return [
    `header ${hasHeader(table)}`,
    ...Object.entries(texts).map(([name, text]) => `${name} ${quoteText(text)}`),
  ].join(", ");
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
  const breaks = [characterOf(table, "csv.field-delimiter") ?? ",", "\n", "\r"].map(
    (character) => `contains(CAST(${value} AS VARCHAR), ${quoteText(character)})`,
  );
  const cause = `A value of ${column.name} holds the delimiter or a line break, and the table's quotes are disabled.`;
  return `CASE WHEN ${breaks.join(" OR ")} THEN error(${quoteText(cause)}) ELSE ${value} END`;
}

/**
 * Writes one hidden file, and shows it by a rename or an upload once it is whole and durable, unless `beforeCommit` rejects.
 * Resolves to the number of rows.
 */
export async function insert(
  table: Table,
  folder: string,
  query: string,
  run: (sql: string) => Promise<bigint>,
  beforeCommit: () => Promise<void>,
  around: Surroundings,
): Promise<bigint> {
  const { format, "parquet.compression": compression = "snappy" } = table.options;
  const name = `part-${randomUUID()}.${EXTENSIONS[format]}`;
  const remote = isS3Location(folder);
  if (remote) await assertNoObject(folder, around);
  const pending = remote ? around.scratch.newPath() : join(folder, `.${name}.pending`);
  const options = { csv: `, ${csvOptions(table)}`, parquet: `, compression ${quoteText(compression)}` }[format] ?? "";
  try {
    const rows = await run(`COPY (${query}) TO ${quoteText(pending)} (format ${format}, use_tmp_file false${options})`);
    if (rows === 0n) return rows;
    if (remote) {
      await upload(pending, `${folder}/${name}`, around, beforeCommit);
      return rows;
    }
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

/** An object of the folder's own name would hide from the table whatever is inserted below it. */
async function assertNoObject(folder: string, { settings, signal }: Surroundings): Promise<void> {
  if (parseS3Location(folder).key === "") return;
  const store = s3Store({ options: settings, signal });
  const found = await store.look({ path: folder, name: folder, size: 0, version: "" }).catch((error: unknown) => {
    // S3 denies a look at a missing key to those who may not list it.
    if (codeOf(error) !== "STORAGE_DENIED") throw error;
  });
  if (found) throw badInsert(`Cannot insert into ${folder}: it is an object.`, NEEDS_FOLDER);
}

function badInsert(message: string, fix: string): MillraceError {
  return new MillraceError("SQL_BAD_INSERT", { message, fix });
}
