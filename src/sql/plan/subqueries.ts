// Expresses subqueries and set operations by plain joins and aggregates.
import { BIGINT, BOOLEAN, listType, type ValueType } from "../../schema/values.ts";
import { aggregate, simpleCall } from "./aggregates.ts";
import { allOf, type Call, call, column, constant, type Expression, renumber, SAME } from "./expression.ts";
import {
  columnsIn,
  fieldFor,
  filter,
  join,
  mapExpressions,
  project,
  type Relation,
  range,
  select,
  union,
} from "./relation.ts";

/** The left rows, and whether `conditions` hold for some right row. As for IN, that is NULL where it is unknown. */
export function markJoin(left: Relation, right: Relation, conditions: Call[]): Relation {
  const width = left.fields.length;
  const marked = join("mark", left, right, conditions);
  const keys = conditions.filter(({ name }) => name === SAME);
  const tests = conditions.filter(({ name }) => name !== SAME);
  if (tests.length === 0) return marked;
  const behindMark = (each: Expression): Expression => renumber(each, (index) => (index < width ? index : index + 1));
  let whole: Relation;
  let unknown: Expression;
  if (tests.length === 1) {
    const hasNull = simpleCall("bool_or", [call("$is_null", [onRight(tests[0].args[1], width)])], BOOLEAN);
    whole = lookUp(marked, right, keys, width, [hasNull]);
    const flag = column(whole.fields.length - 1, BOOLEAN);
    unknown = call("$or", [
      flag,
      call("$and", [call("$is_null", [tests[0].args[0]]), call("$not", [call("$is_null", [flag])])]),
    ]);
  } else {
    whole = {
      ...join("mark", marked, right, [...keys, call("$is_null", [allOf(tests)])].map(behindMark)),
      unique: true,
    };
    unknown = column(width + 1, BOOLEAN);
  }
  return project(whole, [...columnsIn(left), call("$mark", [column(width, BOOLEAN), unknown])]);
}

/** A left join in which a second match is an error. */
export function singleJoin(left: Relation, right: Relation, keys: Call[]): Relation {
  const width = left.fields.length;
  const columns = keys.flatMap(({ args: [, key] }) => (key.op === "column" ? key.index - width : []));
  if (isUniqueOn(right, columns)) return { ...join("left", left, right, keys), unique: true };
  const calls = [
    simpleCall("count_star", [], BIGINT),
    ...columnsIn(right).map((each) => simpleCall("first", [each], each.type)),
  ];
  const whole = lookUp(left, right, keys, width, calls);
  const [count, ...firsts] = columnsIn(whole).slice(width + keys.length);
  return project(whole, [...columnsIn(left), ...firsts.map((each) => call("$single", [each, count], each.type))]);
}

function onRight(expression: Expression, width: number): Expression {
  return renumber(expression, (index) => index - width);
}

/** Adds to each row of `left` the keys and the aggregates of its matches. `keys` number the right's columns from `width`. */
function lookUp(
  left: Relation,
  right: Relation,
  keys: Call[],
  width: number,
  calls: Parameters<typeof aggregate>[2],
): Relation {
  const grouped = aggregate(
    right,
    keys.map(({ args }) => onRight(args[1], width)),
    calls,
  );
  const conditions = keys.map(({ name, args }, at) =>
    call(name, [args[0], column(left.fields.length + at, args[1].type)]),
  );
  return { ...join("left", left, grouped, conditions), unique: true };
}

function isUniqueOn(relation: Relation, columns: number[]): boolean {
  const [input] = relation.inputs;
  if (relation.kind === "aggregate") return relation.groups.every((_, at) => columns.includes(at));
  if (relation.kind === "filter") return isUniqueOn(input, columns);
  if (relation.kind !== "project") return false;
  return isUniqueOn(
    input,
    columns.map((at) => relation.expressions[at]).flatMap((each) => (each.op === "column" ? each.index : [])),
  );
}

export function distinct(input: Relation): Relation {
  return input.fields.length === 0 ? input : aggregate(input, columnsIn(input), []);
}

/** Adds a column for each list, and one that counts from 1. */
export function unnest(input: Relation, lists: Expression[]): Relation {
  const items = lists.map((list) => ({
    ...fieldFor(list, input.fields),
    type: list.type.items?.[0] ?? (list.type as ValueType),
  }));
  return {
    kind: "unnest",
    inputs: [input],
    lists,
    fields: [...input.fields, ...items, { name: "ordinality", type: BIGINT }],
  };
}

export function setOperation(operation: "INTERSECT" | "EXCEPT", all: boolean, inputs: Relation[]): Relation {
  const columns = columnsIn(inputs[0]);
  const tagged = union(inputs.map((input, side) => project(input, [...columns, constant(side === 0, BOOLEAN)])));
  const isLeft = column(columns.length, BOOLEAN);
  const counted = aggregate(
    tagged,
    columns,
    [isLeft, call("$not", [isLeft])].map((side) => simpleCall("count_star", [], BIGINT, side)),
  );
  const counts = columnsIn(counted).slice(columns.length);
  const copies = call(operation === "EXCEPT" ? "-" : "least", counts, BIGINT);
  const zero = constant(0, BIGINT);
  const kept = all
    ? unnest(counted, [call("$copies", [copies], listType(BOOLEAN))])
    : filter(counted, [call(">", [counts[0], zero]), call(operation === "EXCEPT" ? "=" : ">", [counts[1], zero])]);
  return select(kept, range(columns.length));
}

/**
 * A lateral subquery arrives as a join of the outer rows with what their distinct values give. If it needs no state,
 * this applies it to each outer row instead. The result has the outer columns, and then those of `inner`.
 */
export function lateral(
  outer: Relation,
  inner: Relation,
  valuesOf: (inner: Relation) => Expression[] | undefined,
): Relation | undefined {
  const given = valuesOf(inner);
  if (given) return project(outer, [...columnsIn(outer), ...given]);
  const input = /^(project|filter|unnest)$/.test(inner.kind) && lateral(outer, inner.inputs[0], valuesOf);
  if (!input) return undefined;
  const moved = mapExpressions(inner, (each) => renumber(each, (index) => index + outer.fields.length));
  if (moved.kind === "project") return project(input, [...columnsIn(outer), ...moved.expressions]);
  return { ...moved, inputs: [input], fields: [...outer.fields, ...inner.fields] };
}
