// What a query asks of a set of files, in the terms of the one reader, and that reader's advice in the query's terms.
import { isMillraceError, MillraceError } from "../../../base/errors.ts";
import { checkArguments, type FileSourceOptions } from "../../../connectors/file-source/options.ts";
import { sourceOptionsOf, withoutFileScheme } from "../../../connectors/file-source/table.ts";
import type { Relation, TableDefinition } from "../../../protocol/sql.ts";
import { foldName } from "../../../schema/names.ts";
import type { Column } from "../../../schema/types.ts";
import { quoteText } from "../../syntax/quoting.ts";

export type Table = Relation & TableDefinition;

export interface FileReading {
  path: string;
  options: FileSourceOptions;
  /** The declared columns. Undefined if the files decide them. */
  declared?: readonly Column[];
  /** Whether a value that does not fit its column becomes null. Otherwise its record is bad. */
  nullsMisfits?: boolean;
}

/** The options of `fileSource` that SQL takes, each with a table's name for it. `*` is the table's format. */
const TABLE_KEYS = {
  format: "format",
  encoding: "encoding",
  onBadRecord: "*.ignore-parse-errors",
  delimiter: "csv.field-delimiter",
  quote: "csv.quote-character",
  escape: "csv.escape-character",
  nullLiteral: "csv.null-literal",
  decimal: "csv.decimal",
  headerLine: "csv.header-line",
  dateOrder: "csv.date-order",
  summaryRows: "csv.summary-rows",
  columns: "",
};

type OptionName = keyof typeof TABLE_KEYS;

const OPTION_NAMES = Object.keys(TABLE_KEYS) as OptionName[];
const ADVISED_OPTION = new RegExp(String.raw`\b(${OPTION_NAMES.join("|")}): ("(?:[^"\\]|\\.)*"|\d+|\[[^\]]*\])`, "g");

export function readingOfPath(path: string, given: Record<string, unknown>): FileReading {
  const options: FileSourceOptions = Object.fromEntries(
    Object.entries(given).map(([key, value]) => {
      const name = OPTION_NAMES.find((option) => foldName(option) === foldName(key));
      if (name && value !== "dead-letter") return [name, name === "delimiter" && value === "\\t" ? "\t" : value];
      throw new MillraceError("SQL_SYNTAX", {
        message: name ? "A query has no dead letters." : `read_files has no option ${key}.`,
        fix: name ? "Write onBadRecord := 'skip'." : `It takes ${OPTION_NAMES.join(", ")}.`,
      });
    }),
  );
  const reading = { path: path === "-" ? "./-" : withoutFileScheme(path), options };
  try {
    checkArguments(reading.path, options);
  } catch (error) {
    throw inSqlTerms(error, reading);
  }
  return reading;
}

export function readingOfTable(table: TableDefinition): FileReading {
  const options = sourceOptionsOf(table);
  const nullsMisfits = options.onBadRecord === "skip" && options.format === "json";
  return { path: withoutFileScheme(table.options.path), options, declared: table.columns, nullsMisfits };
}

/** The reader's error, with advice that this query or table can follow. */
export function inSqlTerms(error: unknown, reading: FileReading): unknown {
  if (!isMillraceError(error) || error.code.startsWith("SQL_")) return error;
  const { path, declared, options } = reading;
  const message = error.message.replace("fileSource", declared ? "the table" : "read_files");
  const headerless = declared && options.columns && / repeats the header| at [^\n]*:1 /.test(message);
  const fix = headerless
    ? `If that line is a header, give the table 'csv.ignore-first-line' = 'true'. ${error.fix}`
    : error.fix;
  return new MillraceError("SQL_BAD_FILE", { message, fix: fix && adviceFor(fix, path, declared && options.format) });
}

/** `format` is a table's. */
export function adviceFor(fix: string, path: string, format?: string): string {
  const literal = (json: string): string =>
    json.replace(/"(?:[^"\\]|\\.)*"/g, (text) => quoteText(JSON.parse(text).replace("\t", "\\t")));
  return fix
    .replace(ADVISED_OPTION, (_, name: OptionName, value: string) => {
      if (!format) return `${name} := ${literal(value)}`;
      const text = name === "onBadRecord" ? "'true'" : /^\d/.test(value) ? `'${value}'` : literal(value);
      return `'${TABLE_KEYS[name].replace("*", format)}' = ${text}`;
    })
    .replace(/ given to fileSource/g, "")
    .replace(/fileSource/g, () => (format ? "the table" : `read_files(${quoteText(path)}, …)`));
}
