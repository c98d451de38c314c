// Expresses each of SQL's aggregates by folds, and an expression over their results.
import {
  BIGINT,
  DOUBLE,
  isFloating,
  isOrdered,
  listType,
  rangeOf,
  structType,
  VARCHAR,
  type ValueType,
} from "../../schema/values.ts";
import { allOf, call, canonical, cast, column, constant, type Expression } from "./expression.ts";
import {
  type FoldPlan,
  fieldFor,
  join,
  type NamedType,
  project,
  type Relation,
  type SortKey,
  union,
  values,
} from "./relation.ts";
import { shortText } from "./sql-text.ts";

export interface AggregateCall {
  name: string;
  args: Expression[];
  type: ValueType;
  order: SortKey[];
  filter?: Expression;
  distinct: boolean;
}

/** Adds a fold, and gives its result. That is NULL where a whole table has no rows. */
export type AddFold = (fold: FoldPlan, type: ValueType) => Expression;

const EXTREMES = /^(?:(min|bool_and)|max|bool_or)$/;
const BY_ANOTHER = /^(?:arg_?(min|max)(_null)?|(min|max)_by)$/;
const SPREADS = /^(stddev|var)(?:iance|_samp|(_pop))?$/;

export function aggregateOf({ name, args, type, order, filter, distinct }: AggregateCall, add: AddFold): Expression {
  const [value] = args;
  const plain = { value, order: [], filter, distinct };
  const zero = constant(0, BIGINT);
  const count = (): Expression => call("$coalesce", [add({ ...plain, kind: "count" }, BIGINT), zero], BIGINT);
  const ifMoreThan = (least: number, result: Expression): Expression =>
    call("$case", [call(">", [count(), constant(least, BIGINT)]), result, constant(null, type)], type);
  const first = (keys: SortKey[], notNull: Expression[]): Expression => {
    const conditions = [
      ...(filter ? [filter] : []),
      ...notNull.map((each) => call("$not", [call("$is_null", [each])])),
    ];
    return add(
      {
        kind: "first",
        value,
        order: keys,
        distinct: false,
        filter: conditions.length > 0 ? allOf(conditions) : undefined,
      },
      type,
    );
  };

  if (name === "count" || name === "count_star") return count();
  if (/^(sum|fsum|sumkahan|kahan_sum|avg|mean|favg)$/.test(name) && (isFloating(value.type) || rangeOf(value.type))) {
    const sum = add(
      { ...plain, kind: "sum" },
      isFloating(value.type) ? DOUBLE : name.includes("sum") ? type : value.type,
    );
    if (!name.includes("sum")) return ifMoreThan(0, call("$mean", [sum, count()], type));
    return ifMoreThan(0, isFloating(type) ? sum : call("$checked", [sum], type));
  }
  if (/^count_?if$/.test(name))
    return aggregateOf({ name: "sum", args: [cast(value, BIGINT)], type, order, filter, distinct }, add);
  const [spread, root, whole] = SPREADS.exec(name) ?? [];
  if (spread) {
    const rows = cast(whole ? count() : call("-", [count(), constant(1, BIGINT)], BIGINT), DOUBLE);
    const variance = call(
      "/",
      [call("$checked", [add({ ...plain, kind: "deviation" }, DOUBLE)], DOUBLE), rows],
      DOUBLE,
    );
    return ifMoreThan(whole ? 0 : 1, root === "stddev" ? call("sqrt", [variance], DOUBLE) : variance);
  }
  const [extreme, least] = EXTREMES.exec(name) ?? [];
  if (extreme && args.length === 1 && isOrdered(value.type))
    return first([{ by: value, descending: !least, nullsFirst: false }], []);
  const [byAnother, end, keepsNull, otherEnd] = BY_ANOTHER.exec(name) ?? [];
  if (byAnother && args.length === 2 && isOrdered(args[1].type))
    return first(
      [{ by: args[1], descending: (end ?? otherEnd) === "max", nullsFirst: false }, ...order],
      keepsNull ? [args[1]] : args,
    );
  if (/^(first|arbitrary|any_value)$/.test(name)) return first(order, name === "any_value" ? args : []);
  if (name === "last")
    return first(
      order.map(({ by, descending, nullsFirst }) => ({ by, descending: !descending, nullsFirst: !nullsFirst })),
      [],
    );
  if (name === "list" || name === "array_agg") return add({ ...plain, kind: "list", order }, type);

  // DuckDB computes any other from the list of its values, whenever that changes.
  const varying = Math.max(1, args.findLastIndex(({ op }) => op !== "constant") + 1);
  const tuple = structType(
    args.slice(0, varying).map((_, at) => `v${at}`),
    args.slice(0, varying).map((each) => each.type),
  );
  const item = varying === 1 ? value : call("row", args.slice(0, varying), tuple);
  const lists = listType(item.type);
  const list = call(
    "$coalesce",
    [add({ ...plain, kind: "list", value: item, order }, lists), constant([], lists)],
    lists,
  );
  const [named, options] = [constant(name, VARCHAR), args.slice(varying)];
  return varying === 1
    ? call("list_aggr", [list, named, ...options], type)
    : call("$aggregate", [named, list, ...options], type);
}

export function foldField(
  { kind, value, order, distinct }: FoldPlan,
  type: ValueType,
  fields: readonly NamedType[],
): NamedType {
  const name =
    kind === "first" && order.length === 1 && order[0].by === value ? (order[0].descending ? "max" : "min") : kind;
  return { name: `${name}(${distinct ? "DISTINCT " : ""}${value ? shortText(value, fields) : "*"})`, type };
}

/** The groups' columns, and then the calls'. Without groups it has one row, whatever the input. */
export function aggregate(input: Relation, groups: Expression[], calls: AggregateCall[]): Relation {
  const fields = groups.map((group) => fieldFor(group, input.fields));
  const folds = new Map<string, FoldPlan>();
  const results = calls.map((each) =>
    aggregateOf(each, (fold, type) => {
      const text = canonical([fold, type.sql]);
      if (!folds.has(text)) fields.push(foldField(fold, type, input.fields));
      return column(groups.length + [...folds.set(text, fold).keys()].indexOf(text), type);
    }),
  );
  const node: Relation = { kind: "aggregate", inputs: [input], groups, folds: [...folds.values()], fields };
  const whole = groups.length > 0 ? node : { ...join("left", values([], [[]]), node, []), unique: true };
  const projected = project(whole, [...groups.map(({ type }, at) => column(at, type)), ...results]);
  const named = calls.map(({ name, args, type }) =>
    fieldFor(call(name.replace("count_star", "count"), args, type), input.fields),
  );
  return projected === whole ? whole : { ...projected, fields: [...fields.slice(0, groups.length), ...named] };
}

/** As `aggregate`, with a last column for each call of GROUPING, which lists indexes of `groups`. */
export function groupingSets(
  input: Relation,
  groups: Expression[],
  calls: AggregateCall[],
  sets: number[][],
  groupings: number[][],
): Relation {
  return union(
    sets.map((set) =>
      project(
        aggregate(
          input,
          set.map((index) => groups[index]),
          calls,
        ),
        [
          ...groups.map(({ type }, index) =>
            set.includes(index) ? column(set.indexOf(index), type) : constant(null, type),
          ),
          ...calls.map(({ type }, index) => column(set.length + index, type)),
          ...groupings.map((indexes) =>
            constant(
              indexes.reduce((bits, index) => 2 * bits + +!set.includes(index), 0),
              BIGINT,
            ),
          ),
        ],
      ),
    ),
  );
}

export function simpleCall(name: string, args: Expression[], type: ValueType, filter?: Expression): AggregateCall {
  return { name, args, type, order: [], filter, distinct: false };
}
