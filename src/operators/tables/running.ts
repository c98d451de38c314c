// Window functions that only look back, over rows that only append and are ordered by their time. A row's results are
// final once the watermark has passed it, and it is kept only while a later row's frame can reach it.
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import type { Cells } from "../../runtime/state/cells.ts";
import type { Value, ValueType } from "../../schema/values.ts";
import { Bag, type Tree } from "./bag.ts";
import { type Fold, foldOf } from "./folds.ts";
import { type OverCall, type Partition, partitionOf, resultsOf } from "./over.ts";
import { type ClosesAt, fieldsOf, orderOf, type Row, type SortField, totalOrderOf, weighted } from "./rows.ts";

/** A call's fold, and how many of the latest rows it still needs. */
type Frame = [state: unknown, needs: number];
/** `rows` and `groups` count those that have been sent. */
type State = [waiting: Tree, recent: Row[], rows: number, groups: number, frames: Frame[]];

/** Each call is a ranking, `lag` by a constant, or a fold that ends at its row or that row's peers. */
export function runningLogic(
  types: ValueType[],
  order: SortField[],
  calls: OverCall[],
  closesAt: ClosesAt,
): KeyedLogic {
  const bag = new Bag("rows", totalOrderOf(order, fieldsOf(types)));
  const peers = orderOf(order);
  const folds = calls.map(({ fold, start }, at) => fold && foldOf(fold, `fold ${at}`, start !== "unbounded"));

  /** `recent` ends with the rows of `due`. */
  const slide = (
    { start, end }: OverCall,
    fold: Fold,
    frame: Frame,
    recent: Row[],
    due: Partition,
    cells: Cells,
  ): Value[] => {
    const first = recent.length - due.rows.length;
    let [from, to] = [first - frame[1], first];
    const results = due.rows.map((row, index) => {
      const group = due.groupOf[index];
      const isBefore = (at: number): boolean => {
        if (typeof start === "string")
          return start !== "unbounded" && at < first + (start === "row" ? index : due.starts[group]);
        if (start.unit === "rows") return at < first + index - Number(row[start.at]);
        return (recent[at][order[0].at] as number) < (row[start.at] as number);
      };
      while (to < first + (end === "peers" ? due.starts[group + 1] : index + 1))
        frame[0] = fold.add(frame[0], recent[to++], cells);
      while (isBefore(from)) frame[0] = fold.add(frame[0], weighted(recent[from++], -1), cells);
      return fold.result(frame[0], cells);
    });
    frame[1] = start === "unbounded" ? 0 : to - from;
    return results;
  };

  const resultsFor = ([, recent, rows, groups, frames]: State, at: number, due: Partition, cells: Cells): Value[] => {
    const [call, fold] = [calls[at], folds[at]];
    if (fold) return slide(call, fold, frames[at], recent, due, cells);
    if (call.name !== "lag")
      return resultsOf(call, due, order[0]).map(
        (rank) => (rank as number) + (call.name === "dense_rank" ? groups : rows),
      );
    const [value, offset, otherwise] = call.args;
    frames[at][1] = Number(due.rows[0][offset]);
    return due.rows.map((row, index) => {
      const earlier: Row | undefined = recent[recent.length - due.rows.length + index - frames[at][1]];
      return earlier ? earlier[value] : otherwise === undefined ? null : row[otherwise];
    });
  };

  return {
    ownsOutputs: true,
    rearms: true,
    state: (): State => [[], [], 0, 0, folds.map((fold) => [fold?.start() ?? null, 0])],
    onRecord(record, context) {
      const row = record as Row;
      if (closesAt(row) <= context.watermark) return context.countLate(row[0]);
      const state = context.state as State;
      context.setTimer(closesAt(row));
      state[0] = bag.add(context.cells, state[0], row);
    },
    onTimer(time, { state: held, cells }) {
      const state = held as State;
      const [taken, rest] = bag.takeWhile(cells, state[0], (row) => closesAt(row) <= time);
      const [due, recent] = [partitionOf(taken, peers), state[1]];
      for (const row of due.rows) recent.push(row);
      const results = calls.map((_, at) => resultsFor(state, at, due, cells));
      const needed = Math.max(...state[4].map(([, needs]) => needs));
      if (recent.length > 2 * needed) recent.splice(0, recent.length - needed);
      state[0] = rest;
      state[2] += due.rows.length;
      state[3] += due.starts.length - 1;
      return due.rows.map((row, index) => [...row, ...results.map((column) => column[index])]);
    },
  };
}
