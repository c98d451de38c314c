// GROUP BY. Its rows start with the group's columns. A group's state is a row too: its count, those columns, and the
// state of each fold.
import { type Barrier, Chained, MAX_BATCH, type Operator } from "../../runtime/operator.ts";
import { generate } from "../../runtime/specialise.ts";
import type { Cells } from "../../runtime/state/cells.ts";
import { KeyIndex } from "../../runtime/state/key-index.ts";
import type { Key } from "../../runtime/state/keys.ts";
import type { Value, ValueType } from "../../schema/values.ts";
import type { Fold } from "./folds.ts";
import type { Grouped } from "./grouped.ts";
import { type ClosesAt, fieldsOf, orderOf, type Row } from "./rows.ts";

/** The most groups that a combiner holds. */
const MAX_GROUPS = 65_536;
/** The most rows that it takes before it sends its groups on, if their states grow with their rows. */
const MAX_TALLIED = 262_144;

type Gatherer = Pick<Grouped<Row>, "start" | "add">;

export function canCombine(folds: readonly Fold[]): boolean {
  return folds.every(({ merge }) => merge);
}

/** Generated, so that each fold has a call of its own which V8 can inline. */
function gatherer(groups: number, folds: Pick<Fold, "start" | "add" | "merge">[], merges: boolean): Gatherer {
  const own = Array.from({ length: groups }, (_, index) => `row[${index + 1}]`);
  const steps = folds.map((_, index) => {
    const at = groups + 1 + index;
    return `state[${at}] = fold${index}.${merges ? `merge(state[${at}], row[${at}]` : `add(state[${at}], row`}, cells);`;
  });
  const body = `return {
    start: (row) => [${[0, ...own, ...folds.map((_, index) => `fold${index}.start()`)]}],
    add(state, row, cells) { state[0] += row[0]; ${steps.join("\n")} return state; },
  };`;
  const names = folds.map((_, index) => `fold${index}`);
  return generate(names, body)(...folds) as Gatherer;
}

/** With `combined`, the step's input is the states that a `GroupCombiner` sends. `output` is the types of its answer. */
export function aggregated(groups: number, folds: Fold[], output: ValueType[], combined: boolean): Grouped<Row> {
  const first = groups + 1;
  return {
    compare: orderOf(fieldsOf(output).slice(groups)),
    ...gatherer(groups, folds, combined),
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

export interface Combining {
  groups: number;
  folds: Fold[];
  keyOf(row: Row): Key;
  closesAt?: ClosesAt;
  /** Gives the states to send for one that has been gathered, if that stands for several groups. */
  spread?(row: Row): Row[];
}

/** Aggregates ahead of the exchange. It is empty at every barrier, so it has no state to store. */
export class GroupCombiner extends Chained {
  readonly #grouped: Gatherer;
  readonly #spread: ((row: Row) => Row[]) | undefined;
  readonly #mostRows: number;
  #rows = 0;
  readonly #keyOf: (row: Row) => Key;
  readonly #closesAt: ClosesAt | undefined;
  #index = new KeyIndex();
  #states: Row[] = [];
  #earliest = Number.POSITIVE_INFINITY;

  constructor(next: Operator, { groups, folds, keyOf, closesAt, spread }: Combining) {
    super(next);
    this.#grouped = gatherer(
      groups,
      folds.map((fold) => fold.tally ?? fold),
      false,
    );
    this.#mostRows = folds.some(({ tally }) => tally) ? MAX_TALLIED : Number.POSITIVE_INFINITY;
    this.#spread = spread;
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
    this.#rows += records.length;
    if (states.length > MAX_GROUPS || this.#rows > this.#mostRows) this.#flush();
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
    if (this.#states.length === 0) return;
    const states = this.#spread ? this.#states.flatMap(this.#spread) : this.#states;
    this.#rows = 0;
    [this.#index, this.#states, this.#earliest] = [new KeyIndex(), [], Number.POSITIVE_INFINITY];
    for (let at = 0; at < states.length; at += MAX_BATCH) this.next.push(states.slice(at, at + MAX_BATCH), undefined);
  }
}
