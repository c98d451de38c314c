// GROUP BY. Its rows start with the group's columns. A group's state is a row too: its count, those columns, and the
// state of each fold.
import { type Barrier, Chained, MAX_BATCH, type Operator } from "../../runtime/operator.ts";
import type { Cells } from "../../runtime/state/cells.ts";
import { KeyIndex } from "../../runtime/state/key-index.ts";
import type { Key } from "../../runtime/state/keys.ts";
import type { Value, ValueType } from "../../schema/values.ts";
import type { Fold } from "./folds.ts";
import type { Grouped } from "./grouped.ts";
import { type ClosesAt, fieldsOf, orderOf, type Row } from "./rows.ts";

/** The most groups that a combiner holds. */
const MAX_GROUPS = 65_536;

export function canCombine(folds: readonly Fold[]): boolean {
  return folds.every(({ merge }) => merge);
}

/** With `combined`, the step's input is the states that a `GroupCombiner` sends. `output` is the types of its answer. */
export function aggregated(groups: number, folds: Fold[], output: ValueType[], combined: boolean): Grouped<Row> {
  const first = groups + 1;
  return {
    compare: orderOf(fieldsOf(output).slice(groups)),
    start(row) {
      const state = row.slice(0, first) as Row;
      state[0] = 0;
      for (const fold of folds) state.push(fold.start() as Value);
      return state;
    },
    add(state, row, cells) {
      state[0] += row[0];
      for (let index = 0, at = first; index < folds.length; index++, at++) {
        const fold = folds[index];
        state[at] = (combined ? fold.merge?.(state[at], row[at]) : fold.add(state[at], row, cells)) as Value;
      }
      return state;
    },
    answer(state, cells) {
      if (state[0] <= 0) return [];
      const row = state.slice() as Row;
      row[0] = 1;
      for (let index = 0; index < folds.length; index++)
        row[first + index] = folds[index].result(state[first + index], cells);
      return [row];
    },
    // An insert and the delete of another row also make a count of 0, until their other halves come.
    isEmpty: (state) => state[0] === 0 && state.slice(first).every(isNothing),
    drop(state, cells) {
      for (const [index, fold] of folds.entries()) fold.drop?.(state[first + index], cells);
    },
  };
}

function isNothing(state: Value): boolean {
  return Array.isArray(state) ? state.every(isNothing) : state === 0 || state === null;
}

/** Aggregates ahead of the exchange. It is empty at every barrier, so it has no state to store. */
export class GroupCombiner extends Chained {
  readonly #grouped: Grouped<Row>;
  readonly #keyOf: (row: Row) => Key;
  readonly #closesAt: ClosesAt | undefined;
  #index = new KeyIndex();
  #states: Row[] = [];
  #earliest = Number.POSITIVE_INFINITY;

  constructor(next: Operator, grouped: Grouped<Row>, keyOf: (row: Row) => Key, closesAt?: ClosesAt) {
    super(next);
    this.#grouped = grouped;
    this.#keyOf = keyOf;
    this.#closesAt = closesAt;
  }

  push(records: unknown[]): void {
    const [grouped, index, states] = [this.#grouped, this.#index, this.#states];
    for (const row of records as Row[]) {
      const key = this.#keyOf(row);
      let slot = index.get(key);
      if (slot < 0) {
        slot = states.push(grouped.start(row)) - 1;
        index.add(key, slot);
        if (this.#closesAt) this.#earliest = Math.min(this.#earliest, this.#closesAt(row));
      }
      grouped.add(states[slot], row, undefined as unknown as Cells);
    }
    if (states.length > MAX_GROUPS) this.#flush();
  }

  override watermark(time: number): void {
    if (time >= this.#earliest) this.#flush();
    this.next.watermark(time);
  }

  override idle(): void {
    this.#flush();
    this.next.idle();
  }

  override barrier(barrier: Barrier): void {
    this.#flush();
    this.next.barrier(barrier);
  }

  override end(): void {
    this.#flush();
    this.next.end();
  }

  #flush(): void {
    const states = this.#states;
    if (states.length === 0) return;
    [this.#index, this.#states, this.#earliest] = [new KeyIndex(), [], Number.POSITIVE_INFINITY];
    for (let at = 0; at < states.length; at += MAX_BATCH) this.next.push(states.slice(at, at + MAX_BATCH), undefined);
  }
}
