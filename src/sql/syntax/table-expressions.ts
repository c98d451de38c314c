// Reads the expressions within CREATE TABLE: computed columns and the watermark.
import { MillraceError } from "../../base/errors.ts";
import { Cursor } from "./cursor.ts";
import { takeQuery } from "./query-text.ts";
import { isSymbol, isWord, placeOf, tokenize } from "./tokens.ts";

/** A column's name where a clause gives it. `index` is its token's. */
export interface Mention {
  name: string;
  index: number;
}

const UNIT_MS: Record<string, number | undefined> = {
  MILLISECOND: 1,
  SECOND: 1_000,
  MINUTE: 60_000,
  HOUR: 3_600_000,
  DAY: 86_400_000,
  WEEK: 604_800_000,
};
const STARTS_SUBQUERY = /^(SELECT|FROM|WITH|VALUES|TABLE|SUMMARIZE|UNPIVOT|PIVOT|DESCRIBE|SHOW)$/i;

export function mention(cursor: Cursor): Mention {
  return { index: cursor.index, name: cursor.name("a column's name") };
}

export function refusedAt(cursor: Cursor, index: number, cause: string, fix: string, code = "SQL_BAD_TABLE"): Error {
  const offset = cursor.tokens[index]?.start ?? cursor.text.length;
  return new MillraceError(code, { message: `${cause} (${placeOf(cursor.text, offset)}).`, fix });
}

/** Reads what follows AS, and gives it in DuckDB's dialect. */
export function parseComputed(cursor: Cursor): string {
  const first = cursor.peek();
  const from = cursor.index;
  if (["PROCTIME ( ) ,", "PROCTIME ( ) )", "PROCTIME ( ) COMMENT"].some((words) => cursor.sees(words))) {
    cursor.expect("PROCTIME ( )");
    return "PROCTIME()";
  }
  for (let depth = 0, token = first; token; cursor.index++, token = cursor.peek()) {
    const commented = cursor.sees("COMMENT") && cursor.peek(1)?.kind === "string";
    const symbol = token.kind === "symbol" ? token.value : "";
    if (depth === 0 && (/[,)\]}]/.test(symbol) || commented)) break;
    depth += /[([{]/.test(symbol) ? 1 : /[)\]}]/.test(symbol) ? -1 : 0;
    checkComputedToken(cursor);
  }
  if (!first || cursor.index === from) throw cursor.unexpected("an expression");
  const query = `SELECT ${cursor.text.slice(first.start, cursor.tokens[cursor.index - 1].end)}`;
  return takeQuery(new Cursor(query, tokenize(query))).slice("SELECT ".length);
}

function checkComputedToken(cursor: Cursor): void {
  const [token, next] = [cursor.peek(), cursor.peek(1)];
  const refuse = (cause: string, fix: string): Error =>
    refusedAt(cursor, cursor.index, cause, fix, "SQL_NOT_SUPPORTED");
  if (isWord(token, "PROCTIME") && isSymbol(next, "(")) {
    throw refuse(
      "PROCTIME() can only be a column by itself, for a lookup, since a restart would give the same rows other times",
      "Use a time that the rows have, such as a column or Kafka's ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', and declare WATERMARK FOR ts AS ts.",
    );
  }
  const opens = isSymbol(token, "(") && next?.kind === "word" && STARTS_SUBQUERY.test(next.value);
  if (opens || isWord(token, "SELECT")) throw refuse("A computed column cannot hold a subquery", "Write it in a view.");
  if (isWord(token, "OVER") && isSymbol(next, "("))
    throw refuse("A computed column cannot hold a window function", "Write it in a view.");
}

export function parseWatermark(cursor: Cursor): { column: Mention; delayMs: number } {
  cursor.expect("WATERMARK FOR");
  const column = mention(cursor);
  cursor.expect("AS");
  const start = cursor.index;
  const token = cursor.peek();
  const same = token && /word|name/.test(token.kind) && token.value.toLowerCase() === column.name.toLowerCase();
  cursor.index++;
  const delayMs = cursor.accept("- INTERVAL") ? intervalMs(cursor) : 0;
  if (same && delayMs !== undefined && (cursor.sees(",") || cursor.sees(")"))) return { column, delayMs };
  throw refusedAt(
    cursor,
    start,
    "A watermark must be its column, less a fixed interval of whole milliseconds",
    `Write WATERMARK FOR ${column.name} AS ${column.name} - INTERVAL '5' SECOND. Any other expression goes in a computed column, which WATERMARK FOR can name.`,
    "SQL_NOT_SUPPORTED",
  );
}

/** Takes `'5' SECOND`, `5 SECONDS` and `'5 seconds'`. */
function intervalMs(cursor: Cursor): number | undefined {
  const amount = cursor.peek();
  const [, count, inner] = /^\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*$/i.exec(amount?.value ?? "") ?? [];
  if (count === undefined || amount?.kind === "name") return undefined;
  cursor.index++;
  const unit = inner || (cursor.peek()?.kind === "word" ? cursor.name() : "");
  // Flink wants a precision for an amount of over two digits, as in DAY(3).
  if (!inner && cursor.accept("(")) cursor.list(() => cursor.integer("a precision", 0, 9));
  const ms = Number(count) * (UNIT_MS[unit.toUpperCase().replace(/S$/, "")] ?? Number.NaN);
  return Math.abs(ms - Math.round(ms)) < 1e-6 && Number.isSafeInteger(Math.round(ms)) ? Math.round(ms) : undefined;
}
