// Finds the ORDER BY that a query's result leaves in. Our plans have no order, so the result is sorted after them.
import type { Json } from "./json.ts";

/** `index` counts the result's columns from 0. */
export interface OrderKey {
  index: number;
  descending: boolean;
  nullsFirst: boolean;
}

/** Changes `node`, so that each value that it is sorted by reaches its output, behind the columns that it had. */
export function exposeOrder(node: Json): OrderKey[] {
  const kind = node.type.slice("LOGICAL_".length);
  if (kind === "ORDER_BY") {
    return node.orders.map(({ type, null_order: nulls, expression }: Json) => ({
      index: passedOn(node.projections, expression.binding?.column_index ?? expression.index),
      descending: type === "DESCENDING",
      nullsFirst: nulls === "NULLS FIRST",
    }));
  }
  if (!/^(PROJECTION|FILTER|LIMIT|MATERIALIZED_CTE)$/.test(kind)) return [];
  return exposeOrder(node.children.at(-1)).map((key) => ({
    ...key,
    index:
      kind === "PROJECTION"
        ? node.expressions.push({ type: "BOUND_REF", index: key.index }) - 1
        : passedOn(node.projection_map, key.index),
  }));
}

/** Where an input's column is in the output. A node without a list of columns passes on all. */
function passedOn(listed: number[] | undefined, index: number): number {
  return listed ? listed.push(index) - 1 : index;
}
