// The ORDER BY of a query that ends and is not continuous. A plan has no order, so the result is sorted as it leaves.
import type { Row } from "../../operators/tables/rows.ts";
import { type Compare, comparerOf, type ValueType } from "../../schema/values.ts";
import type { OrderKey } from "../plan/duckdb/last-order.ts";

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
