// A join that asks a table for the rows of each batch, and keeps no copy of it.
import type { Row } from "../../operators/tables/rows.ts";
import { FlatMapOperator } from "../../runtime/chain/flat-map.ts";
import { type AsyncMapping, MapAsyncOperator } from "../../runtime/chain/map-async.ts";
import { Chained } from "../../runtime/operator.ts";
import type { TableLookup } from "../../runtime/table-lookup.ts";
import { rangeOf, type Value } from "../../schema/values.ts";
import { allOf, cannotRun, columnsOf, type Expression, isCall, renumber, substitute } from "../plan/expression.ts";
import { columnsIn, type Relation, type RelationOf } from "../plan/relation.ts";
import { shortText } from "../plan/sql-text.ts";
import { Program } from "./compile.ts";
import { Columns, type Edge, edgeAt, projected, type Steps } from "./steps.ts";

/** A checkpoint holds the batches that wait for their answers, so they are small and few. */
const BATCH_ROWS = 512;
const CALLS = { concurrency: 2, ordered: true, timeoutMs: 600_000, retries: 0, retryDelayMs: 0, timed: false };

export interface LookupTable {
  name: string;
  /** Its columns as queries see them, each an expression over those that are stored. */
  expressions: Expression[];
  lookup: TableLookup;
}

/** The inputs whose rows flow into the node. */
export function inputsRead(relation: Relation): Relation[] {
  return relation.kind === "join" && relation.lookup ? relation.inputs.slice(0, 1) : relation.inputs;
}

class InBatches extends Chained {
  push(rows: unknown[]): void {
    for (let at = 0; at < rows.length; at += BATCH_ROWS) this.next.push([rows.slice(at, at + BATCH_ROWS)], undefined);
  }
}

/** The table beneath projections, and their columns over its stored ones. */
function flattened(relation: Relation, tableOf: (name: string) => LookupTable): [LookupTable, Expression[]] {
  if (relation.kind === "scan") {
    const table = tableOf(relation.table);
    return [table, table.expressions];
  }
  const [table, inner] = flattened(relation.inputs[0], tableOf);
  const { expressions } = relation as RelationOf<"project">;
  return [table, expressions.map((each) => substitute(each, ({ index }) => inner[index]))];
}

/** The stored column whose value this is. A number keeps its value in a type that has room for all of its digits. */
function storedColumn(expression: Expression): number | undefined {
  if (expression.op === "column") return expression.type.items ? undefined : expression.index;
  if (!isCall(expression, "$cast")) return undefined;
  const [to, from] = [expression.type, expression.args[0].type];
  return rangeOf(to) && rangeOf(from) && (to.scale ?? 0) >= (from.scale ?? 0)
    ? storedColumn(expression.args[0])
    : undefined;
}

export function lowerLookup(
  steps: Steps,
  relation: RelationOf<"join">,
  left: Edge,
  tableOf: (name: string) => LookupTable,
): Edge {
  const { conditions, fields, place } = relation;
  const [table, right] = flattened(relation.inputs[1], tableOf);
  const width = left.fields.length;
  if (left.changing)
    throw cannotRun(
      `A lookup in ${table.name} for rows that change`,
      place,
      `A row that leaves could get another answer than it got when it came. Capture ${table.name} with 'postgres-cdc', and join it without FOR SYSTEM_TIME AS OF.`,
    );
  const layout = new Columns(columnsIn(left));
  const key = conditions.flatMap((condition) =>
    (isCall(condition, "=") ? [condition.args, condition.args.toReversed()] : []).flatMap(([given, own]) => {
      if (columnsOf(given).some((at) => at >= width) || columnsOf(own).some((at) => at < width)) return [];
      const index = storedColumn(substitute(own, (each) => right[each.index - width]));
      return index === undefined ? [] : [{ index, ...layout.field(given) }];
    }),
  );
  if (key.length === 0)
    throw cannotRun(
      `A lookup in ${table.name} without a key`,
      place,
      `In ON, compare a stored column of ${table.name} by = with a value of its type.`,
    );

  const read = [...new Set(columnsOf(...right))];
  const create = (now: () => number): AsyncMapping["callback"] => {
    const find = table.lookup(key, read);
    const surroundings = { functions: steps.functions, now };
    const [joining, testing] = [new Program(surroundings), new Program(surroundings)];
    const found = read.map((_, at) => `found[${at}]`);
    const added = right.map((each) =>
      joining.code(
        renumber(each, (index) => read.indexOf(index)),
        found,
      ),
    );
    const own = Array.from({ length: width + 1 }, (_, at) => `row[${at}]`);
    const joined = joining.build<(row: Row, found: Value[]) => Row>("row, found", `return [${[...own, ...added]}];`);
    const all = fields.map((_, at) => `row[${at + 1}]`);
    const accepts = testing.build<(row: Row) => boolean>(
      "row",
      `return ${testing.code(allOf(conditions), all)} === true;`,
    );
    return async (batch, { signal }) => {
      const rows = batch as Row[];
      const isAsked = (row: Row): boolean => key.every(({ at }) => row[at] !== null);
      const answers = await find(
        rows.filter(isAsked).map((row) => key.map(({ at }) => row[at])),
        signal,
      );
      let next = 0;
      return rows.flatMap((row) => {
        const matches = isAsked(row) ? answers[next++].map((each) => joined(row, each)).filter(accepts) : [];
        if (matches.length > 0 || relation.join === "inner") return matches;
        return [[...row.slice(0, width + 1), ...right.map(() => null)]];
      });
    };
  };

  const text = `${relation.join.toUpperCase()} JOIN ${table.name} by lookup ON ${shortText(allOf(conditions), fields, 100)}`;
  const holder = { kind: "lookup", text, keeps: "the rows that wait for their answer", bounded: true, relation };
  const { named, signature } = steps.hold(holder, [left.account.join(" of ")]);
  const input = steps.nodeOf(projected(left, layout.expressions), named.step);
  const { node: asked } = steps.builder.add({
    kind: "stateful",
    ...named,
    inputs: [steps.transform(input, undefined, named.step, (next) => new InBatches(next))],
    timed: false,
    signature,
    create: (next, task) => {
      const callback = create(() => task.scope.clock.now());
      return new MapAsyncOperator(next, { ...named, ...CALLS, signature, callback }, task, undefined);
    },
  });
  const node = steps.transform(
    asked,
    { fields, changing: false },
    named.step,
    (next, step) => new FlatMapOperator(next, step, (rows) => rows as Row[], false),
  );
  return edgeAt(node, fields, false, left.times, named.name);
}
