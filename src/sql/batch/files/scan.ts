// The parts that a table over files is put together from.

import { MillraceError } from "../../../base/errors.ts";
import type { Folder } from "../../../connectors/file-source/partitions.ts";
import type { PlannedFile } from "../../../connectors/file-source/plan-files.ts";
import { plainNumber } from "../../../formats/declared-rows.ts";
import { converterFor, Misfit } from "../../../schema/convert.ts";
import type { LogicalType } from "../../../schema/types.ts";
import { duckTypeText } from "../../syntax/data-types.ts";
import { quoteName, quoteText } from "../../syntax/quoting.ts";
import type { FileColumn, Origin } from "./columns.ts";

export interface PlacedFile extends PlannedFile {
  /** Where each column's value comes from. */
  origins: Origin[];
}

/** Files that one call of DuckDB reads. */
export interface Scan {
  from: string;
  /** By column: an expression, or undefined where the files have no value. */
  values: (string | undefined)[];
  /** An expression for the path of a row's file. */
  filename: string;
}

/** The start of a reader's arguments. DuckDB prunes files by a filter only if their column has its usual name. */
export function readerArguments(paths: string[], ownNames: readonly string[]): { list: string; filename: string } {
  const column = ownNames.some((name) => name.toLowerCase() === "filename") ? "file's name" : "filename";
  return {
    list: `[${paths.map((path) => quoteText(literalPath(path)))}], hive_partitioning = false, filename = ${quoteText(column)}`,
    filename: quoteName(column),
  };
}

/** DuckDB takes every name for a pattern. */
export function literalPath(path: string): string {
  return path.replace(/[*?[]/g, "[$&]");
}

/** Calls the files' columns by `prefix` and their place, and a row's file `path`. */
export function parquetCall(paths: string[], names: readonly string[], prefix: string): string {
  const aliases = names.map((_, at) => `${prefix}${at}`);
  // A file's statistics leave NaN out, and must not answer for it.
  return `read_parquet(${readerArguments(paths, names).list}, can_have_nan = true) file(${aliases}, path)`;
}

/** A column that these files have from their folders. It is worked out from their paths, so a filter on it skips files. */
export function folderValue(
  files: PlacedFile[],
  at: number,
  { name, type, evidence }: FileColumn,
  filename: string,
): string {
  const logical = type as LogicalType;
  const convert = converterFor(logical, { evidence, plainNumber });
  const texts = new Map<string, string | null>();
  for (const { origins, file } of files) {
    const { spelled, text } = origins[at].folder as Folder;
    try {
      if (!texts.has(spelled[1]))
        texts.set(spelled[1], logical.type === "JSON" && text !== null ? convert(text) : JSON.parse(convert(text)));
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      error.path = name;
      const fix = error.hint ?? "Rename the folder, or correct the column's type.";
      throw new MillraceError("SQL_BAD_FILE", { message: `The folder of ${file.name} ${error.cause}.`, fix });
    }
  }
  const literal = (text: string | null): string => (text === null ? "NULL" : quoteText(text));
  const cast = (text: string): string => `CAST(${text} AS ${duckTypeText(logical)})`;
  if (texts.size === 1) return cast(literal([...texts.values()][0]));
  const [folderName] = (files[0].origins[at].folder as Folder).spelled;
  const pattern = `^.*[/\\\\]${folderName.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}=([^/\\\\]*)[/\\\\]`;
  const spelled = `regexp_extract(${filename}, ${quoteText(`(?s)${pattern}`)}, 1)`;
  const unusual = [...texts].filter(([spelling, text]) => text === null || !decodesTo(spelling, text));
  const cases = unusual.map(([spelling, text]) => `WHEN ${quoteText(spelling)} THEN ${literal(text)}`).join(" ");
  return cast(cases ? `CASE ${spelled} ${cases} ELSE url_decode(${spelled}) END` : `url_decode(${spelled})`);
}

function decodesTo(spelling: string, text: string): boolean {
  try {
    return decodeURIComponent(spelling) === text;
  } catch {
    return false;
  }
}
