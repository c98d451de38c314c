// Reads from DuckDB's plan of a statement what each scan of Parquet asks for.
import { isSymbol, tokenize } from "../../syntax/tokens.ts";

/** As much of `EXPLAIN (FORMAT json)` as is read here. */
interface Operator {
  name: string;
  children: Operator[];
  extra_info?: Record<string, string | string[] | undefined>;
}

export interface PlannedScan {
  /** Every word of its projections and filters, which includes the names of its columns. */
  words: Set<string>;
  /** Conditions on rows, and on the paths of files. All of them hold, but not each is SQL. */
  filters: string[];
  fileFilters: string[];
  /** Whether a LIMIT ends the scan early, and keeps the statement's result small. */
  limited: boolean;
}

const MOST_LIMITED_ROWS = 100_000;
const PASSES_ROWS_ON = /^(PROJECTION|FILTER|UNION)$/;
const ADDS_NO_ROWS = /^(PROJECTION|FILTER|ORDER_BY|\w*COPY_TO_FILE|\w*GROUP_BY|UNGROUPED_AGGREGATE)$/;

export function plannedScans(json: string): PlannedScan[] {
  const visit = (
    { name, children, extra_info: info = {} }: Operator,
    place: "top" | "limited" | "other",
  ): PlannedScan[] => {
    const lines = (key: string): string[] => [info[key] ?? []].flat();
    if (name === "READ_PARQUET") {
      const filters = lines("Filters").map((filter) => filter.replace(/^optional: /, ""));
      const words = new Set(Object.keys(info).flatMap(lines).join(" ").match(/\w+/g));
      return [
        { words, filters, fileFilters: conditionsIn(lines("File Filters").join("\n")), limited: place === "limited" },
      ];
    }
    const limits = /^(STREAMING_)?LIMIT$/.test(name) && Number(info.Limit) <= MOST_LIMITED_ROWS;
    const stays = (place === "top" ? ADDS_NO_ROWS : PASSES_ROWS_ON).test(name);
    const below = limits && place !== "other" ? "limited" : stays ? place : "other";
    return children.flatMap((child) => visit(child, below));
  };
  return (JSON.parse(json) as Operator[]).flatMap((root) => visit(root, "top"));
}

/** DuckDB prints the filters on files with nothing between them. */
function conditionsIn(text: string): string[] {
  const tokens = tokenize(text);
  const conditions: string[] = [];
  let [depth, start] = [0, 0];
  for (const [at, token] of tokens.entries()) {
    depth += Number(isSymbol(token, "(")) - Number(isSymbol(token, ")"));
    const ends = depth === 0 && isSymbol(token, ")") && /[\w("]/.test(text[token.end] ?? "");
    if (!ends && at < tokens.length - 1) continue;
    conditions.push(text.slice(start, token.end));
    start = token.end;
  }
  return conditions;
}
