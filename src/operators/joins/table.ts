// Gives each record the row that a table has for its key.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import { hasNull } from "../../runtime/state/keys.ts";
import { LEFT, putAside, RIGHT, type Tagged, takeAside } from "../two-inputs.ts";
import { between, dropUntil, insert, pageOut, type Timeline, timelineOfChunks } from "../windows/timeline.ts";

const WAITING = "waiting";

type Version = [time: number, row: unknown];
/** A key's rows, earliest first. */
type Versions = Timeline<Version>;
type Emit = (record: unknown, version: Version | undefined, context: LibraryContext) => unknown[];

export function tableJoinLogic(join: { outer: boolean; inEventTime: boolean; tableEnds: boolean }): KeyedLogic {
  const emit: Emit = (record, version, { key }) =>
    version || join.outer ? [{ key, left: record, right: version ? version[1] : null }] : [];
  const logic = join.inEventTime ? asOfItsTime(emit) : asItArrives(emit, join.tableEnds);
  return {
    ...logic,
    onRecord(tagged, context) {
      const { side, key } = tagged as Tagged;
      return side === RIGHT && hasNull(key) ? undefined : logic.onRecord(tagged, context);
    },
    keepsOutputs: true,
    rearms: true,
  };
}

/** A record waits until the watermark reaches it, as only then are all rows before it known. */
function asOfItsTime(emit: Emit): KeyedLogic {
  return {
    version: 2,
    migrate: (chunks) => timelineOfChunks((chunks ?? []) as Version[][]),
    pageOut: (versions, cells) => pageOut(cells, (versions ?? []) as Versions),
    onRecord(tagged, context) {
      const { side, record } = tagged as Tagged;
      const { time, cells } = context;
      if (side === LEFT && time <= context.watermark) return context.late(record);
      if (side === LEFT) {
        const waiting = cells.get<unknown[]>(WAITING, time) ?? [];
        waiting.push(record);
        cells.set(WAITING, time, waiting);
      } else {
        const versions = (context.state ?? []) as Versions;
        insert(cells, versions, ([since]) => since > time, [time, record]);
        context.state = versions;
      }
      context.setTimer(side === LEFT ? time : Math.max(time, context.watermark + 1));
    },
    onTimer(time, context) {
      const versions = (context.state ?? []) as Versions;
      const current = between(
        context.cells,
        versions,
        () => true,
        ([since]) => since > time,
      ).at(-1);
      if (current) dropUntil(context.cells, versions, (version) => version === current);
      const waiting = context.cells.get<unknown[]>(WAITING, time) ?? [];
      if (waiting.length > 0) context.cells.set(WAITING, time, undefined);
      if (versions.length === 0) context.clear();
      return waiting.flatMap((record) => emit(record, current, context));
    },
  };
}

/** A table that ends is read first. */
function asItArrives(emit: Emit, waits: boolean): KeyedLogic {
  const join = (record: unknown, context: LibraryContext): unknown[] => {
    const version = context.state as Version | undefined;
    if (!version) context.clear();
    return emit(record, version, context);
  };
  return {
    onRecord(tagged, context) {
      const { side, record } = tagged as Tagged;
      if (side === LEFT) return waits && putAside(record, context) ? undefined : join(record, context);
      context.state = [0, record];
      return undefined;
    },
    *onTimer(_time, context) {
      for (const record of takeAside(context)) yield* join(record, context);
    },
  };
}
