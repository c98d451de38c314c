import { expect, test } from "vitest";
import { ManualClock } from "../base/manual-clock.ts";
import { fromArray } from "../index.ts";
import { range, TestRun } from "../runtime/test-support.ts";

test.each([
  [false, ["open a", "open b", "use a b", "close b", "close a"]],
  [true, ["open a", "open b", "close a"]],
])("resources open in order and close in reverse, where one fails to open: %s", async (fails, expected) => {
  const [run, events] = [new TestRun(), []];
  const started = run.start(1, (job) => {
    const [a, b] = ["a", "b"].map((name) =>
      job.resource(
        async () => {
          events.push(`open ${name}`);
          if (fails && name === "b") throw new Error("refused");
          return name;
        },
        async (value) => events.push(`close ${value}`),
      ),
    );
    return job.read("in", fromArray([1])).map(() => events.push(`use ${a.value} ${b.value}`));
  });
  if (fails) await expect(started).rejects.toMatchObject({ message: "refused", step: "resource#2" });
  else await started.then(() => run.finish());
  await run.stop();
  expect(events).toEqual(expected);
});

test("each subtask has its own resource and metrics, and a flood of log lines is cut", async () => {
  const run = new TestRun(new ManualClock());
  await run.start(2, (job) => {
    const own = job.resource(({ subtask }) => subtask);
    const [seen, subtask] = [job.counter("seen"), job.gauge("subtask")];
    return job
      .read("in", fromArray(range(400)))
      .rebalance()
      .map((n) => {
        seen.add();
        subtask.set(own.value);
        if (own.value === 1) job.log.info("got %s", "one", { a: 1 });
        return n;
      });
  });
  await run.finish();
  expect(run.metrics).toEqual([0, 1].map((subtask) => ({ counters: { seen: 200 }, gauges: { subtask } })));
  expect(run.logged).toEqual([
    ...range(100).map(() => "info got one { a: 1 }"),
    expect.stringMatching(/^warn .*dropped/),
  ]);
});
