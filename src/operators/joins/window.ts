// A window join is a window that collects both sides, and then their pairs.
import { ownCopy } from "../../runtime/callbacks.ts";
import { hasNull, type Key } from "../../runtime/state/keys.ts";
import { LEFT, RIGHT, type Tagged } from "../two-inputs.ts";
import { type Aggregate, builtIn } from "../windows/aggregates.ts";

type Sides = [left: unknown[], right: unknown[]];

export const collecting: Aggregate<Tagged, Sides> = builtIn<Tagged, Sides, Sides>("join", {
  create: () => [[], []],
  add(sides, { side, record }) {
    sides[side].push(record);
    return sides;
  },
  merge(sides, more) {
    for (const side of [LEFT, RIGHT]) for (const record of more[side]) sides[side].push(record);
    return sides;
  },
  result: (sides) => sides,
});

/** `outer` is by side: whether a record without a match is emitted. */
export function* pairsOf(result: unknown, outer: [boolean, boolean]): Generator<unknown> {
  const { key, start, end, sides } = result as { key: Key; start: number; end: number; sides: Sides };
  if (hasNull(key)) {
    for (const left of outer[LEFT] ? sides[LEFT] : []) yield ownCopy({ key, start, end, left, right: null });
    for (const right of outer[RIGHT] ? sides[RIGHT] : []) yield ownCopy({ key, start, end, left: null, right });
    return;
  }
  const [lefts, rights] = sides.map((records, side) => (records.length === 0 && outer[1 - side] ? [null] : records));
  for (const left of lefts) for (const right of rights) yield ownCopy({ key, start, end, left, right });
}
