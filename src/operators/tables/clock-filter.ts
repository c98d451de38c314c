// A filter against now(): a row is in the result from one time on the clock until another.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import { type Row, weighted } from "./rows.ts";

/** The row with its total weight, and how much of that is in the result. */
type State = [row: Row, shown: number];

/** The key is the whole row. `spanOf` gives its first millisecond in the result, and the first after. */
export function clockFilterLogic(spanOf: (row: Row) => [from: number, until: number]): KeyedLogic {
  const settle = (state: State, context: LibraryContext, now: number): Row[] => {
    const [row, shown] = state;
    const [from, until] = spanOf(row);
    const next = now < from ? from : until;
    state[1] = now >= from && now < until ? row[0] : 0;
    if (row[0] === 0 || now >= until || from >= until) context.clear();
    else {
      context.state = state;
      if (Number.isFinite(next)) context.setClockTimer(next);
    }
    return state[1] === shown ? [] : [weighted(row, state[1] - shown)];
  };
  return {
    ownsOutputs: true,
    rearms: true,
    onRecord(record, context) {
      const state = (context.state as State | undefined) ?? [weighted(record as Row, 0), 0];
      state[0][0] += (record as Row)[0];
      return settle(state, context, context.now);
    },
    // All timers fire when the input ends, so it is the clock that decides, and not the timer's time.
    onClockTimer(_time, context) {
      const state = context.state as State | undefined;
      return state ? settle(state, context, context.now) : context.clear();
    },
  };
}
