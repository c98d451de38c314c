// Pairs the records of two inputs whose times lie within an interval of each other.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import { hasNull } from "../../runtime/state/keys.ts";
import { LEFT, RIGHT, type Tagged } from "../two-inputs.ts";
import { always, between, dropUntil, first, insert, type Timeline } from "../windows/timeline.ts";

const CELLS = ["left", "right"];

/** Each side's records are kept in cells by time, each as long as the interval. So a record meets two cells at most. */
type Entry = [time: number, record: unknown, matched: boolean];

/** A cell's entries, earliest first. Checkpoints of format 1 have them in one array, as they arrived. */
function entriesOf({ cells }: LibraryContext, side: number, index: number): Timeline<Entry> {
  const stored = cells.get<Timeline<Entry> | Entry[]>(CELLS[side], index) ?? [];
  if (typeof (stored as Entry[])[0]?.[0] !== "number") return stored as Timeline<Entry>;
  const entries: Timeline<Entry> = [];
  for (const entry of stored as Entry[]) insert(cells, entries, ([time]) => time > entry[0], entry);
  cells.set(CELLS[side], index, entries);
  return entries;
}

/** `reach` is, by side, how far past a record's time a match may lie. */
export function intervalLogic(reach: [number, number], outer: [boolean, boolean]): KeyedLogic {
  const width = reach[LEFT] + reach[RIGHT] + 1;
  const cellOf = (time: number): number => Math.floor(time / width);
  const pair = ({ key }: LibraryContext, side: number, own: unknown, other: unknown): unknown =>
    side === LEFT ? { key, left: own, right: other } : { key, left: other, right: own };

  return {
    keepsOutputs: true,
    rearms: true,
    *onRecord(tagged, context) {
      const { side, key, record } = tagged as Tagged;
      const { time, cells } = context;
      if (time <= context.watermark) return context.late(record);
      if (hasNull(key)) {
        if (outer[side]) yield pair(context, side, record, null);
        return;
      }

      const other = 1 - side;
      const [from, to] = [time - reach[other], time + reach[side]];
      let matched = false;
      for (let index = cellOf(from); index <= cellOf(to); index++) {
        const entries = entriesOf(context, other, index);
        for (const entry of between(
          cells,
          entries,
          ([at]) => at >= from,
          ([at]) => at > to,
        )) {
          if (outer[other] && !entry[2]) cells.set(CELLS[other], index, entries);
          entry[2] = outer[other];
          matched = true;
          context.time = Math.max(time, entry[0]);
          yield pair(context, side, record, entry[1]);
        }
      }
      const own = entriesOf(context, side, cellOf(time));
      if (own.length === 0) context.setTimer((cellOf(time) + 1) * width - 1 + reach[side]);
      insert(cells, own, ([at]) => at > time, [time, record, matched]);
      cells.set(CELLS[side], cellOf(time), own);
      if (outer[side] && !matched) context.setTimer(to);
    },

    // Only now is it certain that a record has no match.
    *onTimer(time, context) {
      for (const side of [LEFT, RIGHT]) {
        const index = cellOf(time - reach[side]);
        const entries = entriesOf(context, side, index);
        const stays = ([at]: Entry): boolean => at + reach[side] > time;
        const earliest = first(context.cells, entries, always);
        if (!earliest || stays(earliest)) continue;
        const expired = outer[side] ? between(context.cells, entries, always, stays) : [];
        dropUntil(context.cells, entries, stays);
        context.cells.set(CELLS[side], index, entries.length > 0 ? entries : undefined);
        for (const [, record, matched] of expired) if (!matched) yield pair(context, side, record, null);
      }
    },
  };
}
