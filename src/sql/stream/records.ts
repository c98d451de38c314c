// Where a job's records become a table's rows, and a table's rows records again.
import { MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";
import { NetChanges } from "../../operators/tables/net-changes.ts";
import { codeOfRows, fieldsOf, keyOfFields, type Row } from "../../operators/tables/rows.ts";
import { FlatMapOperator } from "../../runtime/chain/flat-map.ts";
import { Chained, type Operator } from "../../runtime/operator.ts";
import { generate } from "../../runtime/specialise.ts";
import { hashKey } from "../../runtime/state/keys.ts";
import { failureIn, type Step } from "../../runtime/step.ts";
import { isObject, Misfit } from "../../schema/convert.ts";
import { fromJs, inField, valueTypeOf } from "../../schema/from-js.ts";
import type { Change, Column } from "../../schema/types.ts";
import type { Value } from "../../schema/values.ts";
import { pushFrom } from "./calculate.ts";
import type { Readable } from "./lower.ts";
import { type Edge, edgeAt, type Steps, typesOf } from "./steps.ts";

export interface RecordTable {
  name: string;
  columns: Column[];
  /** Whether the records are `{ kind, row }`. */
  changes: boolean;
  /** Whether its source may give rows as they are, among the records. */
  typed?: boolean;
}

export function misfitError(misfit: Misfit, what: string): MillraceError {
  return new MillraceError("BAD_ROW", {
    message: `${what} ${misfit.cause}.`,
    fix: misfit.hint ?? "Correct the value, or declare a type that holds it.",
  });
}

/** Columns that are not `used` are left NULL. It throws for a record that does not fit. */
export function rowMaker(
  { name, columns, changes, typed }: RecordTable,
  used: (index: number) => boolean,
): (record: unknown) => Row {
  const converters = columns.map(({ logicalType }) => fromJs(logicalType));
  const names = columns.map((column) => column.name);
  // A name such as `constructor` must not find what every object inherits.
  const field = (at: number): string =>
    names[at] in Object.prototype ? `(Object.hasOwn(row, n${at}) ? row[n${at}] : null)` : `row[n${at}]`;
  const make = generate(
    ["names", "converters"],
    `${names.map((_, at) => `const n${at} = names[${at}], c${at} = converters[${at}];`).join(" ")}
    return (weight, row) => [weight, ${names.map((_, at) => (used(at) ? `c${at}(${field(at)})` : "null"))}];`,
  )(names, converters) as (weight: number, row: object) => Row;
  return (record) => {
    if (typed && Array.isArray(record) && record.length === names.length + 1 && record[0] === 1) return record as Row;
    const { kind, row } = changes ? (Object(record) as Change) : { kind: "insert", row: record };
    if ((kind !== "insert" && kind !== "delete") || !isObject(row)) {
      const wanted = changes ? '{ kind: "insert" or "delete", row }' : "an object";
      throw new MillraceError("BAD_ROW", {
        message: `The table ${name} was given ${show(record)}.`,
        fix: `Give it ${wanted} with a field for each column.`,
      });
    }
    try {
      return make(kind === "insert" ? 1 : -1, row);
    } catch (error) {
      try {
        for (const [at, own] of names.entries())
          if (used(at)) inField(own, converters[at], Object.hasOwn(row, own) ? row[own] : null);
      } catch (placed) {
        if (placed instanceof Misfit) throw misfitError(placed, `A row of ${name}`);
      }
      throw error;
    }
  };
}

class ToRows extends Chained {
  readonly #step: Step;
  readonly #make: (record: unknown) => Row;

  constructor(next: Operator, step: Step, make: (record: unknown) => Row) {
    super(next);
    this.#step = step;
    this.#make = make;
  }

  push(records: unknown[]): void {
    const rows = new Array<Row>(records.length);
    let at = 0;
    try {
      for (; at < records.length; at++) rows[at] = this.#make(records[at]);
    } catch (error) {
      throw failureIn(this.#step, error, { record: records[at] });
    }
    pushFrom(this.next, rows, records);
  }
}

/** The records of `node` as a table. `time` is the index of the column that is their event time. `used` gathers the columns that are read. */
export function readRecords(
  steps: Steps,
  node: number,
  table: RecordTable,
  time?: number,
  used = new Set<number>(),
): Required<Readable> {
  const fields = table.columns.map(({ name, logicalType }) => ({ name, type: valueTypeOf(logicalType) }));
  const output = { fields, changing: table.changes };
  const rows = steps.transform(
    node,
    output,
    `rows of ${table.name}`,
    (next, step) =>
      new ToRows(
        next,
        step,
        rowMaker(table, (index) => used.has(index)),
      ),
  );
  const times = fields.map((_, index) =>
    index === time ? { reach: 0, family: table.name, window: false } : undefined,
  );
  return {
    edge: edgeAt(rows, fields, table.changes, times, table.name),
    use(columns) {
      for (const index of columns) used.add(index);
    },
  };
}

export interface RecordForm {
  names: string[];
  /** By field. It gets the whole row. */
  fields: ((row: Row) => unknown)[];
  /** Whether to send `{ kind, row }`. */
  changes: boolean;
  /** The indexes of the columns by which changes go to a subtask. Defaults to all. */
  key?: number[];
}

/** The node that sends the edge's rows as records. Rows that change leave at checkpoints alone, as net changes. */
export function writeRecords(steps: Steps, edge: Edge, { names, fields, changes, key }: RecordForm): number {
  const [types, words] = [typesOf(edge), `changes of ${steps.prefix}`];
  let node = steps.nodeOf(edge);
  const all = fieldsOf(types);
  if (edge.changing && steps.builder.tapAt(node).captured) {
    const keyOf = key && keyOfFields(key.map((index) => all[index]));
    node = steps.held(node, edge, keyOf ? (row) => hashKey(keyOf(row)) : codeOfRows(types));
  } else if (edge.changing) {
    const isHome = edge.home?.every((index) => !key || key.includes(index));
    if (!isHome)
      node = steps.exchange(node, key ? keyOfFields(key.map((index) => all[index])) : codeOfRows(types), words);
    node = steps.transform(node, edge, words, (next) => new NetChanges(next, types));
  }
  // Names reach the code only as quoted text. Only as a computed name is __proto__ a field.
  const labels = names.map((name) => (name === "__proto__" ? '["__proto__"]' : JSON.stringify(name)));
  const objectOf = generate(
    fields.map((_, at) => `field${at}`),
    `return (row) => ({ ${labels.map((label, at) => `${label}: field${at}(row)`)} });`,
  )(...fields) as (row: Row) => object;
  const recordOf = (row: Row): object =>
    changes ? { kind: row[0] > 0 ? "insert" : "delete", row: objectOf(row) } : objectOf(row);
  const recordsOf = (given: unknown): Iterable<object> =>
    Math.abs((given as Row)[0]) === 1 ? [recordOf(given as Row)] : copies(given as Row);
  function* copies(row: Row): Generator<object> {
    for (let copy = Math.abs(row[0]); copy > 0; copy--) yield recordOf(row);
  }
  return steps.transform(
    node,
    undefined,
    `records of ${steps.prefix}`,
    (next, step) => new FlatMapOperator(next, step, recordsOf, false),
  );
}

export function fieldFrom(index: number, convert: (value: Value) => unknown): (row: Row) => unknown {
  return (row) => convert(row[index + 1]);
}

export function changesRefused(what: string, fix: string): MillraceError {
  return new MillraceError("SQL_CHANGING_RESULT", {
    message: `The result has updates and deletes, but ${what} only appends.`,
    fix: `${fix} Or make it append: group by window_start and window_end of a window over a column that has a WATERMARK.`,
  });
}
