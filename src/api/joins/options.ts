// Checks the `type` option that all joins share.
import { oneOf } from "../../runtime/callbacks.ts";
import type { Named } from "../../runtime/plan.ts";
import type { JoinType } from "../types.ts";

/** For each side, left first: whether a record without a match is emitted. */
export function outerSides(
  type: JoinType = "inner",
  { step }: Named,
  allowed: JoinType[] = ["inner", "left", "right", "full"],
): [boolean, boolean] {
  oneOf(type, allowed, `type of ${step.label}`);
  return [type === "left" || type === "full", type === "right" || type === "full"];
}
