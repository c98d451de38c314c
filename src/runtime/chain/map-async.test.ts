import { expect, test } from "vitest";
import { dice, Feed, sorted, throughCrashes } from "../../api/test-support.ts";
import { deferred } from "../../base/deferred.ts";
import { ManualClock } from "../../base/manual-clock.ts";
import { count, fromArray, tumbling } from "../../index.ts";
import { outputOf, range, TestRun } from "../test-support.ts";

const never = () => new Promise(() => {});
async function turns(count) {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
}

test.each([true, false])("calls stay within their concurrency, with ordered: %s", async (ordered) => {
  const roll = dice(1);
  let [running, most] = [0, 0];
  const call = async (n) => {
    most = Math.max(most, ++running);
    await turns(roll(9));
    running--;
    return n;
  };
  const output = await outputOf(1, (job) =>
    job.read("in", fromArray(range(300))).mapAsync("m", call, { concurrency: 5, ordered }),
  );
  expect(most).toBe(5);
  expect(output.toSorted((a, b) => a - b)).toEqual(range(300));
  expect(output.every((n, at) => n === at)).toBe(ordered);
});

test.each([true, false])("through crashes no result is lost, doubled or late, with ordered: %s", async (ordered) => {
  const roll = dice(ordered ? 2 : 3);
  const input = { records: range(400), splits: 3, options: { eventTime: (n) => n, maxDelay: 0 } };
  const call = async (n) => {
    await turns(n % 7 === 0 ? 30 : n % 3);
    if (n % 10 === 0) throw new Error("no");
    return n;
  };
  const run = await throughCrashes(roll, [input], ([numbers]) => {
    const results = numbers.mapAsync("m", call, { ordered });
    return results
      .map(() => "good")
      .union(results.deadLetters().map(() => "bad"))
      .keyBy((kind) => kind)
      .window("w", tumbling(10))
      .aggregate({ n: count() })
      .map(({ key, start, n }) => [start, key, n]);
  });
  expect(sorted(run.committed)).toEqual(
    sorted(
      range(40).flatMap((at) => [
        [at * 10, "good", 9],
        [at * 10, "bad", 1],
      ]),
    ),
  );
});

test("a checkpoint does not wait for calls, a crash aborts them, and a restore makes them again", async () => {
  const [run, feed, signals] = [new TestRun(), new Feed({ splits: 3 }).add(range(12)), []];
  const hang = (n, { signal }) => {
    signals.push(signal);
    n.changed = true;
    return never();
  };
  const job = (call) => (job) =>
    job
      .read("in", feed)
      .map((n) => ({ n }))
      .mapAsync("m", call);
  await run.start(3, job(hang));
  await run.until(() => signals.length === 12);
  await run.checkpoint();
  await run.start(
    2,
    job(async (record) => record),
  );
  expect(signals.every(({ aborted }) => aborted)).toBe(true);
  feed.end();
  expect(sorted(await run.finish())).toEqual(sorted(range(12).map((n) => ({ n }))));
});

test("a try that times out is aborted, and retries back off until the record is a dead letter", async () => {
  const clock = new ManualClock();
  const [run, tries, first] = [new TestRun(clock), [], deferred()];
  const call = (_, { attempt, signal }) => {
    const at = clock.now();
    signal.addEventListener("abort", () => tries.push([attempt, at, clock.now()]));
    first.resolve();
    return never();
  };
  await run.start(1, (job) =>
    job
      .read("in", fromArray(["r"]))
      .mapAsync("m", call, { timeout: 50, retries: 2, retryDelay: 100 })
      .deadLetters(),
  );
  await first.promise;
  await clock.advance(450);
  expect(await run.finish()).toEqual([{ record: "r", attempts: 3, error: expect.stringContaining("did not settle") }]);
  expect(tries).toEqual([
    [1, 0, 50],
    [2, 150, 200],
    [3, 400, 450],
  ]);
});

test("a retry may succeed, and without dead letters the last error fails the job", async () => {
  const flaky = (retries) => (job) =>
    job.read("in", fromArray([1])).mapAsync(
      "m",
      (_, { attempt }) => {
        if (attempt < 3) throw new Error(`try ${attempt}`);
        return Promise.resolve(attempt);
      },
      { retries, retryDelay: 0 },
    );
  expect(await outputOf(1, flaky(2))).toEqual([3]);
  await expect(outputOf(1, flaky(1))).rejects.toMatchObject({ message: "try 2", step: 'mapAsync "m"' });
});
