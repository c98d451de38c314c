// The ORDER BY of a query that ends and is not continuous. A plan has no order, so the result is sorted as it leaves.
import type { Row } from "../../operators/tables/rows.ts";
import { type Compare, comparerOf, isOrdered, type ValueType } from "../../schema/values.ts";
import { sameText } from "../catalog/catalog.ts";
import { withMarkers } from "../plan/markers.ts";
import { notSupported } from "../syntax/not-supported.ts";
import { syntaxTreeOf } from "./references.ts";
import type { OrderKey } from "./statement-bundle.ts";

/** As much of `json_serialize_sql`'s form as is read here. */
interface Expression {
  class: string;
  alias?: string;
  column_names?: string[];
  literal?: { kind: string; text: string };
}

interface Select {
  select_list?: Expression[];
  modifiers?: { orders?: { type: string; null_order: string; expression: Expression }[] }[];
}

export function orderOf(query: string, names: string[], types: ValueType[]): OrderKey[] | undefined {
  const [{ node }] = (syntaxTreeOf(withMarkers(query).text) as { statements: { node: Select }[] }).statements;
  const orders = node.modifiers?.flatMap((modifier) => modifier.orders ?? []) ?? [];
  if (orders.length === 0) return undefined;
  return orders.flatMap(({ type, null_order: nulls, expression }) => {
    const isAll = expression.class === "STAR" && !("expr" in expression);
    return (isAll ? [...names.keys()] : [columnOf(expression, node.select_list ?? [], names)]).map((index) => {
      if (index >= 0 && isOrdered(types[index]))
        return { index, descending: /DESC/.test(type), nullsFirst: /FIRST/.test(nulls) };
      throw notSupported(
        "An ORDER BY of something other than the result's columns, in a query with windows or over such a table,",
        "Select that value as a number, a time or a text, and order by its name.",
      );
    });
  });
}

/** -1 if the expression is none of the result's columns. */
function columnOf(expression: Expression, selected: Expression[], names: string[]): number {
  const { literal, column_names: path = [] } = expression;
  if (literal?.kind === "INTEGER") return Number(literal.text) - 1;
  const named = names.findIndex((name) => path.length === 1 && sameText(name, path[0]));
  if (named >= 0 || selected.some((each) => each.class === "STAR")) return named;
  return selected.findIndex((each) => textOf(each) === textOf(expression));
}

function textOf({ alias: _alias, ...expression }: Expression): string {
  return JSON.stringify(expression, (key, value) => (key.startsWith("query_location") ? undefined : value));
}

export function rowComparer(order: OrderKey[], types: ValueType[]): Compare<Row> {
  const keys = order.map((key) => ({ ...key, compare: comparerOf(types[key.index]) }));
  return (first, second) => {
    for (const { index, descending, nullsFirst, compare } of keys) {
      const [a, b] = [first[index + 1], second[index + 1]];
      const sign =
        a === null || b === null
          ? (+(a === null) - +(b === null)) * (nullsFirst ? -1 : 1)
          : compare(a, b) * (descending ? -1 : 1);
      if (sign !== 0) return sign;
    }
    return 0;
  };
}
