import { expect, test } from "vitest";
import { generate, type SinkContext } from "../../index.ts";
import { TestRun } from "../test-support.ts";

/** A job with a sink that keeps a file at each flush, and tells what its commits found. */
function keeping() {
  const run = new TestRun();
  const contexts: SinkContext[] = [];
  const found: string[] = [];
  const released: string[] = [];
  let flushes = 0;
  const sink = {
    open: (context) => {
      contexts.push(context);
      return { write: () => {}, flush: () => context.store.keep(Buffer.from(`flush ${++flushes}`)) };
    },
    commit: async (name, { store }) => void found.push(`${await store.kept(name)}`),
    release: (end) => void released.push(end),
  };
  const build = (job) => {
    const numbers = job.read(
      "in",
      generate((index) => index, { perSecond: 1 }),
    );
    numbers.write("keeper", sink);
    return numbers;
  };
  const files = (ending) => [...run.storage.files.keys()].filter((name) => name.endsWith(ending));
  return { run, contexts, found, released, files, start: (options?) => run.start(1, build, options) };
}

test("what a sink keeps lasts through a restart, until no checkpoint lists its output", async () => {
  const { run, found, files, start } = keeping();
  await start();
  await run.checkpoint({ commit: false });
  await run.checkpoint({ commit: false });
  await start();
  expect(found).toEqual(["flush 1", "flush 2"]);

  await run.checkpoint();
  await run.checkpoint();
  expect(found.slice(2)).toEqual(["flush 3", "flush 4"]);
  expect(files(".kept")).toHaveLength(1);
});

test("amendments reach later attempts, and go with their checkpoint", async () => {
  const { run, contexts, files, start } = keeping();
  await start();
  await run.checkpoint();
  for (const value of [1n, 2n]) {
    await start();
    await contexts.at(-1).store.amend("key", value);
  }
  const { store } = contexts.at(-1);
  expect((await store.amendments("key")).sort()).toEqual([1n, 2n]);
  expect(await store.amendments("another key")).toEqual([]);

  await run.checkpoint();
  expect(files(".amendment")).toEqual([]);
  await expect(store.amend("key", 3n)).rejects.toMatchObject({ code: "ATTEMPT_REPLACED" });
});

test("a commit-only task releases its sinks after their commits", async () => {
  const { run, found, released, start } = keeping();
  await start();
  await run.checkpoint({ commit: false });
  // It never reaches the point at which a start resolves.
  start({ settle: true }).catch(() => {});
  await expect.poll(() => released).toEqual(["interrupted"]);
  expect(found).toEqual(["flush 1"]);
});
