// Adds the nodes of `windowJoin()`.
import { badArgument } from "../../base/errors.ts";
import { checkOptionNames } from "../../base/known-options.ts";
import { collecting, pairsOf } from "../../operators/joins/window.ts";
import type { Tagged } from "../../operators/two-inputs.ts";
import type { Window } from "../../operators/windows/kinds.ts";
import { FlatMapOperator } from "../../runtime/chain/flat-map.ts";
import type { Named } from "../../runtime/plan.ts";
import type { Keyed, Tap } from "../plan-builder.ts";
import { both } from "../two-inputs.ts";
import type { JoinType } from "../types.ts";
import { checkWindow } from "../window.ts";
import { outerSides } from "./options.ts";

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
    both(left, right, named.step),
    named,
    window,
    {},
    (tagged) => (tagged as Tagged).record,
  )({ sides: collecting });

  const output = builder.transform(
    windows,
    builder.anonymous("pairs", named.step),
    (next, step) => new FlatMapOperator(next, step, (result) => pairsOf(result, outer), true),
  );
  return { output, windows };
}
