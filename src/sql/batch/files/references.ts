// Finds the files that a query names, by DuckDB's own parser, so that they are read by our decision and not by its guess.
import { basename } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { MillraceError } from "../../../base/errors.ts";
import { formatNamedBy } from "../../../connectors/file-source/file-reader.ts";
import type { Relation } from "../../../protocol/sql.ts";
import { sameText } from "../../catalog/catalog.ts";
import { isSymbol, isWord, type Token, tokenize } from "../../syntax/tokens.ts";
import { firstArgument } from "../read-files.ts";

/** Text from `start` to `end` that stands for the rows of files. */
export interface FileReference {
  start: number;
  end: number;
  path: string;
  /** The options as `fileSource` takes them, but for the spelling of their names. */
  options: Record<string, unknown>;
  /** What qualifies its columns if the query gives it no alias. */
  name: string;
}

/** A call that is left to one of DuckDB's own readers. */
export interface ReaderCall {
  start: number;
  end: number;
  name: string;
  /** The first argument, and its paths if they are constants. */
  argument: { start: number; end: number };
  paths: string[];
  /** Safe values for options that it leaves out, each with a comma before it. */
  defaults: string;
  /** Whether DuckDB would decide by itself to take columns from folders, and the call has no parameters. */
  guessesFolders: boolean;
  /** Whether its result has the column `filename`. */
  withFilename: boolean;
}

interface Found {
  references: FileReference[];
  calls: ReaderCall[];
}

/** As much of `json_serialize_sql`'s form as is read here. */
interface Node {
  type?: string;
  class?: string;
  query_location?: number;
  qualified_name?: { path?: string[] };
  function?: Node;
  function_name?: string;
  arguments?: { name?: string; expression: Node }[];
  literal?: { kind: string; text?: string };
  left?: Node;
  right?: Node;
  column_names?: string[];
  cte_map?: { map?: { key: string }[] };
}

/** DuckDB's readers, each with the defaults that make it look at all of the data, and the options that rule those out. */
const READERS: [
  name: RegExp,
  format: string | undefined,
  defaults: Record<string, [value: string, ...unless: string[]]>,
][] = [
  [
    /^read_csv(_auto)?$/,
    undefined,
    {
      sample_size: ["-1", "columns"],
      union_by_name: ["true", "columns", "names", "column_names", "types", "dtypes", "column_types", "store_rejects"],
    },
  ],
  [/^read_(nd)?json(_auto)?$/, "json", { sample_size: ["-1", "columns"], union_by_name: ["true", "columns"] }],
  [/^(read_parquet|parquet_scan)$/, "parquet", { can_have_nan: ["true"], union_by_name: ["true", "schema"] }],
];
const OTHER_READERS = /^(read_(text|blob|(nd)?json_objects(_auto)?)|parquet_\w*(metadata|schema)|sniff_csv)$/;
/** A call with no other options than these, switched on, asks for just what our reader does. */
const AS_OURS = ["hive_partitioning", "union_by_name", "auto_detect"];
const BEFORE_BARE_TABLE = ["DESCRIBE", "DESC", "SUMMARIZE", "SHOW", "TABLE"];

/** Text that does not parse is left for DuckDB to refuse. */
export async function findReferences(
  text: string,
  relations: readonly Relation[],
  connection: DuckDBConnection,
): Promise<Found> {
  const found: Found = { references: [], calls: [] };
  const tokens = tokenize(text);
  const mayName = ({ kind, value }: Token, at: number): boolean =>
    kind === "string" ||
    kind === "name" ||
    /^read_/i.test(value) ||
    (isSymbol(tokens[at - 1], ".") && !!formatNamedBy(`a.${value}`));
  if (!tokens.some(mayName)) return found;
  const parsed = await connection.runAndReadAll(
    "SELECT json_serialize_sql($1::VARCHAR, skip_null := true, skip_empty := true)",
    [text],
  );
  const nodes: Node[] = [];
  JSON.parse(parsed.getRows()[0][0] as string, (_, value) => {
    if (value?.cte_map?.map || value?.type === "BASE_TABLE" || value?.type === "TABLE_FUNCTION") nodes.push(value);
    return value;
  });
  const taken = [
    ...nodes.flatMap(({ cte_map }) => cte_map?.map ?? []).map(({ key }) => key),
    ...relations.flatMap(({ database, name }) => [name, `${database}.${name}`, `default_catalog.${database}.${name}`]),
  ];
  const bytes = Buffer.from(text);
  const needsDuckDb = tokens.some(({ value }) => /^file_(row_number|index)$/i.test(value));
  for (const node of nodes) {
    const offset =
      node.query_location === undefined ? undefined : bytes.toString("utf8", 0, node.query_location).length;
    if (node.type === "BASE_TABLE")
      found.references.push(...namedFiles(node.qualified_name?.path ?? [], offset, tokens, taken));
    else if (node.function && offset !== undefined) addCall(node.function, callAt(tokens, offset), needsDuckDb, found);
  }
  // The parser copies a subtree where it is needed twice.
  const once = <T extends { start: number }>(all: T[]): T[] => [
    ...new Map(all.map((one) => [one.start, one])).values(),
  ];
  return { references: once(found.references), calls: once(found.calls) };
}

/** The parser keeps no place for the name behind DESCRIBE and its like. */
function namedFiles(parts: string[], offset: number | undefined, tokens: Token[], taken: string[]): FileReference[] {
  const path = parts.join(".");
  if (taken.some((name) => sameText(name, path))) return [];
  const spells = (at: number): boolean => parts.every((part, index) => tokens[at + 2 * index]?.value === part);
  const starts = [...tokens.keys()].filter((at) =>
    offset === undefined
      ? spells(at) && BEFORE_BARE_TABLE.some((word) => isWord(tokens[at - 1], word))
      : tokens[at].start >= offset && spells(at),
  );
  return starts
    .slice(0, offset === undefined ? undefined : 1)
    .filter((at) => tokens[at].kind === "string" || formatNamedBy(path) || /[/*?]/.test(path))
    .map((at) => ({
      start: tokens[at].start,
      end: tokens[at + 2 * parts.length - 2].end,
      path,
      options: {},
      name: stemOf(path),
    }));
}

function stemOf(path: string): string {
  return basename(path).split(".").find(Boolean) ?? "files";
}

/** From the function's name to its closing parenthesis. */
function callAt(tokens: Token[], offset: number): Pick<ReaderCall, "start" | "end" | "argument"> {
  const open = tokens.findIndex((token) => token.start >= offset && isSymbol(token, "("));
  let close = open;
  for (let depth = 1; depth > 0; )
    depth += Number(isSymbol(tokens[++close], "(")) - Number(isSymbol(tokens[close], ")"));
  const argument = { start: tokens[open].end, end: (firstArgument(tokens, open + 1).at(-1) ?? tokens[open]).end };
  return { start: tokens[open - 1].start, end: tokens[close].end, argument };
}

function addCall(
  call: Node,
  { argument, ...span }: Pick<ReaderCall, "start" | "end" | "argument">,
  needsDuckDb: boolean,
  { references, calls }: Found,
): void {
  const name = call.function_name?.toLowerCase() ?? "";
  const [first, ...rest] = call.arguments ?? [];
  const path = first && constantOf(first.expression);
  const options = Object.fromEntries(
    rest.map(({ name: key, expression }) =>
      key
        ? [key, constantOf(expression)]
        : [expression.left?.column_names?.[0] ?? "", expression.right && constantOf(expression.right)],
    ),
  );
  if (name === "read_files") {
    if (typeof path === "string" && !Object.values(options).includes(undefined))
      return void references.push({ ...span, path, options, name });
    throw new MillraceError("SQL_SYNTAX", {
      message: "read_files takes a path and named options, all of them constants.",
      fix: "Write it as in read_files('orders/*.csv', delimiter := ';').",
    });
  }
  const [, format, defaults] = READERS.find(([pattern]) => pattern.test(name)) ?? [];
  if (!first || !(defaults || OTHER_READERS.test(name))) return;
  const given = Object.keys(options).map((key) => key.toLowerCase());
  const plain = Object.entries(options).every(([key, value]) => AS_OURS.includes(key.toLowerCase()) && value === true);
  if (format && plain && typeof path === "string" && !needsDuckDb)
    return void references.push({ ...span, path, options: { format }, name });
  const added = Object.entries(defaults ?? {}).filter(
    ([key, [, ...unless]]) => ![key, ...unless].some((other) => given.includes(other)),
  );
  const paths = [path].flat();
  const hasParameters = JSON.stringify(call).includes('"class":"PARAMETER"');
  calls.push({
    ...span,
    name,
    argument,
    paths: paths.every((one) => typeof one === "string") ? paths : [],
    defaults: added.map(([key, [value]]) => `, ${key} = ${value}`).join(""),
    guessesFolders: defaults !== undefined && !hasParameters && !given.some((key) => key.startsWith("hive_")),
    withFilename: options.filename === true || /^read_(text|blob)$/.test(name),
  });
}

function constantOf(node: Node): unknown {
  const { kind, text = "" } = node.literal ?? {};
  if (kind) return kind === "STRING" ? text : kind === "BOOLEAN" ? text === "true" : Number(text);
  if (node.function_name !== "list_value") return undefined;
  const items = (node.arguments ?? []).map(({ expression }) => constantOf(expression));
  return items.includes(undefined) ? undefined : items;
}
