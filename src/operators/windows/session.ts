// Session windows, which grow and merge as records come.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import type { Contribution, Folding } from "./folding.ts";
import {
  always,
  between,
  dropUntil,
  first,
  insert,
  pageOut,
  remove,
  type Timeline,
  timelineOfChunks,
} from "./timeline.ts";

type SessionWindow = [start: number, end: number, emitted: boolean, accumulators: unknown[]];

/**
 * A key's session windows, earliest first, so those that have been emitted come before the others. A timer is set for
 * `due`.
 */
type SessionWindows = {
  due: number;
  all: Timeline<SessionWindow>;
  /** The end of the last session that is gone, for as long as a record at that time could start another. */
  closed?: number;
};

/**
 * A record at a session's `end` still extends it, so it is due at that time, and not just before as other windows are.
 * A session that grows keeps its old timer, which then sets the next. That is cheaper than moving it with each record.
 */
export function sessionLogic(gapMs: number, latenessMs: number, folding: Folding): KeyedLogic {
  const arm = (sessions: SessionWindows, context: LibraryContext): void => {
    const { all } = sessions;
    const open = first(context.cells, all, ([, , emitted]) => !emitted);
    const oldest = first(context.cells, all, always)?.[1] ?? (sessions.closed as number) + gapMs;
    const due = Math.min(oldest + latenessMs, open ? open[1] : Number.POSITIVE_INFINITY);
    if (due >= sessions.due) return;
    sessions.due = due;
    context.setTimer(due);
  };

  return {
    state: (): SessionWindows => ({ due: Number.POSITIVE_INFINITY, all: [], closed: undefined }),
    migrate: (old) => ({ ...(old as SessionWindows), all: timelineOfChunks((old as { all: SessionWindow[][] }).all) }),
    pageOut: (sessions, cells) => pageOut(cells, (sessions as SessionWindows).all),
    onRecord(record, context) {
      const { time, watermark } = context;
      const sessions = context.state as SessionWindows;
      const { all } = sessions;
      const reaches = ([, end]: SessionWindow): boolean => end >= time;
      const touched = between(context.cells, all, reaches, ([start]) => start > time + gapMs);
      const start = Math.min(time, touched[0]?.[0] ?? time);
      const end = Math.max(time + gapMs, touched.at(-1)?.[1] ?? time);
      // A record too old for a session of its own may not move one's start either, or starts could creep back for ever.
      const tooOld = start === time && time !== touched[0]?.[0] && time + gapMs + latenessMs <= watermark;
      if (tooOld || time <= (sessions.closed ?? Number.NEGATIVE_INFINITY)) {
        if (all.length === 0 && sessions.closed === undefined) context.clear();
        return folding.late(record as Contribution, context);
      }
      const merged =
        touched.length > 0 ? touched.map((session) => session[3]).reduce((a, b) => folding.merge(a, b)) : undefined;
      const accumulators = folding.add(merged, record as Contribution);
      const emitted = end <= watermark;
      for (let surplus = touched.length - 1; surplus > 0; surplus--) remove(context.cells, all, reaches);
      const session: SessionWindow = [start, end, emitted, accumulators];
      if (touched.length > 0) Object.assign(touched[touched.length - 1], session);
      else insert(context.cells, all, reaches, session);
      arm(sessions, context);
      return emitted ? whenDue([folding.result(context, start, end, accumulators, true)], context) : undefined;
    },
    onTimer(time, context) {
      const sessions = context.state as SessionWindows;
      const { all } = sessions;
      const outputs: unknown[] = [];
      for (const session of between(
        context.cells,
        all,
        ([, , emitted]) => !emitted,
        ([, end]) => end > time,
      )) {
        const [start, end, , accumulators] = session;
        session[2] = true;
        outputs.push(folding.result(context, start, end, accumulators, latenessMs > 0));
      }
      const stays = ([, end]: SessionWindow): boolean => end + latenessMs > time;
      const closed = between(context.cells, all, always, stays).at(-1)?.[1] ?? sessions.closed;
      sessions.closed = closed !== undefined && closed + gapMs + latenessMs > context.watermark ? closed : undefined;
      dropUntil(context.cells, all, stays);
      if (sessions.due <= time) sessions.due = Number.POSITIVE_INFINITY;
      if (all.length > 0 || sessions.closed !== undefined) arm(sessions, context);
      else context.clear();
      return whenDue(outputs, context);
    },
  };
}

function* whenDue(results: unknown[], context: LibraryContext): Generator<unknown> {
  for (const result of results) {
    context.time = (result as { end: number }).end;
    yield result;
  }
}
