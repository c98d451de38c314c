// Adds the nodes of `intervalJoin()`.
import { type Duration, toMs } from "../../base/duration.ts";
import { badArgument } from "../../base/errors.ts";
import { checkOptionNames } from "../../base/known-options.ts";
import { intervalLogic } from "../../operators/joins/interval.ts";
import type { Named } from "../../runtime/plan.ts";
import { type Keyed, requireEventTime, type Tap } from "../plan-builder.ts";
import { both } from "../two-inputs.ts";
import type { JoinType } from "../types.ts";
import { outerSides } from "./options.ts";

export function addIntervalJoin(
  left: Keyed,
  right: Keyed,
  named: Named,
  options: { before?: Duration; after?: Duration; type?: JoinType },
): Tap {
  const { label } = named.step;
  checkOptionNames(label, options, ["before", "after", "type"]);
  if (options.before === undefined && options.after === undefined)
    throw badArgument(`${label} has no interval.`, 'Give before, after or both, such as { after: "15 min" }.');
  requireEventTime(named.step, left.tap, right.tap);
  const [before, after] = (["before", "after"] as const).map((name) =>
    Math.floor(toMs(options[name] ?? 0, `${name} of ${label}`)),
  );
  const logic = intervalLogic([after, before], outerSides(options.type, named));
  const input = both(left, right, named.step);
  const { builder } = left.tap;
  return builder.keyed(
    builder.shuffle(input, named.step),
    input.keyOf,
    named,
    `${options.type ?? "inner"} intervalJoin(${before}, ${after})`,
    logic,
  );
}
