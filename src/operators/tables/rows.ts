// What passes between the steps of a table: rows with a weight. Weights commute, so a step takes them in any order.
import type { Key, KeyPart } from "../../runtime/state/keys.ts";
import { type Compare, comparerOf, identityOf, isFloating, type Value, type ValueType } from "../../schema/values.ts";

/** How many times the row is added, or if negative taken out, and then its columns. No step changes a row that it has sent. */
export type Row = [weight: number, ...columns: Value[]];

/** A column, by its position in a `Row`. */
export interface Field {
  at: number;
  type: ValueType;
}

export interface SortField extends Field {
  descending?: boolean;
  nullsFirst?: boolean;
}

/** The watermark at which no more rows with this row's time can come. */
export type ClosesAt = (row: Row) => number;

export function fieldsOf(types: readonly ValueType[], first = 1): Field[] {
  return types.map((type, index) => ({ at: first + index, type }));
}

export function weighted(row: Row, weight: number): Row {
  const copy = row.slice() as Row;
  copy[0] = weight;
  return copy;
}

export function orderOf(fields: readonly SortField[]): Compare<Row> {
  const positions = fields.map(({ at }) => at);
  const comparers = fields.map(({ type }) => comparerOf(type));
  return (first, second) => {
    for (let index = 0; index < positions.length; index++) {
      const a = first[positions[index]];
      const b = second[positions[index]];
      if (a === b) continue;
      if (a === null || b === null) return (a === null) === Boolean(fields[index].nullsFirst) ? -1 : 1;
      const order = comparers[index](a, b);
      if (order !== 0) return fields[index].descending ? -order : order;
    }
    return 0;
  };
}

/** Breaks the ties of `order` by the rest of `all`, so that no result depends on which row came first. */
export function totalOrderOf(order: readonly SortField[], all: readonly Field[]): Compare<Row> {
  return orderOf([...order, ...all.filter(({ at }) => !order.some((field) => field.at === at))]);
}

export function keyOfFields(fields: readonly Field[]): (row: Row) => Key {
  const parts = fields.map(({ at, type }): ((row: Row) => KeyPart) => {
    if (type.items || type.id === "INTERVAL") return (row) => identityOf(row[at], type);
    if (!isFloating(type)) return (row) => row[at] as KeyPart;
    return (row) => (Number.isFinite(row[at]) ? (row[at] as number) : String(row[at]));
  });
  if (parts.length <= 1) return parts[0] ?? (() => 0);
  return (row) => {
    const key = new Array<KeyPart>(parts.length);
    for (let index = 0; index < parts.length; index++) key[index] = parts[index](row);
    return key;
  };
}

export function identityOfRow(row: Row, types: readonly ValueType[]): string {
  let text = "";
  for (let index = 0; index < types.length; index++) text += identityOf(row[index + 1], types[index]);
  return text;
}

/** The changes that turn one set of rows into another. Both are sorted by `compare`, with no row twice. */
export function difference(before: readonly Row[], after: readonly Row[], compare: Compare<Row>): Row[] {
  const changes: Row[] = [];
  for (let old = 0, next = 0; old < before.length || next < after.length; ) {
    const order = old === before.length ? 1 : next === after.length ? -1 : compare(before[old], after[next]);
    const weight = (order >= 0 ? after[next][0] : 0) - (order <= 0 ? before[old][0] : 0);
    if (weight !== 0) changes.push(weighted(order < 0 ? before[old] : after[next], weight));
    if (order <= 0) old++;
    if (order >= 0) next++;
  }
  return changes;
}
