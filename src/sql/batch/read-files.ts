// Finds the files that a query reads with DuckDB's own functions, as far as they may be compressed.
import type { DuckDBConnection } from "@duckdb/node-api";
import type { Parameter } from "../../protocol/sql.ts";
import { quoteText } from "../syntax/quoting.ts";
import { isSymbol, type Token, tokenize } from "../syntax/tokens.ts";
import { hasPackedName } from "./packed-files.ts";
import { isPattern, type Sandbox } from "./sandbox.ts";

const READER = /^(read_(csv|json|ndjson|parquet|single_)\w*|parquet_scan)$/i;

/** What cannot be worked out or listed is left to the query, which meets the same error. */
export async function packedFilesOf(
  text: string,
  params: readonly Parameter[],
  sandbox: Sandbox,
  connection: DuckDBConnection,
): Promise<string[]> {
  const textsOf = (sql: string): Promise<string[]> =>
    connection.runAndReadAll(sql).then(
      (result) => result.getRowsJS().flat(2) as string[],
      () => [],
    );
  const tokens = tokenize(text);
  const paths = new Set<string>();
  for (const [at, token] of tokens.entries()) {
    if (token.kind === "string" || !READER.test(token.value) || !isSymbol(tokens[at + 1], "(")) continue;
    const argument = firstArgument(tokens, at + 2);
    if (argument.length === 0) continue;
    let given: readonly unknown[];
    if (argument.some((part) => isSymbol(part, "?") || isSymbol(part, "$"))) given = params;
    else if (argument.length === 1) given = [argument[0].value];
    else given = await textsOf(`SELECT ${text.slice(argument[0].start, argument.at(-1)?.end)}`);
    for (const path of given) if (typeof path === "string") paths.add(path);
  }
  // DuckDB goes by a file's name, unless the call says what the file holds.
  const anyName = tokens.some(({ kind, value }) => kind !== "string" && /^compression$|parquet/i.test(value));
  const files: string[][] = [];
  for (const path of paths) files.push(isPattern(path) ? await textsOf(`FROM glob(${quoteText(path)})`) : [path]);
  return files.flat().filter((file) => (anyName || hasPackedName(file)) && sandbox.allows(file));
}

export function firstArgument(tokens: readonly Token[], start: number): Token[] {
  let end = start;
  for (let depth = 0; end < tokens.length; end++) {
    depth += nesting(tokens[end]);
    if (depth < 0 || (depth === 0 && isSymbol(tokens[end], ","))) break;
  }
  return tokens.slice(start, end);
}

function nesting({ kind, value }: Token): number {
  return kind === "symbol" ? Number("([{".includes(value)) - Number(")]}".includes(value)) : 0;
}
