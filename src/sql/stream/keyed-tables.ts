// Makes tables of sources that name rows by their key: a database's log, or a topic of upserts.

import { fieldsOf, keyOfFields, type Row } from "../../operators/tables/rows.ts";
import { ChangesOfTable, isForAll, rowsByKey } from "../../operators/tables/rows-by-key.ts";
import type { Capture, CapturedTable } from "../../runtime/capture.ts";
import { FlatMapOperator } from "../../runtime/chain/flat-map.ts";
import type { Source } from "../../runtime/source.ts";
import type { Key } from "../../runtime/state/keys.ts";
import { valueTypeOf } from "../../schema/from-js.ts";
import { KEY, type KeyedChange, Op } from "../../schema/keyed-change.ts";
import type { Change } from "../../schema/types.ts";
import { type RecordTable, rowMaker } from "./records.ts";
import { type Builder, type Edge, edgeAt, type Steps, tableEdgeOf, typesOf } from "./steps.ts";

type Table = Pick<RecordTable, "name" | "columns">;

/** By job: each origin's source, and its tables so far. */
const shared = new WeakMap<Builder, Map<string, { node: number; tables: CapturedTable[] }>>();

/** `read` adds the node of a source. */
export function readCaptured(
  steps: Steps,
  table: Table,
  { id, origin, options, source }: Capture,
  read: (id: string, source: Source<unknown>) => number,
): Edge {
  const origins = shared.get(steps.builder) ?? new Map();
  shared.set(steps.builder, origins);
  const key = `${id} ${origin}`;
  const tables: CapturedTable[] = origins.get(key)?.tables ?? [];
  const index = tables.push({ ...table, options }) - 1;
  if (!origins.has(key))
    origins.set(key, { tables, node: read(origins.size > 0 ? `${id} ${origins.size + 1}` : id, source(tables)) });
  const words = `changes of ${table.name}`;
  const own = steps.transform(origins.get(key).node, undefined, words, (next) => new ChangesOfTable(next, index));
  return keptByKey(steps, own, table);
}

/**
 * The records of `node` are `{ kind, row }`. An insert replaces the row of its key, and a delete needs the key alone.
 * `key` is the indexes of its columns.
 */
export function readUpserts(steps: Steps, node: number, table: Table, key: number[]): Edge {
  const whole = rowMaker({ ...table, changes: true }, () => true);
  const keyAlone = rowMaker({ ...table, changes: true }, (index) => key.includes(index));
  const fields = fieldsOf(table.columns.map(({ logicalType }) => valueTypeOf(logicalType)));
  const keyOf = keyOfFields(key.map((index) => fields[index]));
  const changeOf = (record: unknown): unknown[][] => {
    const row = ((record as Change | null)?.kind === "delete" ? keyAlone : whole)(record);
    return [[row[0] > 0 ? Op.PUT : Op.REMOVE, 0, keyOf(row), ...row.slice(1)]];
  };
  const words = `changes of ${table.name}`;
  return keptByKey(
    steps,
    steps.transform(node, undefined, words, (next, step) => new FlatMapOperator(next, step, changeOf, false)),
    table,
  );
}

function keptByKey(steps: Steps, input: number, { name, columns }: Table): Edge {
  const fields = columns.map((column) => ({ name: column.name, type: valueTypeOf(column.logicalType) }));
  const keyOf = (change: unknown): Key => (change as KeyedChange)[KEY];
  const named = steps.builder.identified("table", `${name}/rows`);
  const { node } = steps.builder.add({
    kind: "keyed",
    ...named,
    inputs: [steps.exchange(input, keyOf as (row: Row) => Key, named.step, isForAll)],
    timed: false,
    table: tableEdgeOf(fields, true),
    keyOf,
    signature: `the rows of (${fields.map((field) => `${field.name} ${field.type.sql}`).join(", ")}) by key`,
    ...rowsByKey(name, typesOf({ fields })),
  });
  steps.keepers.push(named.name);
  return edgeAt(node, fields, true, [], name);
}
