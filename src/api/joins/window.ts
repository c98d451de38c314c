import { badArgument } from "../../base/errors.ts";
import { checkOptionNames } from "../../base/known-options.ts";
import { FlatMapOperator } from "../../runtime/operators/flat-map.ts";
import { hasNull, type Key } from "../../runtime/state/keys.ts";
import { ownCopy } from "../callbacks.ts";
import type { Keyed, Named, Tap } from "../plan-builder.ts";
import { both, LEFT, RIGHT, type Tagged } from "../two-inputs.ts";
import type { JoinType, WindowResult } from "../types.ts";
import { type Aggregate, builtIn } from "../windows/aggregates.ts";
import type { Window } from "../windows/kinds.ts";
import { checkWindow } from "../windows/window.ts";
import { outerSides } from "./options.ts";

type Sides = [left: unknown[], right: unknown[]];

const collecting: Aggregate<Tagged, Sides> = builtIn<Tagged, Sides, Sides>("join", {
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

/** A window that collects both sides, and then their pairs. */
export function addWindowJoin(
  left: Keyed,
  right: Keyed,
  named: Named,
  window: Window,
  options: { type?: JoinType },
): { output: Tap; windows: Tap } {
  const { builder } = left.tap;
  checkOptionNames(named.step.label, options, ["type"]);
  if (window?.kind === "count")
    throw badArgument(`${named.step.label} was given a count window.`, "Pass a window of time.");
  const outer = outerSides(options.type, named);
  const windows = checkWindow(
    both(left, right),
    named,
    window,
    {},
    (tagged) => (tagged as Tagged).record,
  )({ sides: collecting });

  function* pairs(result: unknown): Generator<unknown> {
    const { key, start, end, sides } = result as WindowResult<Key, { sides: Sides }>;
    if (hasNull(key)) {
      for (const left of outer[LEFT] ? sides[LEFT] : []) yield ownCopy({ key, start, end, left, right: null });
      for (const right of outer[RIGHT] ? sides[RIGHT] : []) yield ownCopy({ key, start, end, left: null, right });
      return;
    }
    const [lefts, rights] = sides.map((records, side) => (records.length === 0 && outer[1 - side] ? [null] : records));
    for (const left of lefts) for (const right of rights) yield ownCopy({ key, start, end, left, right });
  }
  const output = builder.transform(
    windows,
    builder.anonymous("pairs", named.step),
    (next, step) => new FlatMapOperator(next, step, pairs, true),
  );
  return { output, windows };
}
