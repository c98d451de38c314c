// Expressions as text: exact SQL for DuckDB, and a short form for people.
import { toJs } from "../../schema/to-js.ts";
import { scalarText } from "../../schema/value-text.ts";
import { isStruct, type Value, type ValueType } from "../../schema/values.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";
import { type Call, COMPARISONS, type Expression, SAME, USER } from "./expression.ts";

const INFIX = new Map([
  ...[...COMPARISONS, SAME, "IS DISTINCT FROM", "+", "-", "*", "/", "//", "%", "||"].map(
    (name) => [name, name] as const,
  ),
  ["$and", "AND"],
  ["$or", "OR"],
  ["~~", "LIKE"],
  ["!~~", "NOT LIKE"],
]);
const SHORT = 60;

export function literalOf(value: Value, type: ValueType): string {
  const { id, items, sql } = type;
  if (value === null) return `CAST(NULL AS ${sql})`;
  if (!items) {
    const text = quoteText(scalarText(value, type));
    return `CAST(${text.includes("\0") ? `(${text.replaceAll("\0", "' || chr(0) || '")})` : text} AS ${sql})`;
  }
  const parts = (value as Value[]).map((item, at) =>
    id === "MAP"
      ? (item as Value[]).map((each, side) => literalOf(each, items[side])).join(": ")
      : literalOf(item, items[at] ?? items[0]),
  );
  return `CAST(${id === "MAP" ? `MAP {${parts}}` : isStruct(type) ? `row(${parts})` : `[${parts}]`} AS ${sql})`;
}

/** `args` are the call's arguments as SQL. */
export function callText({ name, type, args: given }: Call, args: string[]): string {
  const word = (at: number): string => String((given[at] as { value: Value }).value);
  if (INFIX.has(name) && args.length > 1) return `(${args.join(` ${INFIX.get(name)} `)})`;
  switch (name) {
    case "$cast":
    case "$try_cast":
      return `${name.slice(1).toUpperCase()}(${args[0]} AS ${type.sql})`;
    case "$not":
      return `(NOT ${args[0]})`;
    case "$is_null":
      return `(${args[0]} IS NULL)`;
    case "$in":
      return `(${args[0]} IN (${args.slice(1).join(", ")}))`;
    case "$coalesce":
    case "$try":
      return `${name.slice(1)}(${args.join(", ")})`;
    case "$case":
      return `CASE ${args.map((text, at) => `${at === args.length - 1 ? "ELSE" : at % 2 ? "THEN" : "WHEN"} ${text}`).join(" ")} END`;
    case "$lambda":
      return `lambda ${args.slice(1).join(", ")}: ${args[0]}`;
    case "$parameter":
      return quoteName(word(0));
    case "$named":
      return `${quoteName(word(0))} := ${args[1]}`;
    case "$aggregate": {
      const fields = given[1].type.items?.[0].names?.map((field) => `item.${quoteName(field)}`) ?? [];
      return `(SELECT ${quoteName(word(0))}(${[...fields, ...args.slice(2)]}) FROM (SELECT unnest(${args[1]}) AS item))`;
    }
    default:
      return `${/^[a-z]\w*$/.test(name) && !/^(position|substring|trim|overlay|extract)$/.test(name) ? name : quoteName(name)}(${args.join(", ")})`;
  }
}

/** For the names of steps and columns. It leaves casts out. */
export function shortText(expression: Expression, fields: readonly { name: string }[], most = SHORT): string {
  const textOf = (part: Expression): string => {
    if (part.op === "column") return fields[part.index].name;
    if (part.op === "constant") {
      const shown = toJs(part.type, " ")(part.value);
      return typeof shown === "string" && part.type.scale === undefined
        ? quoteText(shown)
        : part.value === null
          ? "NULL"
          : String(part.value && part.type.items ? part.value : shown);
    }
    const args = part.args.map(textOf);
    if (/^\$(cast|checked|mark|single)$/.test(part.name)) return args[0];
    if (part.name === "count" && args.length === 0) return "count(*)";
    if (part.name === "struct_extract") return `${args[0]}.${args[1].slice(1, -1)}`;
    return callText(part, args).replace(/^"\$[^"]*"/, () => part.name.replace(USER, "").replace("$", ""));
  };
  const text = textOf(expression);
  const bare =
    expression.op === "call" && INFIX.has(expression.name) && expression.args.length > 1 ? text.slice(1, -1) : text;
  return bare.length > most ? `${bare.slice(0, most - 1)}…` : bare;
}
