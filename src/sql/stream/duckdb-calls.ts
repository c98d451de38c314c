// Has DuckDB compute the calls that JavaScript does not, for many rows at a time.
import { MillraceError } from "../../base/errors.ts";
import { scalarText } from "../../schema/value-text.ts";
import { isStruct, type Value, type ValueType } from "../../schema/values.ts";
import { askDuckDb, DuckFailure } from "../plan/duckdb-thread.ts";
import type { Call, Expression } from "../plan/expression.ts";
import { callText, literalOf } from "../plan/sql-text.ts";

/** Thrown for a row that needs a result which has not been asked for yet. */
export const UNANSWERED = Symbol("unanswered");
/** It names our own query's columns, and settings that cannot be changed. */
const DUCKDB_ADVICE = / in expression \(.*| when casting from source column \w+$/s;
const MOST_REMEMBERED = 16_384;

export function expressionFailed(message: string): MillraceError {
  return new MillraceError("SQL_EXPRESSION_FAILED", {
    message,
    fix: "Guard the expression with CASE, or write TRY(…) or TRY_CAST to get NULL instead.",
  });
}

/** One call in a query. */
export class DuckCall {
  /** What the call's arguments are computed from, in the order in which `compute` takes them. */
  readonly inputs: Expression[] = [];
  readonly #sql: string;
  readonly #waiting = new Set<string>();
  readonly #results = new Map<string, Value | MillraceError>();
  readonly #gathers: boolean;

  /** With `gathers`, `compute` throws UNANSWERED until `answer` has been called. */
  constructor(call: Call, gathers: boolean) {
    const textOf = (part: Expression, inLambda: boolean): string => {
      if (part.op === "constant") return literalOf(part.value, part.type);
      if (part.op === "call" && (inLambda || part.name === "$lambda" || part.name === "$named"))
        return callText(
          part,
          part.args.map((each) => textOf(each, inLambda || part.name === "$lambda")),
        );
      return `CAST(given.v${this.inputs.push(part) - 1} AS ${part.type.sql})`;
    };
    const text = callText(
      call,
      call.args.map((each) => textOf(each, false)),
    );
    const row = `STRUCT(${["n INTEGER", ...this.inputs.map(({ type }, at) => `v${at} ${carrierOf(type, true)}`)]})`;
    const result = `CAST(CAST(${text} AS ${call.type.sql}) AS ${carrierOf(call.type, false)})`;
    this.#sql = `SELECT given.n, ${result} FROM (SELECT unnest(CAST($1::JSON AS ${row}[])) AS given)`;
    this.#gathers = gathers;
  }

  readonly compute = (...values: Value[]): Value => {
    let key = "";
    for (let at = 0; at < values.length; at++) key += `,"v${at}":${jsonOf(values[at], this.inputs[at].type)}`;
    if (!this.#results.has(key)) {
      this.#waiting.add(key);
      if (this.#gathers) throw UNANSWERED;
      this.forget();
      this.answer();
    }
    const result = this.#results.get(key) as Value | MillraceError;
    if (result instanceof MillraceError) throw result;
    return result;
  };

  answer(): void {
    this.#ask([...this.#waiting]);
    this.#waiting.clear();
  }

  /** Bounds the results that are kept. No row may be waiting for one. */
  forget(): void {
    if (this.#results.size > MOST_REMEMBERED) this.#results.clear();
  }

  /** One bad row fails all, so they are halved until it stands alone. */
  #ask(keys: string[]): void {
    if (keys.length === 0) return;
    try {
      for (const [at, value] of askDuckDb(this.#sql, `[${keys.map((key, index) => `{"n":${index}${key}}`)}]`))
        this.#results.set(keys[at as number], value);
    } catch (error) {
      if (!(error instanceof DuckFailure)) throw error;
      if (/^(Binder|Parser|Catalog|SQL|Out of Memory|INTERNAL|FATAL)$/.test(error.kind))
        throw new MillraceError("SQL_FAILED", { message: `${error.kind} error. ${error.message}` });
      if (keys.length === 1)
        this.#results.set(
          keys[0],
          expressionFailed(`${error.kind} error. ${error.message.replace(DUCKDB_ADVICE, "")}`),
        );
      else for (const half of [keys.slice(0, keys.length >> 1), keys.slice(keys.length >> 1)]) this.#ask(half);
    }
  }
}

/** The type in which a value travels: its fields have names, and JSON is text. On the way `inward`, every scalar is. */
function carrierOf(type: ValueType, inward: boolean): string {
  const { id, sql, items } = type;
  if (!items) return inward || id === "VARCHAR" || id === "NULL" ? "VARCHAR" : sql;
  if (id === "MAP") return `MAP(${items.map((item) => carrierOf(item, inward))})`;
  if (!isStruct(type)) return `${carrierOf(items[0], inward)}[]`;
  return `STRUCT(${items.map((item, at) => `"${fieldName(type, at).replaceAll('"', '""')}" ${carrierOf(item, inward)}`)})`;
}

function fieldName({ names }: ValueType, at: number): string {
  return names?.[at] ?? `v${at}`;
}

/** Every scalar is a string, which a cast reads exactly. */
function jsonOf(value: Value, type: ValueType): string {
  const { id, items } = type;
  if (value === null) return "null";
  if (!items) return JSON.stringify(scalarText(value, type));
  if (id === "MAP")
    return `{${(value as Value[][]).map(([key, item]) => `${jsonOf(key, items[0])}:${jsonOf(item, items[1])}`)}}`;
  if (!isStruct(type)) return `[${(value as Value[]).map((item) => jsonOf(item, items[0]))}]`;
  return `{${(value as Value[]).map((item, at) => `${JSON.stringify(fieldName(type, at))}:${jsonOf(item, items[at])}`)}}`;
}
