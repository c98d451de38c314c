// Typed expressions, as plain data. A call has the name of DuckDB's function, or one of ours that starts with `$`.
import { MillraceError } from "../../base/errors.ts";
import { BOOLEAN, type Value, type ValueType } from "../../schema/values.ts";

export interface ColumnExpression {
  op: "column";
  index: number;
  type: ValueType;
}

export interface Call {
  op: "call";
  name: string;
  args: Expression[];
  type: ValueType;
  /** Such as `line 3, column 8`, for a call that may be refused. */
  place?: string;
}

export type Expression = ColumnExpression | Call | { op: "constant"; value: Value; type: ValueType };

export const COMPARISONS = ["=", "!=", "<", "<=", ">", ">="];
export const SAME = "IS NOT DISTINCT FROM";
/** What a user's function is called in a plan, ahead of its own name. */
export const USER = "$user ";
const NEVER_FAIL = [...COMPARISONS, SAME, "$and", "$or", "$not", "$is_null", "$in"];
const VOLATILE = /^(\$now|random|uuid|uuidv4|gen_random_uuid)$/;

export function column(index: number, type: ValueType): ColumnExpression {
  return { op: "column", index, type };
}

export function constant(value: Value, type: ValueType): Expression {
  return { op: "constant", value, type };
}

export function call(name: string, args: Expression[], type: ValueType = BOOLEAN): Call {
  return { op: "call", name, args, type };
}

export function cast(expression: Expression, type: ValueType): Expression {
  return expression.type.sql === type.sql ? expression : call("$cast", [expression], type);
}

export function isCall(expression: Expression, ...names: string[]): expression is Call {
  return expression.op === "call" && names.includes(expression.name);
}

export function allOf(conditions: Expression[]): Expression {
  return conditions.length === 1
    ? conditions[0]
    : conditions.length === 0
      ? constant(true, BOOLEAN)
      : call("$and", conditions);
}

/** The expression and all within it. */
export function partsOf(expression: Expression): Expression[] {
  return expression.op === "call" ? [expression, ...expression.args.flatMap(partsOf)] : [expression];
}

export function columnsOf(...expressions: Expression[]): number[] {
  return expressions.flatMap(partsOf).flatMap((part) => (part.op === "column" ? part.index : []));
}

export function volatileIn(expression: Expression): Call | undefined {
  return partsOf(expression).find((part): part is Call => part.op === "call" && VOLATILE.test(part.name));
}

export function canFail(expression: Expression): boolean {
  return partsOf(expression).some((part) => part.op === "call" && !NEVER_FAIL.includes(part.name));
}

export function substitute(expression: Expression, replace: (column: ColumnExpression) => Expression): Expression {
  if (expression.op !== "call") return expression.op === "column" ? replace(expression) : expression;
  return { ...expression, args: expression.args.map((argument) => substitute(argument, replace)) };
}

export function renumber(expression: Expression, indexOf: (index: number) => number): Expression {
  return substitute(expression, ({ index, type }) => column(indexOf(index), type));
}

/** A plan's part as text, which is the same wherever in a script it stands. */
export function canonical(part: unknown): string {
  return JSON.stringify(part, (name, value) => {
    if (name === "place") return undefined;
    if (name === "type" && typeof value === "object") return value.sql;
    return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? `${value}n` : value;
  });
}

/** The conditions that must all be true for this one to be. What every branch of an OR has is taken out of it. */
export function conjunctsOf(condition: Expression): Expression[] {
  if (condition.op !== "call") return condition.op === "constant" && condition.value === true ? [] : [condition];
  if (condition.name === "$and") return condition.args.flatMap(conjunctsOf);
  if (
    condition.name === SAME &&
    canonical(condition.args[0]) === canonical(condition.args[1]) &&
    !volatileIn(condition)
  )
    return [];
  if (condition.name === "$mark") return conjunctsOf(condition.args[0]);
  if (condition.name !== "$or") return [condition];
  const branches = condition.args.map((branch) => new Map(conjunctsOf(branch).map((each) => [canonical(each), each])));
  const shared = [...branches[0]].filter(([text]) => branches.every((branch) => branch.has(text)));
  if (shared.length === 0) return [condition];
  for (const branch of branches) for (const [text] of shared) branch.delete(text);
  return [
    ...shared.map(([, each]) => each),
    call(
      "$or",
      branches.map((branch) => allOf([...branch.values()])),
    ),
  ];
}

export function cannotRun(what: string, place: string | undefined, fix: string): MillraceError {
  return new MillraceError("SQL_NOT_SUPPORTED", {
    message: `${what}${place ? `, at ${place},` : ""} cannot run continuously.`,
    fix,
  });
}
