// Has DuckDB scan the text files that it reads as our reader does. It is told everything, and guesses nothing.
import type { CsvLayout } from "../../../formats/csv/csv.ts";
import type { JsonLayout } from "../../../formats/json/json.ts";
import { Kind, Trait } from "../../../schema/evidence.ts";
import type { LogicalType } from "../../../schema/types.ts";
import { duckTypeText } from "../../syntax/data-types.ts";
import { quoteName, quoteText } from "../../syntax/quoting.ts";
import type { FileColumns } from "./columns.ts";
import { folderValue, type PlacedFile, readerArguments, type Scan } from "./scan.ts";
import { scansExactly } from "./scans-exactly.ts";

/** DuckDB's defaults for the longest record. */
const LINE_BYTES = 2_000_000;
export const OBJECT_BYTES: number = 2 ** 24;

/** What DuckDB is to be told of the file, apart from its path and its longest record. Undefined if it cannot read it exactly. */
export function readerSettings(placed: PlacedFile, { columns, whole }: FileColumns): string | undefined {
  const { file, format, regular, origins, evidence } = placed;
  if (!regular || whole || file.encoding !== "utf-8") return undefined;
  const types = columns.map(({ type }) => type as LogicalType);
  const exact = origins.every(({ key, otherKeys, evidence: own, folder }, at) => {
    if (key === undefined) return folder !== undefined || (types[at]?.nullable ?? true);
    return !folder && !otherKeys?.length && scansExactly(own, types[at], format === "csv" ? "text" : "json");
  });
  if (!exact) return undefined;
  const typeOf = new Map(origins.flatMap(({ key }, at) => (key === undefined ? [] : [[key, duckTypeText(types[at])]])));
  const shared = `auto_detect = false, compression = '${file.packing ?? "none"}'`;
  if (format === "csv") return `${shared}, ${csvSettings(placed, typeOf)}`;
  const names = new Set([...typeOf.keys()].map((key) => key.toLowerCase()));
  const fit =
    typeOf.size > 0 && names.size === typeOf.size && ![...names].some((name) => name === "" || name.includes("\0"));
  const objects = evidence?.kinds === Kind.OBJECT && !(evidence.traits & Trait.MANY_FIELDS);
  if (!fit || !objects || file.markBytes > 0 || (format !== "json" && format !== "jsonl")) return undefined;
  const shape =
    format === "jsonl" ? "newline_delimited" : (placed.ranges[0].layout as JsonLayout).array ? "array" : "unstructured";
  return `${shared}, format = '${shape}', records = true, columns = {${[...typeOf].map(([key, type]) => `${quoteText(key)}: ${quoteText(type)}`)}}`;
}

function csvSettings({ ranges: [{ start, layout }], regular }: PlacedFile, typeOf: Map<string, string>): string {
  const {
    names,
    columns,
    delimiter,
    quote = '"',
    escape: escapes = quote,
    nullLiteral = "",
    keepsEmpty,
  } = layout as CsvLayout;
  const byField = new Map(columns.map(({ field, name }) => [field, typeOf.get(name)]));
  const texts = {
    delim: delimiter,
    quote,
    escape: escapes,
    nullstr: nullLiteral,
    comment: "",
    new_line: regular?.crlf ? "\\r\\n" : "\\n",
  };
  return [
    `header = ${start > 0}, allow_quoted_nulls = ${!keepsEmpty}`,
    ...Object.entries(texts).map(([name, text]) => `${name} = ${quoteText(text)}`),
    `columns = {${names.map((_, field) => `'c${field}': ${quoteText(byField.get(field) ?? "VARCHAR")}`)}}`,
  ].join(", ");
}

/** What DuckDB calls the file's columns, by the table's. */
export function fieldNames({ format, origins, ranges }: PlacedFile): (string | undefined)[] {
  if (format !== "csv") return origins.map(({ key }) => key);
  const fields = new Map((ranges[0].layout as CsvLayout).columns.map(({ name, field }) => [name, `c${field}`]));
  return origins.map(({ key }) => (key === undefined ? undefined : fields.get(key)));
}

/** The files have the same settings, fields and names of folders. DuckDB finds them at `paths`. */
export function textScan(files: PlacedFile[], paths: string[], settings: string, { columns }: FileColumns): Scan {
  const [first] = files;
  const fields = fieldNames(first);
  const { list, filename } = readerArguments(
    paths,
    fields.filter((field) => field !== undefined),
  );
  const longest = files.reduce((most, { regular }) => Math.max(most, regular?.longestRecord ?? 0), 0) + 2;
  const from =
    first.format === "csv"
      ? `read_csv(${list}, ${settings}${longest > LINE_BYTES ? `, max_line_size = ${longest}` : ""})`
      : `read_json(${list}, ${settings}, maximum_object_size = ${Math.max(longest, OBJECT_BYTES)})`;
  const values = fields.map((field, at) => {
    if (field !== undefined) return quoteName(field);
    return first.origins[at].folder && folderValue(files, at, columns[at], filename);
  });
  return { from, values, filename };
}
