// Queries that are edited between a checkpoint and its resumption.
import { expect, test } from "vitest";
import { Feed } from "../../src/api/test-support.ts";
import { TestRun } from "../../src/runtime/test-support.ts";

const SUMS = "SELECT k, sum(n) AS n FROM t GROUP BY k";
const EVERY_ID = ["sums", "sums/aggregate-1", "other", "other/aggregate-1", "other/result-1", "t", "t2"];
const REFUSAL = { code: "STATE_INCOMPATIBLE", fix: expect.stringMatching(/anew.*--drop-state cannot/s) };

/** Takes a checkpoint of `queries` over two rows. The changes of the first query are the job's output. */
async function checkpointed(queries: Record<string, string>) {
  const feed = new Feed<object>().add([1, 2].map((n) => ({ k: 1, n })));
  const run = new TestRun();
  const start = (queries: Record<string, string>, dropState: string[] = [], source = "t") =>
    run.start(
      1,
      (job) => {
        const tables = { t: job.table(source, { source: feed, columns: { k: "INT", n: "INT" } }) };
        return Object.entries(queries)
          .map(([id, query]) => job.sql(id, query, { tables }))[0]
          .changes();
      },
      { dropState },
    );
  await start(queries);
  await run.untilRead(2);
  await run.checkpoint();
  return { feed, run, start };
}

test.each([
  ["its aggregate changes", { sums: SUMS.replace("sum(", "max(") }, "t"],
  ["it gains a step", { sums: `${SUMS} ORDER BY n LIMIT 1` }, "t"],
  ["it loses its aggregate", { sums: "FROM t" }, "t"],
  ["what follows its aggregate changes", { sums: SUMS.replace("sum(n)", "sum(n) * 2") }, "t"],
  ["it gains a HAVING", { sums: `${SUMS} HAVING sum(n) > 5` }, "t"],
  ["it is renamed", { totals: SUMS }, "t"],
  ["it reads anew into the same sink", { totals: SUMS }, "t2"],
])("a query is refused with and without --drop-state if %s", async (_, edited, source) => {
  const { start } = await checkpointed({ sums: SUMS });
  await expect(start(edited, EVERY_ID, source)).rejects.toMatchObject(REFUSAL);
  await expect(start(edited, [], source)).rejects.toMatchObject(REFUSAL);
});

test("a step that has kept nothing so far cannot take another filter either", async () => {
  const above = (n: number) => ({ sums: `SELECT k, sum(n) AS n FROM t WHERE n > ${n} GROUP BY k` });
  const { start } = await checkpointed(above(5));
  await expect(start(above(0))).rejects.toMatchObject(REFUSAL);
});

test("a result's columns may be renamed, and a result that appends may change after its last step", async () => {
  const renamed = await checkpointed({ sums: SUMS });
  await renamed.start({ sums: SUMS.replace("AS n", "AS total") });
  renamed.feed.add([{ k: 1, n: 4 }]).end();
  expect((await renamed.run.finish()).at(-1)).toEqual({ kind: "insert", row: { k: 1, total: 7 } });

  const { feed, run, start } = await checkpointed({ sums: "SELECT n FROM t" });
  await start({ sums: "SELECT -n AS n FROM t" });
  feed.add([{ k: 1, n: 4 }]).end();
  expect((await run.finish()).map(({ row }) => row.n)).toEqual([1, 2, -4]);
});

test("a copy of a changing table cannot begin or move halfway, unless its query is new too", async () => {
  const [feed, run] = [new Feed<object>().add([{ k: 1, n: 1 }]), new TestRun()];
  const start = (copies: string[][], dropState: string[] = []) =>
    run.start(
      1,
      (job) => {
        const tables = { t: job.table("t", { source: feed, columns: { k: "INT", n: "INT" } }) };
        const sums = job.sql("sums", SUMS, { tables });
        for (const [id, destination, query] of copies)
          (query ? job.sql(query, SUMS, { tables }) : sums).write(id, {
            destination,
            sinkFor: () => ({ open: () => ({ write() {} }) }),
          });
        return sums.changes();
      },
      { dropState },
    );
  const first = ["first", "revenue"];
  await start([first]);
  await run.untilRead(1);
  await run.checkpoint();
  for (const copies of [[["first", "takings"]], [first, ["second", "takings"]]])
    for (const dropState of [[], ["first", "first/copy"]])
      await expect(start(copies, dropState)).rejects.toMatchObject({
        ...REFUSAL,
        message: expect.stringContaining('"takings"'),
      });
  await start([first, ["second", "takings", "later"]]);
  await start([]);
  feed.add([{ k: 1, n: 4 }]).end();
  expect((await run.finish()).at(-1)).toEqual({ kind: "insert", row: { k: 1, n: 5 } });
});

test("a query that is removed whole may be dropped, and the others stay right", async () => {
  const { feed, run, start } = await checkpointed({ sums: SUMS, other: "SELECT k, max(n) FROM t GROUP BY k" });
  await expect(start({ sums: SUMS })).rejects.toMatchObject({ code: "STATE_UNCLAIMED" });
  await start({ sums: SUMS }, EVERY_ID);
  feed.add([{ k: 1, n: 4 }]).end();
  expect((await run.finish()).map(({ kind, row }) => `${kind} ${row.n}`)).toEqual(["insert 3", "delete 3", "insert 7"]);
});
