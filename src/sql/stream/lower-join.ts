// Picks the kind of join that a plan's conditions allow: by key alone, within an interval, or as of a time.
import { asOfJoinLogic, FIRST_COLUMN, intervalJoinLogic, type Join, joinLogic } from "../../operators/tables/join.ts";
import { keyOfFields, type Row } from "../../operators/tables/rows.ts";
import { LEFT, RIGHT } from "../../operators/two-inputs.ts";
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import { BIGINT } from "../../schema/values.ts";
import {
  allOf,
  type Call,
  canFail,
  cannotRun,
  columnsOf,
  constant,
  type Expression,
  isCall,
  renumber,
  SAME,
} from "../plan/expression.ts";
import { columnsIn, type RelationOf } from "../plan/relation.ts";
import { shortText } from "../plan/sql-text.ts";
import { Program } from "./compile.ts";
import { boundsOf, delayed, type EventTime, type Times, timeOf } from "./event-times.ts";
import { assertRepeatable, Columns, type Edge, filtered, projected, type Steps, typesOf } from "./steps.ts";

export function lowerJoin(steps: Steps, relation: RelationOf<"join">, given: Edge[]): Edge {
  const { join: kind, conditions, asOf, fields } = relation;
  const width = given[LEFT].fields.length;
  const both = given.flatMap((edge) => edge.fields);
  const times = given.flatMap((edge) => edge.fields.map((_, index) => edge.times[index]));
  for (const condition of conditions) assertRepeatable(condition, "in the condition of a join");

  const sideOf = (part: Expression): number => {
    const columns = columnsOf(part);
    return columns.length === 0
      ? -1
      : columns.every((index) => index < width)
        ? LEFT
        : columns.every((index) => index >= width)
          ? RIGHT
          : -1;
  };
  const own = (part: Expression): Expression => renumber(part, (index) => (index < width ? index : index - width));
  const keys = conditions.filter(
    (each): each is Call => isCall(each, "=", SAME) && each.args.map(sideOf).sort().join() === "0,1",
  );
  const tests = conditions.filter((each) => !keys.includes(each as Call));
  // Behind the join, a test that fails for a passing row does no harm, and DuckDB is asked about many rows at once.
  const after = kind === "inner" && !asOf ? tests.filter(canFail) : [];
  const inside = tests.filter((each) => !after.includes(each));

  // Both sides have their tag and then the key, so that one function finds it.
  const layouts = [LEFT, RIGHT].map(
    (side) =>
      new Columns([
        constant(side, BIGINT),
        ...keys.map(({ args }) => own(args.find((each) => sideOf(each) === side) as Expression)),
      ]),
  );
  const key = keys.map(({ args }, index) => ({ at: FIRST_COLUMN + index, type: args[0].type }));
  const positions = layouts.map((layout, side) => columnsIn(given[side]).map((each) => layout.field(each).at));
  const asOfAt = asOf?.map((time, side) => layouts[side].field(own(time)).at) as [number, number];
  const inputs = layouts.map((layout, side) => projected(given[side], layout.expressions));
  const notNull = key.filter((_, index) => keys[index].name === "=").map(({ at }) => at);
  const program = new Program({ functions: steps.functions });
  const columns = positions.flatMap((each, side) => each.map((at) => `${side === LEFT ? "left" : "right"}[${at}]`));
  const join: Join = {
    kind,
    types: inputs.map((input) => typesOf(input).slice(1)) as Join["types"],
    keys: keys.length,
    changing: [given[LEFT].changing, given[RIGHT].changing],
    notNull,
    accepts:
      inside.length > 0
        ? program.build<(left: Row, right: Row) => boolean>(
            "left, right",
            `return ${program.code(allOf(inside), columns)} === true;`,
          )
        : undefined,
    output: [positions[LEFT], /^(semi|anti|mark)$/.test(kind) ? [] : positions[RIGHT]],
  };

  const add = (logic: KeyedLogic, keeps: string, bounded: boolean, changing: boolean, outputTimes: Times): Edge => {
    const text = `${kind.toUpperCase()} JOIN${asOf ? ` AS OF ${shortText(asOf[LEFT], both)}` : ""}${conditions.length > 0 ? ` ON ${shortText(allOf(conditions), both, 100)}` : ""}`;
    const holder = { kind: "join", text, keeps, bounded, relation };
    const edge = steps.keyed(
      holder,
      inputs,
      (step) =>
        steps.union(
          inputs.map((input) => steps.nodeOf(input, step)),
          step,
        ),
      keyOfFields(key),
      logic,
      { fields, changing, times: outputTimes },
    );
    return after.length > 0 ? filtered(edge, allOf(after)) : edge;
  };

  if (asOf) {
    const [left, right] = asOf.map((time) => timeOf(time, times));
    if (!left || !right)
      throw cannotRun(
        "A join as of a time",
        relation.place,
        "Both tables must only append, and both times must be columns that have a WATERMARK.",
      );
    const logic = asOfJoinLogic(join, { at: asOfAt, reach: [left.reach, right.reach] });
    return add(
      logic,
      "the latest version of each key",
      false,
      false,
      delayed(given[LEFT].times, left, Math.max(0, right.reach - left.reach)),
    );
  }
  const bounds = boundsOf(conditions, times, width);
  if (!bounds) {
    const changing = given.some((edge) => edge.changing) || (kind !== "inner" && kind !== "semi");
    return add(joinLogic(join), "all rows of both sides", false, changing, []);
  }
  const { ahead } = bounds;
  const [left, right] = bounds.columns.map((index) => times[index]) as EventTime[];
  const at = bounds.columns.map((index) => positions.flat()[index]) as [number, number];
  const padded = [kind === "right" || kind === "full", kind === "left" || kind === "full"];
  const outputTimes = [left, right].flatMap((time, side) => {
    const late = delayed(given[side].times, time, Math.max(0, ahead[side] + [right, left][side].reach - time.reach));
    return join.output[side].map((_, index) =>
      padded[side] || !late[index] ? undefined : { ...late[index], family: `${side} ${time.family}` },
    );
  });
  const logic = intervalJoinLogic(join, { at, ahead, reach: [left.reach, right.reach] });
  return add(logic, "each row, until the watermark passes all that it could match", true, false, outputTimes);
}
