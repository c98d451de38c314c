// Turns DuckDB's window functions into `over` nodes, one for each partition and order.
import { VARCHAR } from "../../../schema/values.ts";
import { aggregateOf, foldField } from "../aggregates.ts";
import { call, cannotRun, canonical, column, type Expression } from "../expression.ts";
import { type BoundPlan, columnsIn, project, type Relation, type RelationOf } from "../relation.ts";
import { Expressions, type PlaceOf } from "./expressions.ts";
import { type Json, nameOf, typeOf } from "./json.ts";

export function windowFunctions(input: Relation, functions: Json[], placeOf: PlaceOf): Relation {
  const scope = Expressions.over(placeOf, input.fields);
  const keyed = functions.map((json) => ({
    json,
    partition: scope.all(json.partitions),
    order: scope.order(json.orders),
  }));
  const keyOf = ({ partition, order }: (typeof keyed)[number]): string => canonical([partition, order]);
  const results = new Map<Json, Expression>();
  let relation = input;
  for (const key of new Set(keyed.map(keyOf))) {
    const own = keyed.filter((each) => keyOf(each) === key);
    const { partition, order } = own[0];
    const node: RelationOf<"over"> = {
      kind: "over",
      inputs: [relation],
      partition,
      order,
      calls: [],
      fields: [...relation.fields],
    };
    for (const { json } of own) results.set(json, addCall(node, json, scope, placeOf(json)));
    if (node.calls.length > 0) relation = node;
  }
  return project(relation, [...columnsIn(input), ...functions.map((json) => results.get(json) as Expression)]);
}

function addCall(node: RelationOf<"over">, json: Json, scope: Expressions, place: string | undefined): Expression {
  const name = json.type.slice("WINDOW_".length).toLowerCase().replace("rank_dense", "dense_rank");
  // DuckDB numbers the outer rows of some subqueries only to tell them apart. Their values do that, and never change.
  if (
    json.alias === "limit_rownum" &&
    json.end === "CURRENT_ROW_ROWS" &&
    node.partition.length + node.order.length === 0
  )
    return call("$identity", columnsIn(node.inputs[0]), VARCHAR);
  if (json.exclude_clause !== "NO_OTHER" || name === "fill" || (name !== "aggregate" && json.arg_orders))
    throw cannotRun(
      "EXCLUDE, fill() or an ORDER BY among the arguments of a window function",
      place,
      "Join the table with itself instead.",
    );
  const frame = {
    start: boundOf(json.start, json.start_expr, scope),
    end: boundOf(json.end, json.end_expr, scope),
    ignoreNulls: Boolean(json.ignore_nulls),
  };
  const [args, type] = [scope.all(json.children), typeOf(json.return_type)];
  if (name !== "aggregate") {
    node.calls.push({ name, args, ...frame });
    return column(node.fields.push({ name, type }) - 1, type);
  }
  const [filter] = scope.all([json.filters ?? json.filter_expr ?? []].flat());
  const order = json.arg_orders ? scope.order(json.arg_orders) : node.order;
  return aggregateOf(
    { name: nameOf(json), args, type, order, filter, distinct: Boolean(json.distinct) },
    (fold, result) => {
      node.calls.push({ name: "fold", args: [], fold, ...frame });
      return column(node.fields.push(foldField(fold, result, node.fields)) - 1, result);
    },
  );
}

function boundOf(bound: string, json: Json, scope: Expressions): BoundPlan {
  if (bound.startsWith("UNBOUNDED")) return "unbounded";
  if (bound.startsWith("CURRENT")) return bound.endsWith("ROWS") ? "row" : "peers";
  const unit = bound.slice(bound.lastIndexOf("_") + 1).toLowerCase() as "rows" | "groups" | "range";
  return { unit, by: scope.of(json), sign: bound.includes("PRECEDING") ? -1 : 1 };
}
