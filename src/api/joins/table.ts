// Adds the nodes of `tableJoin()`.
import { checkOptionNames } from "../../base/known-options.ts";
import { tableJoinLogic } from "../../operators/joins/table.ts";
import { keyOfTagged, LEFT, RIGHT } from "../../operators/two-inputs.ts";
import type { Named } from "../../runtime/plan.ts";
import type { Keyed, Tap } from "../plan-builder.ts";
import { waitFor } from "../source-waits.ts";
import { both, tag, withReference } from "../two-inputs.ts";
import type { JoinType } from "../types.ts";
import { outerSides } from "./options.ts";

export function addTableJoin(left: Keyed, table: Keyed, named: Named, options: { type?: JoinType }): Tap {
  const { builder } = left.tap;
  checkOptionNames(named.step.label, options, ["type"]);
  const [outer] = outerSides(options.type, named, ["inner", "left"]);
  const inEventTime = left.tap.timed && table.tap.timed;
  const tap = inEventTime
    ? both(left, table, named.step).tap
    : withReference(tag(left, LEFT, named.step), tag(table, RIGHT, named.step), named.step);
  if (inEventTime) waitFor(left.tap, table.tap, "start");
  const shuffled = builder.shuffle({ ...left, tap, keyOf: keyOfTagged }, named.step);
  const logic = tableJoinLogic({ outer, inEventTime, tableEnds: table.tap.bounded });
  return builder.keyed(shuffled, keyOfTagged, named, inEventTime ? "tableJoin in event time" : "tableJoin", logic);
}
