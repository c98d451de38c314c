import { expect, test } from "vitest";
import { Feed } from "../../api/test-support.ts";
import { checkSink } from "../../testing/index.ts";
import { range, TestRun } from "../test-support.ts";

function gathering() {
  const [hidden, shown, calls] = [new Map(), new Map(), []];
  let pieces = 0;
  const sink = {
    open({ attempt }) {
      const records = [];
      return {
        write: (batch) => void records.push(...batch),
        flush() {
          if (records.length === 0) return undefined;
          hidden.set(++pieces, { attempt, records: records.splice(0) });
          return pieces;
        },
      };
    },
    committer: {
      commit(pending) {
        for (const piece of pending) if (!shown.has(piece)) shown.set(piece, hidden.get(piece).records);
        calls.push(pending.flatMap((piece) => shown.get(piece)).sort((a, b) => a - b));
      },
    },
    sweep({ attempt }) {
      for (const [piece, output] of hidden) if (output.attempt < attempt) hidden.delete(piece);
    },
  };
  return { sink, calls, read: () => [...shown.values()].flat() };
}

test("a committer gets all subtasks' output of a checkpoint in one call, and again after a crash", async () => {
  const [{ sink, calls }, run, feed] = [gathering(), new TestRun(), new Feed()];
  const job = (job) => {
    const numbers = job
      .read("in", feed)
      .keyBy((n) => n)
      .deduplicate("spread");
    numbers.write("all", sink);
    return numbers;
  };
  const add = async (from, to) => {
    feed.add(range(to).slice(from));
    await run.untilRead(to);
  };
  await run.start(3, job);
  await add(0, 20);
  await run.checkpoint();
  await run.checkpoint();
  await add(20, 40);
  await run.checkpoint({ commit: false });
  expect(calls).toEqual([range(20)]);
  await run.start(2, job);
  expect(calls).toEqual([range(20), range(40).slice(20)]);
});

test("checkSink takes a sink with a committer through its duties", async () => {
  const { sink, read } = gathering();
  await checkSink(sink, { read, record: (n) => n });
  const forgetful = { ...gathering().sink, committer: { commit() {} } };
  await expect(checkSink(forgetful, { read: () => [], record: (n) => n })).rejects.toThrow(/commit\(\)/);
});
