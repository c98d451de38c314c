// Rewords the advice in a source's errors, which names the options of a job, for someone who has declared a table.
import { isMillraceError, MillraceError } from "../../base/errors.ts";
import type { Source } from "../../runtime/source.ts";

/** The options of `fileSource` that SQL takes, each with a table's name for it. `*` is the table's format. */
export const TABLE_KEYS = {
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

const ADVISED_OPTION = new RegExp(
  String.raw`\b(${Object.keys(TABLE_KEYS).join("|")}): ("(?:[^"\\]|\\.)*"|\d+|\[[^\]]*\])`,
  "g",
);

/** `format` is a table's. Without one, the advice is for `read_files` of `path`. */
export function adviceFor(fix: string, path: string, format?: string): string {
  const quoted = (text: string): string => `'${text.replaceAll("'", "''")}'`;
  const literal = (json: string): string =>
    json.replace(/"(?:[^"\\]|\\.)*"/g, (text) => quoted(JSON.parse(text).replace("\t", "\\t")));
  // A table has one format for all JSON.
  return (
    format
      ? fix
          .replace(/If each line is a record, pass format: "jsonl" to fileSource\.( Otherwise correct)?/, (_, rest) =>
            rest ? "Correct" : "",
          )
          .trim()
      : fix
  )
    .replace(ADVISED_OPTION, (_, name: keyof typeof TABLE_KEYS, value: string) => {
      if (!format) return `${name} := ${literal(value)}`;
      const text = name === "onBadRecord" ? "'true'" : /^\d/.test(value) ? `'${value}'` : literal(value);
      return `'${TABLE_KEYS[name].replace("*", format)}' = ${text}`;
    })
    .replace(/ given to fileSource/g, "")
    .replace(/fileSource/g, () => (format ? "the table" : `read_files(${quoted(path)}, …)`));
}

export function withTableAdvice<T>(source: Source<T>, format: string): Source<T> {
  const reword = (error: unknown): never => {
    if (!isMillraceError(error) || !/fileSource|onBadRecord/.test(`${error.message} ${error.fix}`)) throw error;
    const skips = /^(csv|json|debezium-json|avro|avro-confluent|protobuf)$/.test(format);
    const fix = error.fix
      ?.replace(/, or set onBadRecord.*/, '. To leave bad records out, pass onBadRecord: "skip" to fileSource.')
      .replace(/ To leave bad records out.*/, (advice) => (skips ? advice : ""));
    throw new MillraceError(error.code, {
      message: error.message.replace("fileSource", "The table"),
      summary: error.summary,
      retry: error.retry,
      fix: fix && adviceFor(fix, "", format),
    });
  };
  const { enumerator } = source;
  return {
    ...source,
    splits: (context) => (async () => source.splits(context))().catch(reword),
    enumerator: enumerator && {
      ...enumerator,
      next: (round, context) => (async () => enumerator.next(round, context))().catch(reword),
    },
    async *read(split, position, context) {
      try {
        yield* source.read(split, position, context);
      } catch (error) {
        reword(error);
      }
    },
  };
}
