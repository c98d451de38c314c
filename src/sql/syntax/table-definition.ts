import { isEncoding } from "../../base/decode.ts";
import { MillraceError } from "../../base/errors.ts";
import { nearest } from "../../base/nearest.ts";
import type { TableDefinition } from "../../protocol/sql.ts";
import type { Column } from "../../schema/types.ts";
import type { Cursor } from "./cursor.ts";
import { parseType } from "./data-types.ts";
import { notSupported, streamingNotSupported } from "./not-supported.ts";

const FLAG: [RegExp, string] = [/^(true|false)$/i, "'true' or 'false'"];
const CHARACTER: [RegExp, string] = [/^([^\0\r\n]|\\t|\\u00[0-7][0-9a-f])$/i, "one character"];
const TEXT: [RegExp, string] = [/^[^\0]*$/, "text"];

/** Each option, with the values that it takes. */
const OPTIONS: Record<string, [Pick<RegExp, "test">, string]> = {
  connector: [/^filesystem$/, "'filesystem'"],
  path: [/^[^\0]+$/, "a path"],
  format: [/^(csv|json|parquet)$/, "'csv', 'json' or 'parquet'"],
  encoding: [{ test: isEncoding }, "the name of an encoding, such as 'windows-1252'"],
  "csv.decimal": [/^[.,]$/, "'.' or ','"],
  "csv.header-line": [/^[1-9]\d{0,8}$/, "a line number, counted from 1"],
  "csv.date-order": [/^(day|month)-first$/, "'day-first' or 'month-first'"],
  "csv.summary-rows": [/^(skip|keep)$/, "'skip' or 'keep'"],
  "csv.field-delimiter": CHARACTER,
  "csv.quote-character": CHARACTER,
  "csv.disable-quote-character": FLAG,
  "csv.escape-character": CHARACTER,
  "csv.allow-comments": [/^false$/i, "'false'"],
  "csv.null-literal": TEXT,
  "csv.ignore-parse-errors": FLAG,
  "csv.ignore-first-line": FLAG,
  "json.ignore-parse-errors": FLAG,
  "json.fail-on-missing-field": [/^false$/i, "'false'"],
  "json.timestamp-format.standard": [/^(SQL|ISO-8601)$/, "'SQL' or 'ISO-8601'"],
  "parquet.compression": [/^(snappy|gzip|zstd|uncompressed)$/i, "'snappy', 'gzip', 'zstd' or 'uncompressed'"],
};

/** Reads what follows the name in CREATE TABLE. */
export function parseTableDefinition(cursor: Cursor): TableDefinition {
  const unsupported = (): void => {
    if (cursor.sees("AS") || cursor.sees("LIKE"))
      throw notSupported("CREATE TABLE with AS or LIKE", "List the columns, and then INSERT INTO the table.");
    if (cursor.sees("PARTITIONED"))
      throw notSupported(
        "PARTITIONED BY",
        "Leave it out. A table reads the columns that it declares from folders such as city=Oslo.",
      );
  };
  unsupported();
  cursor.expect("(");
  const names = new Set<string>();
  const columns = cursor.list(() => parseColumn(cursor, names)).flat();
  if (columns.length === 0) throw cursor.error("A table needs a column.", -1);
  if (cursor.accept("COMMENT")) cursor.string("a comment");
  unsupported();
  cursor.expect("WITH (");
  const options = new Map<string, string>();
  cursor.list(() => {
    const key = cursor.string("an option");
    if (options.has(key)) throw cursor.error(`The option '${key}' is given twice.`, -1);
    cursor.expect("=");
    options.set(key, cursor.string("its value"));
  });
  unsupported();
  checkOptions(options, columns);
  return { kind: "table", columns, options: Object.fromEntries(options) };
}

/** None for a constraint, which Flink does not enforce either. */
function parseColumn(cursor: Cursor, names: Set<string>): Column[] {
  if (cursor.sees("WATERMARK FOR")) throw streamingNotSupported("WATERMARK");
  if (cursor.accept("CONSTRAINT")) cursor.name();
  if (cursor.accept("PRIMARY KEY (")) {
    cursor.list(() => cursor.name());
    cursor.expect("NOT ENFORCED");
    return [];
  }
  const name = cursor.name("a column's name");
  if (names.has(name.toLowerCase())) throw cursor.error(`The column ${name} is declared twice.`, -1);
  names.add(name.toLowerCase());
  if (cursor.sees("AS PROCTIME")) throw streamingNotSupported("PROCTIME");
  if (cursor.sees("AS")) throw notSupported("A computed column", "Compute it in a view.");
  const logicalType = parseType(cursor);
  if (cursor.sees("METADATA")) throw notSupported("A metadata column");
  cursor.accept("PRIMARY KEY NOT ENFORCED");
  return [{ name, logicalType, comment: cursor.accept("COMMENT") ? cursor.string("a comment") : null }];
}

function checkOptions(options: Map<string, string>, columns: Column[]): void {
  const bad = (message: string, fix: string): MillraceError => new MillraceError("SQL_BAD_TABLE", { message, fix });
  const connector = options.get("connector");
  if (connector !== undefined && connector !== "filesystem")
    throw notSupported(`The connector '${connector}'`, "Use 'filesystem'. Streaming SQL is not supported either.");
  if (options.has("source.monitor-interval")) throw streamingNotSupported("'source.monitor-interval'");
  for (const [key, value] of options) {
    if (!Object.hasOwn(OPTIONS, key))
      throw bad(`A table has no option '${key}'.`, `Did you mean '${nearest(key, Object.keys(OPTIONS))}'?`);
    if (!OPTIONS[key][0].test(value))
      throw bad(`The option '${key}' cannot be '${value}'.`, `Give ${OPTIONS[key][1]}.`);
  }
  const missing = ["connector", "path", "format"].find((key) => !options.has(key));
  if (missing)
    throw bad(
      `The table has no '${missing}'.`,
      "Write WITH ('connector' = 'filesystem', 'path' = '…', 'format' = 'csv').",
    );

  const format = options.get("format");
  const foreign = [...options.keys()].find((key) => key.includes(".") && !key.startsWith(`${format}.`));
  if (foreign) throw bad(`The option '${foreign}' does not belong to the format '${format}'.`, "Remove it.");
  if (/^(?!file:)[a-z][a-z\d+.-]+:\/\//i.test(options.get("path") ?? ""))
    throw notSupported("A table outside the file system", "Give a path, or file:///path.");
  const nested = columns.find(({ logicalType }) => /^(ARRAY|MAP|ROW)$/.test(logicalType.type));
  if (nested && format === "csv")
    throw notSupported(`The nested column ${nested.name} in a CSV table`, "Use 'json' or 'parquet'.");
}
