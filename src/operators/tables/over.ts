// Window functions, such as `lag` and running sums. A partition that has changed is computed anew.
import type { Cells } from "../../runtime/state/cells.ts";
import { type Compare, comparerOf, type Value, type ValueType } from "../../schema/values.ts";
import { firstWhere } from "../windows/search.ts";
import { Bag, isEmptyTree, type Tree } from "./bag.ts";
import { type Fold, type FoldCall, foldOf } from "./folds.ts";
import type { Grouped } from "./grouped.ts";
import { fieldsOf, orderOf, type Row, type SortField, totalOrderOf, weighted } from "./rows.ts";

/** `at` is the position of a count of rows or groups, or for a `range`, of the value at which the frame starts or ends. */
export type FrameBound =
  "unbounded" | "row" | "peers" | { unit: "rows" | "groups" | "range"; at: number; sign: 1 | -1 };

export interface OverCall {
  /** One of SQL's ranking and navigation functions, or `fold`. */
  name: string;
  /** The positions of its arguments. */
  args: number[];
  fold?: FoldCall;
  ignoreNulls: boolean;
  start: FrameBound;
  end: FrameBound;
}

/** A partition's rows in order, each with a weight of 1. Rows that tie are a group. */
export interface Partition {
  rows: Row[];
  groupOf: number[];
  /** The index of each group's first row, and then the number of rows. */
  starts: number[];
}

export function overRows(
  types: ValueType[],
  order: SortField[],
  calls: OverCall[],
  output: ValueType[],
): Grouped<Tree> {
  const bag = new Bag("rows", totalOrderOf(order, fieldsOf(types)));
  const peers = orderOf(order);
  const compare = totalOrderOf(order, fieldsOf(output));
  return {
    compare,
    start: () => [],
    add: (tree, row, cells) => bag.add(cells, tree, row),
    answer(tree, cells) {
      const partition = partitionOf(bag.rows(cells, tree), peers);
      const { rows } = partition;
      for (const results of calls.map((call) => resultsOf(call, partition, order[0])))
        for (const [at, row] of rows.entries()) row.push(results[at]);
      const answer: Row[] = [];
      for (const row of rows.sort(compare)) {
        const last = answer.at(-1);
        if (last && compare(last, row) === 0) last[0]++;
        else answer.push(row);
      }
      return answer;
    },
    isEmpty: isEmptyTree,
    drop: (tree, cells) => void bag.drop(cells, tree),
  };
}

export function partitionOf(sorted: Row[], peers: Compare<Row>): Partition {
  const rows = sorted.flatMap((row) => Array.from({ length: row[0] }, () => weighted(row, 1)));
  const starts: number[] = [];
  const groupOf = rows.map(
    (row, at) => (at > 0 && peers(rows[at - 1], row) === 0 ? starts.length : starts.push(at)) - 1,
  );
  starts.push(rows.length);
  return { rows, groupOf, starts };
}

export function resultsOf(call: OverCall, partition: Partition, key: SortField): Value[] {
  const { rows, groupOf, starts } = partition;
  const { name, args } = call;
  const frameOf = (at: number): [number, number] => [
    edgeOf(call.start, 0, at, partition, key),
    edgeOf(call.end, 1, at, partition, key),
  ];
  if (call.fold) return foldFrames(foldOf(call.fold, "frame", true), rows, frameOf);
  const counted = [...rows.keys()].filter((at) => !call.ignoreNulls || rows[at][args[0]] !== null);
  const placeOf = (at: number): number => firstWhere(counted, (index) => index >= at);
  return rows.map((row, at): Value => {
    const given = args.length > 1 ? row[args[1]] : 1;
    const count = Number(given);
    switch (name) {
      case "row_number":
        return at + 1;
      case "rank":
        return starts[groupOf[at]] + 1;
      case "dense_rank":
        return groupOf[at] + 1;
      case "percent_rank":
        return starts[groupOf[at]] / Math.max(1, rows.length - 1);
      case "cume_dist":
        return starts[groupOf[at] + 1] / rows.length;
      case "ntile":
        return row[args[0]] === null ? null : tileOf(at, rows.length, Number(row[args[0]]));
      case "lag":
      case "lead": {
        if (given === null || count === 0) return given === null ? null : row[args[0]];
        const step = name === "lag" ? -count : count;
        const found = counted[step < 0 ? placeOf(at) + step : placeOf(at + 1) + step - 1];
        return found !== undefined ? rows[found][args[0]] : args.length > 2 ? row[args[2]] : null;
      }
      default: {
        const [from, to] = frameOf(at).map(placeOf);
        const place = name === "last_value" ? to - 1 : from + count - 1;
        return given !== null && place >= from && place < to ? rows[counted[place]][args[0]] : null;
      }
    }
  });
}

/** The first tiles have one row more than the others. */
function tileOf(at: number, rows: number, tiles: number): number {
  const [size, larger] = [Math.floor(rows / tiles), rows % tiles];
  return 1 + (at < larger * (size + 1) ? Math.floor(at / (size + 1)) : Math.floor((at - larger) / size));
}

/** The index of a frame's first row, or with `past` 1, of the first row behind it. */
function edgeOf(
  bound: FrameBound,
  past: 0 | 1,
  at: number,
  { rows, groupOf, starts }: Partition,
  key: SortField,
): number {
  const within = (index: number, most: number): number => Math.max(0, Math.min(index, most));
  if (bound === "unbounded") return past * rows.length;
  if (bound === "row") return at + past;
  if (bound === "peers" || (bound.unit === "range" && rows[at][key.at] === null)) return starts[groupOf[at] + past];
  const given = rows[at][bound.at];
  if (bound.unit === "rows") return within(at + bound.sign * Number(given) + past, rows.length);
  if (bound.unit === "groups")
    return starts[within(groupOf[at] + bound.sign * Number(given) + past, starts.length - 1)];
  const compare = comparerOf(key.type);
  return firstWhere(rows, (row) => {
    if (row[key.at] === null) return !key.nullsFirst;
    return Math.sign(compare(row[key.at], given)) * (key.descending ? -1 : 1) >= past;
  });
}

/** Moves one frame along the rows, and adds and takes out only those at its edges. */
function foldFrames(fold: Fold, rows: Row[], frameOf: (at: number) => [number, number]): Value[] {
  const pages = new Map<string, unknown>();
  const cells = {
    get: (name: string, index: number): unknown => pages.get(`${index} ${name}`),
    set: (name: string, index: number, page: unknown): unknown => pages.set(`${index} ${name}`, page),
  } as unknown as Cells;
  let [state, from, to] = [fold.start(), 0, 0];
  let result = fold.result(state, cells);
  return rows.map((_, at) => {
    const [start, edge] = frameOf(at);
    const end = Math.max(start, edge);
    if (start === from && end === to) return result;
    while (to < end) state = fold.add(state, rows[to++], cells);
    while (from > start) state = fold.add(state, rows[--from], cells);
    while (to > end) state = fold.add(state, weighted(rows[--to], -1), cells);
    while (from < start) state = fold.add(state, weighted(rows[from++], -1), cells);
    result = fold.result(state, cells);
    return result;
  });
}
