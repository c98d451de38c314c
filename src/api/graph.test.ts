import { expect, test } from "vitest";
import { stepsOf } from "../graph/steps.ts";
import { consoleSink, count, defineJob, fromArray, tumbling } from "../index.ts";
import { graphOf } from "./graph.ts";
import { planOf } from "./job.ts";

const { nodes } = graphOf(
  "all",
  planOf(
    defineJob("all", (job) => {
      const [a, b] = ["a", "b"].map((id) => job.read(id, fromArray([1]), { eventTime: (n) => n }));
      const [left, right] = [a.union(b).keyBy(String), b.keyBy(String)];
      const broadcast = b.broadcast(
        () => 0,
        (n) => n,
      );
      const joined = left.windowJoin("pairs", right, tumbling("1s"));
      joined.late().write("late", consoleSink());
      left.window("ticks", tumbling("1s"), { time: "clock" }).aggregate({ n: count() });
      left.intervalJoin("near", right, { after: 1 });
      left.tableJoin("rows", job.read("c", fromArray([1])).keyBy(String));
      left.process("rules", { broadcast, onRecord() {} });
    }),
    {},
  ),
);

test("each node knows which of the author's steps it belongs to", () => {
  const steps = new Set(stepsOf(nodes).map((step) => nodes[step].name));
  expect([...steps]).toEqual(["a", "b", "union#1", "pairs", "late", "ticks", "near", "c", "rows", "rules"]);
});

test("a graph that was stored without steps has the same ones", () => {
  expect(stepsOf(nodes.map(({ step: _step, ...node }) => node))).toEqual(stepsOf(nodes));
});
