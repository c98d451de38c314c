// Forgets a key's state a ttl after its latest record. The table `expiry` has that time, and one timer that moves on to it.
import type { KeyedLogic } from "../keyed-logic.ts";
import type { KeyedState } from "../state/keyed-state.ts";
import type { KeyContext } from "./key-context.ts";

/**
 * A handler checks the time itself where it can, so that what it sees does not depend on when that timer fires. It
 * cannot for a record that comes out of event-time order: an earlier one may follow, and bridge the gap. Such a step
 * forgets a key only once the watermark has passed its expiry.
 */
export function withExpiry(logic: KeyedLogic, ttlMs: number, state: KeyedState, timed: boolean): KeyedLogic {
  const inOrder = !timed || logic.order !== undefined;
  const expireOrExtend = (context: KeyContext, isRecord: boolean): void => {
    const time = timed ? context.time : context.now;
    const table = state.table("expiry");
    const slot = table.slotOf(state.main.keys[context.slot]);
    const known = table.values[slot];
    if (typeof known !== "number") table.timers.add(slot, time + ttlMs);
    // A clock timer has the time of the latest record of any key, which may be far ahead of the watermark.
    else if (isRecord ? inOrder && time >= known : (timed ? Math.min(time, context.watermark) : time) > known)
      context.clear();
    else if (!isRecord || time + ttlMs <= known) return;
    table.put(slot, time + ttlMs);
  };
  const around = <Subject>(
    handler: ((subject: Subject, context: KeyContext) => unknown) | undefined,
    isRecord: boolean,
  ): typeof handler =>
    handler &&
    ((subject, context) => {
      expireOrExtend(context, isRecord);
      return handler(subject, context);
    });
  return {
    ...logic,
    onRecord: around(logic.onRecord, true),
    onTimer: around(logic.onTimer, false),
    onClockTimer: around(logic.onClockTimer, false),
  } as KeyedLogic;
}
