// Windows of a number of records.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import type { Contribution, Folding } from "./folding.ts";

const END = Number.POSITIVE_INFINITY;

/** A key's open window. `start` and `end` enclose its records' times. */
type Open = { records: number; start: number; end: number; accumulators?: unknown[] };

export function countLogic(size: number, folding: Folding): KeyedLogic {
  const close = (context: LibraryContext): unknown[] => {
    const { time } = context;
    const { start, end, accumulators = [] } = context.state as Open;
    const result = folding.result(context, start, end, accumulators);
    context.time = Math.max(time, end - 1);
    context.clear();
    context.deleteTimer(END);
    return [result];
  };
  return {
    state: (): Open => ({ records: 0, start: END, end: -END }),
    onRecord(record, context) {
      const open = context.state as Open;
      const time = Number.isNaN(context.time) ? context.now : context.time;
      open.accumulators = folding.add(open.accumulators, record as Contribution);
      open.start = Math.min(open.start, time);
      open.end = Math.max(open.end, time + 1);
      if (++open.records === size) return close(context);
      context.setTimer(END);
      return undefined;
    },
    onTimer: (_time, context) => close(context),
  };
}
