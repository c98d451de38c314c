// Filters, among them those against the clock.
import { clockFilterLogic } from "../../operators/tables/clock-filter.ts";
import { fieldsOf, keyOfFields, type Row } from "../../operators/tables/rows.ts";
import { allOf, conjunctsOf, type Expression, isCall, partsOf, volatileIn } from "../plan/expression.ts";
import { columnsIn, type RelationOf } from "../plan/relation.ts";
import { shortText } from "../plan/sql-text.ts";
import { offsetOf } from "./event-times.ts";
import { assertRepeatable, Columns, type Edge, filtered, projected, type Steps, typesOf } from "./steps.ts";

/** The condition holds while the clock is `before` or after `time` plus `offset`, and perhaps at that instant. */
interface ClockBound {
  time: Expression;
  offset: number;
  before: boolean;
  inclusive: boolean;
}

function clockBoundOf(condition: Expression): ClockBound {
  for (const side of isCall(condition, "<", "<=", ">", ">=") ? [0, 1] : []) {
    const { name, args } = condition as Extract<Expression, { op: "call" }>;
    const [base, offset] = offsetOf(args[side]);
    if (isCall(base, "$now") && !volatileIn(args[1 - side]))
      return {
        time: args[1 - side],
        offset: -offset,
        before: name.startsWith("<") === (side === 0),
        inclusive: name.endsWith("="),
      };
  }
  return assertRepeatable(condition, "in such a condition") as never;
}

export function lowerFilter(steps: Steps, relation: RelationOf<"filter">, given: Edge): Edge {
  const all = conjunctsOf(relation.condition);
  const timed = all.filter((each) => partsOf(each).some((part) => isCall(part, "$now")));
  if (timed.length === 0) return filtered(given, relation.condition);
  const others = all.filter((each) => !timed.includes(each));
  const columns = new Columns(columnsIn(given));
  const bounds = timed.map(clockBoundOf).map((bound) => ({ ...bound, at: columns.field(bound.time).at }));
  const input = projected(others.length > 0 ? filtered(given, allOf(others)) : given, columns.expressions);
  const spanOf = (row: Row): [number, number] => {
    let [from, until] = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
    for (const { at, offset, before, inclusive } of bounds) {
      if (row[at] === null) return [0, 0];
      const exact = (Number(row[at]) + offset) / 1000;
      const flips = before === inclusive ? Math.floor(exact) + 1 : Math.ceil(exact);
      if (before) until = Math.min(until, flips);
      else from = Math.max(from, flips);
    }
    return [from, until];
  };
  const bounded = bounds.some(({ before }) => before);
  const holder = {
    kind: "clock",
    text: `WHERE ${shortText(allOf(timed), given.fields)}`,
    keeps: `each row${bounded ? ", until the clock takes it out" : ""}`,
    bounded,
    relation,
  };
  const keyOf = keyOfFields(fieldsOf(typesOf(input)));
  const edge = steps.keyed(holder, [input], (step) => steps.nodeOf(input, step), keyOf, clockFilterLogic(spanOf), {
    fields: input.fields,
    changing: true,
    times: [],
  });
  return projected(edge, columnsIn(given), given.fields);
}
