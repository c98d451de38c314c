// Traces a column back through a plan, to tell whether it is the time of processing.
import { type Expression, isCall } from "./expression.ts";
import { columnsIn, type Relation } from "./relation.ts";

export interface Origins {
  clocksOf(table: string): number[] | undefined;
  definitionOf(id: number): Relation | undefined;
}

/** `expression` is over the columns of `relation`. */
export function isClock(expression: Expression, relation: Relation, origins: Origins): boolean {
  if (expression.op !== "column") return isCall(expression, "$now");
  const { index } = expression;
  const [first, second] = relation.inputs;
  const within = (input: Relation | undefined, at: number): boolean =>
    input !== undefined && at < input.fields.length && isClock(columnsIn(input)[at], input, origins);
  switch (relation.kind) {
    case "scan":
      return origins.clocksOf(relation.table)?.includes(index) ?? false;
    case "reference":
      return within(origins.definitionOf(relation.id), index);
    case "project":
      return isClock(relation.expressions[index], first, origins);
    case "aggregate":
      return index < relation.groups.length && isClock(relation.groups[index], first, origins);
    case "union":
      return relation.inputs.every((input) => within(input, index));
    case "with":
      return within(second, index);
    case "join":
      return index < first.fields.length ? within(first, index) : within(second, index - first.fields.length);
    default:
      return within(first, index);
  }
}
