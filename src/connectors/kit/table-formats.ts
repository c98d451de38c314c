// The options of a table's format, which files and messages share.
import type { CsvDialect } from "../../formats/table-text.ts";
import { type Column, isNested, typeText } from "../../schema/types.ts";
import {
  badTable,
  type DeclaredTable,
  FLAG,
  isOn,
  matching,
  type TableConnector,
  tableNotSupported,
} from "./table-connector.ts";

const CHARACTER = matching(/^([^\0\r\n]|\\t|\\u00[0-7][0-9a-f])$/i, "one character");
const STANDARD = matching(/^(SQL|ISO-8601)$/, "'SQL' or 'ISO-8601'");
const OF_A_FORMAT = /^(csv|json|parquet|raw|debezium-json)\./;

export const FORMAT_OPTIONS: TableConnector["options"] = {
  "csv.field-delimiter": CHARACTER,
  "csv.quote-character": CHARACTER,
  "csv.disable-quote-character": FLAG,
  "csv.escape-character": CHARACTER,
  "csv.allow-comments": matching(/^false$/i, "'false'"),
  "csv.null-literal": matching(/^[^\0]*$/, "text"),
  "csv.ignore-parse-errors": FLAG,
  "json.ignore-parse-errors": FLAG,
  "json.fail-on-missing-field": matching(/^false$/i, "'false'"),
  "json.timestamp-format.standard": STANDARD,
  "debezium-json.ignore-parse-errors": FLAG,
  "debezium-json.schema-include": FLAG,
  "debezium-json.timestamp-format.standard": STANDARD,
  "raw.charset": matching(/^utf-?8$/i, "'UTF-8'"),
};

/** The options that say how to read files which no sink writes so. */
const UNWRITABLE: [key: string, value: RegExp][] = [
  ["encoding", /^(?!utf-?8$)./i],
  ["csv.decimal", /,/],
  ["csv.header-line", /^(?!1$)./],
  ["debezium-json.schema-include", /true/i],
];

/** `columns` are those that the format itself holds. */
export function checkFormat({ options }: DeclaredTable, columns: Column[]): void {
  const { format } = options;
  const foreign = Object.keys(options).find((key) => OF_A_FORMAT.test(key) && !key.startsWith(`${format}.`));
  if (foreign) throw badTable(`The option '${foreign}' does not belong to the format '${format}'.`, "Remove it.");
  const nested = columns.find(({ logicalType }) => isNested(logicalType));
  if (nested && format === "csv")
    throw tableNotSupported(`The nested column ${nested.name} in a CSV table`, "Use 'json' or 'parquet'.");
  if (format !== "raw" || (columns.length === 1 && columns[0].logicalType.type.startsWith("VAR"))) return;
  const found = columns.map(({ name, logicalType }) => `${name} ${typeText(logicalType)}`).join(", ");
  throw badTable(
    `The format 'raw' fills one column of STRING or BYTES, but the table has ${found}.`,
    "Declare one, and compute the others from it.",
  );
}

/** A delete comes in another message than its insert, so with metadata it would name a row that never was. */
export function checkReadable({ options, metadata = [], key: primary }: DeclaredTable): void {
  const odd = options.format === "debezium-json" && !primary && metadata.find(({ key }) => key !== "topic");
  if (!odd) return;
  throw badTable(
    `The metadata column ${odd.column} cannot be read with 'debezium-json': a row's delete would differ from its insert.`,
    "Remove it, or declare the table's PRIMARY KEY. To see each message as a row, declare a table with the format 'json'.",
  );
}

/** `writable` lists the keys of metadata that the sink writes. */
export function checkWritable({ options, metadata = [] }: DeclaredTable, writable: string[]): void {
  const [key] = UNWRITABLE.find(([name, value]) => value.test(options[name] ?? "")) ?? [];
  if (key) {
    const message = `The table has '${key}' = '${options[key]}', which can be read but not written.`;
    throw badTable(message, "Insert into a table without that option.");
  }
  const odd = metadata.find((entry) => !entry.virtual && !writable.includes(entry.key));
  if (odd) throw badTable(`The metadata '${odd.key}' cannot be written.`, `Declare ${odd.column} VIRTUAL.`);
}

export function hasHeader(table: DeclaredTable): boolean {
  return isOn(table, "csv.ignore-first-line") || "csv.header-line" in table.options;
}

export function isIso({ options }: DeclaredTable, format: string): boolean {
  return options[`${format}.timestamp-format.standard`] === "ISO-8601";
}

export function characterOf({ options }: DeclaredTable, key: string): string | undefined {
  return options[key]
    ?.replace(/^\\t$/, "\t")
    .replace(/^\\u(\w{4})$/i, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
}

/** For writing, and for messages, where nothing is detected. */
export function csvDialectOf(table: DeclaredTable): CsvDialect {
  const quote = isOn(table, "csv.disable-quote-character") ? "" : (characterOf(table, "csv.quote-character") ?? '"');
  return {
    delimiter: characterOf(table, "csv.field-delimiter") ?? ",",
    quote,
    escape: characterOf(table, "csv.escape-character") ?? quote,
    nullLiteral: table.options["csv.null-literal"] ?? "",
  };
}
