import { isMillraceError, MillraceError, messageOf } from "../../base/errors.ts";
import { queryOutOfMemory } from "../../protocol/sql.ts";
import { placeOf } from "../syntax/tokens.ts";
import { forbiddenPath, type Sandbox } from "./sandbox.ts";

interface DuckError {
  exception_type: string;
  exception_message: string;
  position?: string;
}

/** Starts the error that a table's scan raises for a value. */
export const BAD_VALUE = "Cannot read the table";

/** Words an error of DuckDB. `query` is the text that its position refers to, if that was the user's. */
export function sqlError(error: unknown, sandbox: Sandbox, query?: string): MillraceError {
  if (isMillraceError(error)) return error;
  const { exception_type: type, exception_message: text, position } = parse(messageOf(error));
  // What follows these is advice on DuckDB's settings, which cannot be changed here.
  const cause = text
    .split(/\n+(?:Possible (?:fixes|solutions?|Solution):|LINE \d+:|Database is launched| {2}file = )/)[0]
    .trim();
  const offset =
    query === undefined || position === undefined
      ? undefined
      : Buffer.from(query).subarray(0, Number(position)).toString().length;
  const at = query === undefined || offset === undefined ? "" : ` at ${placeOf(query, offset)}`;

  const [, denied] = (type === "Permission" && /Cannot access (?:file|directory) "(.*)"/.exec(text)) || [];
  if (denied !== undefined && !sandbox.allows(denied)) return forbiddenPath(denied);
  if (denied !== undefined) {
    const fix =
      "Check the path. A pattern cannot descend through a folder that holds Millrace's own state: start it in a subfolder.";
    return new MillraceError("SQL_FAILED", { message: `No files were found at ${denied}.`, fix });
  }
  if (type === "Parser") return new MillraceError("SQL_SYNTAX", { message: `Syntax error${at}. ${cause}` });
  if (type === "Out of Memory") return queryOutOfMemory();
  if (type === "Permission") return new MillraceError("SQL_FORBIDDEN", { message: cause });
  if (text.startsWith(BAD_VALUE))
    return new MillraceError("SQL_BAD_FILE", {
      message: text,
      fix: "Correct the file or the column's type. A CSV table takes 'csv.ignore-first-line' = 'true' for a header, and 'csv.field-delimiter'.",
    });
  const [, unparsed] =
    /^Error when sniffing file "(.*)"\.\nIt was not possible/.exec(text) ??
    /^The CSV Parser state machine.*?\n {2}file = ([^\n]*)/s.exec(text) ??
    [];
  if (unparsed !== undefined)
    return new MillraceError("SQL_BAD_FILE", {
      message: `Cannot read ${unparsed} as CSV. Its lines end in differing ways, a quote is out of place, or its rows do not have the expected fields.`,
      fix: CSV_FIX,
    });
  const [, file] = /\n {2}file = (.*)/.exec(text) ?? [];
  if (file !== undefined)
    return new MillraceError("SQL_BAD_FILE", { message: `Cannot read ${file}. ${cause}`, fix: CSV_FIX });
  const [, column] = /^Table "file" does not have a column named "(.*)"/.exec(text) ?? [];
  if (column !== undefined && query === undefined)
    return new MillraceError("SQL_BAD_TABLE", {
      message: `A table declares the column "${column}", which none of its Parquet files has.`,
      fix: "Correct or remove it. To get columns from partition folders, query FROM 'folder/**/*.parquet' instead.",
    });
  // The suggestion would be one of DuckDB's own tables, as it sees none of the user's but those in the query.
  const message = `${type} error${at}. ${type === "Catalog" ? cause.replace(/(^Table with .*)\nDid you mean.*/, "$1") : cause}`;
  return new MillraceError(
    /does not exist|not found|does not have a column/.test(cause) && /^(Catalog|Binder)$/.test(type)
      ? "SQL_UNKNOWN_NAME"
      : "SQL_FAILED",
    { message, fix: /^Table with name .* does not exist/.test(cause) ? TABLE_FIX : undefined },
  );
}

const TABLE_FIX = "SHOW TABLES lists the tables. A path needs its extension, so give a folder as 'out/**/*.jsonl'.";

const CSV_FIX =
  "Correct the file, or say how it is written. A table takes 'csv.ignore-first-line' = 'true' for a header, " +
  "'csv.field-delimiter' and 'csv.ignore-parse-errors'. read_csv() takes header, delim, encoding and null_padding.";

function parse(message: string): DuckError {
  try {
    const parsed: DuckError = JSON.parse(message.slice(message.indexOf('{"exception_type"')));
    if (typeof parsed.exception_message === "string") return parsed;
  } catch {
    // Not every error arrives as JSON.
  }
  const [, type = "SQL", text = message] = /^(?:Failed to [^:]*: )?([\w ]+) Error: (.*)$/s.exec(message) ?? [];
  return { exception_type: type, exception_message: text };
}
