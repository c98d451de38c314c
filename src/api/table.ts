// `job.table`, `toTable` and `job.sql`, and the methods of a table.
import { badArgument } from "../base/errors.ts";
import { checkOptionNames } from "../base/known-options.ts";
import { show } from "../base/show.ts";
import { checkCallback } from "../runtime/callbacks.ts";
import type { Named } from "../runtime/plan.ts";
import { isResultSink } from "../runtime/result-sink.ts";
import { asyncCallback, isThenable } from "../runtime/step.ts";
import { Misfit } from "../schema/convert.ts";
import { fromJs, valueTypeOf } from "../schema/from-js.ts";
import { toJs } from "../schema/to-js.ts";
import type { Column, LogicalType } from "../schema/types.ts";
import { isTimestamp, type Value } from "../schema/values.ts";
import type { TableShape } from "../sql/plan/duckdb/relations.ts";
import { call, column } from "../sql/plan/expression.ts";
import { planQuery } from "../sql/plan/plan-query.ts";
import { columnsIn } from "../sql/plan/relation.ts";
import { explain } from "../sql/stream/explain.ts";
import { Lowering, type Readable } from "../sql/stream/lower.ts";
import { eventTimeOf } from "../sql/stream/read-table.ts";
import {
  changesRefused,
  fieldFrom,
  misfitError,
  type RecordTable,
  readRecords,
  writeRecords,
} from "../sql/stream/records.ts";
import { type Edge, projected, Steps } from "../sql/stream/steps.ts";
import { Cursor } from "../sql/syntax/cursor.ts";
import { parseType } from "../sql/syntax/data-types.ts";
import { tokenize } from "../sql/syntax/tokens.ts";
import type { PlanBuilder, Tap } from "./plan-builder.ts";
import { publish } from "./publish.ts";
import type { Columns, SqlFunction, SqlOptions, TableOptions } from "./table-types.ts";
import type { Stream, Table } from "./types.ts";

type StreamOf = (tap: Tap) => Stream<never>;

interface Known extends Readable {
  steps: Steps;
  builder: PlanBuilder;
  key?: number[];
}

const tables = new WeakMap<object, Known>();
export const TABLE_OPTIONS = ["columns", "changes", "key", "eventTime"];

function typeNamed(text: unknown, what: string): LogicalType {
  try {
    const cursor = new Cursor(text as string, tokenize(text as string));
    const type = parseType(cursor);
    cursor.end();
    return type;
  } catch {
    throw badArgument(
      `The type of ${what} is ${show(text)}.`,
      'Give one of SQL\'s, such as "STRING", "BIGINT", "DECIMAL(10, 2)" or "TIMESTAMP(3)".',
    );
  }
}

function columnsOf(given: unknown, owner: string): Column[] {
  const entries = typeof given === "object" && given !== null && !Array.isArray(given) ? Object.entries(given) : [];
  if (entries.length === 0)
    throw badArgument(
      `The columns of ${owner} are ${show(given)}.`,
      'Give each its type, as in { id: "BIGINT", page: "STRING" }.',
    );
  return entries.map(([name, type]) => ({
    name,
    logicalType: typeNamed(type, `the column ${name} of ${owner}`),
    comment: null,
  }));
}

/** Checks a table's options. */
export function shapeOf(
  name: string,
  { columns: given, changes = false, key, eventTime }: TableOptions<Columns>,
): RecordTable & { key?: number[]; time?: number } {
  const columns = columnsOf(given, name);
  const indexOf = (wanted: string): number => {
    const index = columns.findIndex((each) => each.name === wanted);
    if (index < 0)
      throw badArgument(
        `${name} has no column ${show(wanted)}.`,
        `Name one of ${columns.map((each) => each.name).join(", ")}.`,
      );
    return index;
  };
  const time = eventTime === undefined ? undefined : indexOf(eventTime);
  if (time !== undefined && !isTimestamp(valueTypeOf(columns[time].logicalType)))
    throw badArgument(
      `The eventTime of ${name} is no timestamp.`,
      "Name a column of TIMESTAMP or TIMESTAMP_LTZ, with up to 6 digits.",
    );
  return { name, columns, changes, key: key === undefined ? undefined : ([key].flat() as string[]).map(indexOf), time };
}

export function timeOfShape(shape: ReturnType<typeof shapeOf>): ((record: unknown) => number | null) | undefined {
  return shape.time === undefined
    ? undefined
    : eventTimeOf(shape, column(shape.time, valueTypeOf(shape.columns[shape.time].logicalType)));
}

export function tableOfRecords(
  { builder, node, timed }: Tap,
  shape: ReturnType<typeof shapeOf>,
  streamOf: StreamOf,
): Table<never> {
  if (shape.time !== undefined && !timed)
    throw badArgument(
      `${shape.name} has an eventTime, but its stream has no event time.`,
      "Give the same time as eventTime to every read() that leads to it.",
    );
  const steps = new Steps(builder, shape.name);
  return tableOf({ ...readRecords(steps, node, shape, shape.time), steps, builder, key: shape.key }, streamOf);
}

export function tableOfEdge(
  builder: PlanBuilder,
  { name, key }: ReturnType<typeof shapeOf>,
  edgeOf: (steps: Steps) => Edge,
  streamOf: StreamOf,
): Table<never> {
  const steps = new Steps(builder, name);
  return tableOf({ edge: edgeOf(steps), steps, builder, key }, streamOf);
}

function tableOf(known: Known, streamOf: StreamOf): Table<never> {
  const { edge, steps, builder } = known;
  const records = (changes: boolean): Stream<never> => {
    if (edge.changing && !changes)
      throw changesRefused("a stream of rows", "Take changes() instead, or write the table to postgresTableSink().");
    known.use?.(edge.fields.keys());
    const fields = edge.fields.map(({ type }, index) => fieldFrom(index, toJs(type)));
    return streamOf(
      builder.tapAt(writeRecords(steps, edge, { names: edge.fields.map(({ name }) => name), fields, changes })),
    );
  };
  const table: Table<never> = {
    changes: () => records(true),
    rows: () => records(false),
    write(id, sink) {
      if (!isResultSink(sink)) return records(false).write(id, sink);
      records(true).write(id, sink.sinkFor({ columns: edge.fields, changing: edge.changing }));
      if (edge.changing) steps.noteCopy(edge, builder.plan.nodes.at(-1) as Named, sink.destination);
    },
    publish(name) {
      known.use?.(edge.fields.keys());
      publish(builder, steps, edge, name);
    },
    explain: () => explain(steps, edge),
  };
  tables.set(table, known);
  return table;
}

function functionOf(name: string, given: SqlFunction) {
  const owner = `the function ${name}`;
  checkOptionNames(owner, given, ["parameters", "returns", "call"]);
  const compute = checkCallback<(...args: unknown[]) => unknown>(`The call of ${owner}`, given.call);
  const parameters = [given.parameters ?? []]
    .flat()
    .map((type) => valueTypeOf(typeNamed(type, `a parameter of ${owner}`)));
  const returned = typeNamed(given.returns, `the result of ${owner}`);
  const [inward, outward] = [parameters.map((type) => toJs(type)), fromJs(returned)];
  const run = (...args: Value[]): Value => {
    const result = compute(...args.map((value, at) => inward[at](value)));
    if (isThenable(result)) throw asyncCallback(`The function ${name}`, result);
    try {
      return outward(result);
    } catch (error) {
      throw error instanceof Misfit
        ? misfitError(Object.assign(error, { path: `its result${error.path}` }), `The function ${name}`)
        : error;
    }
  };
  return { parameters, returns: valueTypeOf(returned), run };
}

export function addSql(
  builder: PlanBuilder,
  id: string,
  query: string,
  options: SqlOptions<Columns, object>,
  streamOf: StreamOf,
): Table<never> {
  const owner = `sql(${show(id)})`;
  if (typeof query !== "string")
    throw badArgument(
      `The query of ${owner} is ${show(query)}.`,
      'Write job.sql("name", "SELECT …", { tables: { orders } }).',
    );
  checkOptionNames(owner, options ?? {}, ["tables", "columns", "functions"]);
  const inputs = new Map(
    Object.entries(options?.tables ?? {}).map(([name, table]) => [name, tables.get(table) as Known]),
  );
  const stranger = [...inputs].find(([, known]) => known?.builder !== builder);
  if (stranger || inputs.size === 0)
    throw badArgument(
      `${owner} was given ${stranger ? `${stranger[0]}, which is no table of this job` : "no tables"}.`,
      "Make one with job.table() or toTable(), and pass { tables: { orders } }.",
    );
  const shapes = new Map<string, TableShape>();
  for (const [name, { edge, key }] of inputs) {
    const time = edge.times.findIndex(Boolean);
    shapes.set(name, { fields: edge.fields, key, time: time < 0 ? undefined : time });
  }
  const functions = new Map(
    Object.entries(options.functions ?? {}).map(([name, given]) => [name, functionOf(name, given)]),
  );
  const { relation, names } = planQuery(query, { tables: shapes, functions });
  const steps = new Steps(builder, id, new Map([...functions].map(([name, { run }]) => [name, run])));
  const anchor = [...inputs.values()][0].edge.node;
  const readable = (name: string): Readable => {
    const { edge, use, steps: own } = inputs.get(name) as Known;
    return { edge: { ...edge, node: own.nodeOf(edge), given: edge.fields, stages: [], account: [name] }, use };
  };
  const planned = new Lowering(steps, readable, () => anchor).edgeOf(relation);
  steps.guard(anchor, id);
  const named = { ...planned, fields: planned.fields.map(({ type }, at) => ({ name: names[at], type })) };
  return tableOf(
    { edge: options.columns ? asDeclared(named, columnsOf(options.columns, owner), owner) : named, steps, builder },
    streamOf,
  );
}

/** A whole number may be declared as another, such as a sum as BIGINT. One that does not fit fails the job. */
function asDeclared(edge: Edge, declared: Column[], owner: string): Edge {
  const wanted = new Map(declared.map(({ name, logicalType }) => [name, valueTypeOf(logicalType)]));
  const fits = (own: string, other = ""): boolean =>
    own === other ||
    [/^(TINY|SMALL|BIG|HUGE)?INT(EGER)?$/, /^DECIMAL\(\d+(,\d+)\)$/].some(
      (kind) => kind.test(own) && kind.test(other) && own.split(",")[1] === other.split(",")[1],
    );
  if (
    wanted.size !== edge.fields.length ||
    edge.fields.some(({ name, type }) => !fits(type.sql, wanted.get(name)?.sql))
  ) {
    const actual = edge.fields.map(({ name, type }) => `${name} ${type.sql}`).join(", ");
    throw badArgument(
      `The columns of ${owner} are not those of its query, which gives ${actual}.`,
      "Correct them, or add a CAST to the query.",
    );
  }
  const fields = edge.fields.map(({ name, type }) => ({ name, type: wanted.get(name) ?? type }));
  return projected(
    edge,
    columnsIn(edge).map((each, at) =>
      each.type.sql === fields[at].type.sql ? each : call("$cast", [each], fields[at].type),
    ),
    fields,
  );
}
