// Lets out the net changes of a table that is fed from a database's log. Unlike `NetChanges`, it holds them as state:
// through the checkpoints of a first snapshot, and on disk if a transaction is large.
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import type { Cells } from "../../runtime/state/cells.ts";
import type { ValueType } from "../../schema/values.ts";
import { RowSums } from "./row-sums.ts";
import type { Row } from "./rows.ts";

/** Changes are filed under this many keys, and those of one key are added up in memory. */
export const BUCKETS = 1024;
const PAGE_ROWS = 64;
const PAGES = "changes";

/** `netted` holds between the two turns of a flush, so no checkpoint has it. */
type State = [pages: number, latest: Row[], netted: boolean];

export function heldChangesLogic(types: ValueType[]): KeyedLogic {
  const sums = new RowSums(types);
  return {
    ownsOutputs: true,
    spills: true,
    publishes: Array.from({ length: BUCKETS }, (_, bucket) => bucket),
    onRecord(record, context) {
      if (context.state === undefined) {
        context.state = [0, [], false];
        context.defer();
      }
      append(context.state as State, record as Row, context.cells);
    },
    // All keys send their deletes before any sends its inserts, so that an update frees its key.
    onFlush(context) {
      const state = context.state as State;
      const rows = takeAll(state, context.cells);
      if (state[2]) {
        context.clear();
        return rows;
      }
      sums.add(rows);
      const net = sums.take();
      for (const row of net) if (row[0] > 0) append(state, row, context.cells);
      state[2] = true;
      context.defer(true);
      return net.filter((row) => row[0] < 0);
    },
  };
}

function append(state: State, row: Row, cells: Cells): void {
  if (state[1].push(row) < PAGE_ROWS) return;
  cells.set(PAGES, state[0]++, state[1]);
  state[1] = [];
}

function takeAll(state: State, cells: Cells): Row[] {
  const rows = state[1];
  for (let page = 0; page < state[0]; page++) {
    rows.push(...(cells.get<Row[]>(PAGES, page) as Row[]));
    cells.set(PAGES, page, undefined);
  }
  state[0] = 0;
  state[1] = [];
  return rows;
}
