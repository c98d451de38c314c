// The table sink, driven by hand as the attempts of a job would drive it.
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { Database } from "../../src/connectors/postgres/database.ts";
import { postgresTableSink } from "../../src/connectors/postgres/index.ts";
import { clearLeftovers, listLeftovers } from "../../src/connectors/postgres/leftovers.ts";
import { decimalType, listType, plainType } from "../../src/schema/values.ts";
import type { Postgres } from "../services/postgres-server.ts";
import { attemptOf, refusal } from "./sinks.ts";

const plus = (k, v) => ({ kind: "insert", row: { k, v } });
const minus = (k, v) => ({ kind: "delete", row: { k, v } });

export function tableSinkTests(serverOf: () => Postgres): void {
  const query = (sql: string) => serverOf().query(sql);
  const rows = async () => (await query("SELECT k, v FROM t ORDER BY 1, 2")).map(({ k, v }) => `${k}=${v}`);
  const create = (columns = "k text PRIMARY KEY, v int") => query(`CREATE TABLE t (${columns})`);

  /** An attempt with two subtasks, which has checked the table and opened its writers. */
  async function begin({ options = {}, type = plainType("INTEGER"), changing = true, ...given } = {}) {
    const columns = [
      { name: "k", type: plainType("VARCHAR") },
      { name: "v", type },
    ];
    const sink = postgresTableSink({ url: serverOf().url, table: "t", ...options }).sinkFor({ columns, changing });
    const context = { ...attemptOf(randomUUID(), 1), ...given };
    await sink.check(context);
    await sink.sweep(context);
    const writers = [await sink.open(context), await sink.open(context)];
    let id = context.restoredId ?? 0;
    const stage = async (shares, provisional = false) => {
      id++;
      const pending = [];
      for (const [at, writer] of writers.entries()) {
        await writer.write(shares[at] ?? []);
        pending.push(await writer.flush({ id, provisional }));
      }
      return pending.filter(Boolean);
    };
    const commit = (pending) => sink.committer.commit(pending, context);
    return {
      sink,
      context,
      runId: context.runId,
      stage,
      commit,
      apply: async (...shares) => commit(await stage(shares)),
    };
  }

  test("changes count in any order and on any subtask, and a changed row is updated in place", async () => {
    await query(`CREATE TABLE t (k text PRIMARY KEY, v int UNIQUE, note text DEFAULT 'none');
      CREATE TABLE child (k text REFERENCES t ON DELETE CASCADE)`);
    const job = await begin();
    await job.apply([plus("a", 1), plus("b", 2)], [plus("c", 3)]);
    await query("UPDATE t SET note = 'mine'; INSERT INTO child VALUES ('a')");
    // A checkpoint that failed leaves its batches to the next.
    const failed = await job.stage([[plus("a", 5), plus("x", 9)], [minus("a", 1)]]);
    const next = await job.stage([
      [plus("d", 2), plus("a", 6)],
      [minus("x", 9), minus("a", 5), minus("b", 2)],
    ]);
    await Promise.all([1, 2, 3].map(() => job.commit([...next, ...failed])));
    expect(await rows()).toEqual(["a=6", "c=3", "d=2"]);
    expect(await query("SELECT note FROM t JOIN child USING (k)")).toEqual([{ note: "mine" }]);

    await job.sink.finish(job.context);
    await job.commit([...next, ...failed]);
    const left = await listLeftovers(new Database(serverOf().url, "test"));
    expect(left).toMatchObject([{ state: "finished", holds: "1 receipt" }]);
  });

  test.for(["k text, v float8", "id serial PRIMARY KEY, k text NOT NULL, v float8"])(
    "without a key, a table (%s) loses just as many equal rows as leave",
    async (columns) => {
      await create(columns);
      const type = plainType("DOUBLE");
      const job = await begin({ type });
      await job.apply([plus("a", null), plus("a", null), plus("z", 0)], [plus("a", null), plus("b", Number.NaN)]);
      await job.apply([minus("a", null), minus("z", -0)], [minus("b", Number.NaN), plus("b", 2)]);
      expect(await rows()).toEqual(["a=null", "a=null", "b=2"]);
      await (await begin({ type, replaces: [job.runId] })).apply([plus("a", null), plus("c", 1)]);
      expect(await rows()).toEqual(["a=null", "c=1"]);
    },
  );

  test("a repeated or NULL key is named, and changes nothing", async () => {
    await create("k text, v int");
    const job = await begin({ options: { key: "k" } });
    const repeated = refusal("POSTGRES_DUPLICATE_KEY", '("k") = (a)');
    await expect(job.apply([plus("a", 1)], [plus("a", 2)])).rejects.toMatchObject(repeated);
    await job.apply([plus("a", 1)]);
    await expect(job.apply([plus("b", 1)], [plus("a", 2)])).rejects.toMatchObject(repeated);
    await expect(job.apply([plus(null, 7)])).rejects.toMatchObject(refusal("BAD_RECORD", '"k" is NULL'));
    await expect(job.apply([plus("\0", 7)])).rejects.toMatchObject(refusal("BAD_RECORD", "NUL"));
    await expect(job.apply([plus("c", 2 ** 40)])).rejects.toMatchObject(refusal("BAD_RECORD", "out of range"));
    expect(await rows()).toEqual(["a=1"]);
  });

  test("a fresh start replaces its forerunner's rows with its first answer, and nobody else's", async () => {
    await create("k text PRIMARY KEY, v int, note text");
    const first = await begin();
    await first.apply([plus("a", 1), plus("b", 2), plus("x", 0)]);
    await first.apply([minus("x", 0)]);
    const late = await first.stage([[plus("late", 1)]]);
    await query("UPDATE t SET note = 'mine'");
    const notEmpty = { code: "POSTGRES_NOT_EMPTY", fix: expect.stringContaining('existingRows: "replace"') };
    await expect(begin()).rejects.toMatchObject(notEmpty);

    const unanswered = await begin({ replaces: [first.runId] });
    expect(await unanswered.stage([], true)).toEqual([]);
    const second = await begin({ replaces: [unanswered.runId] });
    await expect(first.commit(late)).rejects.toMatchObject({ code: "OUTPUT_LOST" });
    expect(await rows()).toEqual(["a=1", "b=2"]);
    await second.apply([plus("a", 3)], [plus("c", 4)]);
    expect(await query("SELECT k, v FROM t WHERE note = 'mine'")).toEqual([{ k: "a", v: 3 }]);

    const third = await begin({ replaces: [second.runId] });
    await query("INSERT INTO t VALUES ('theirs', 0)");
    const empty = await third.stage([]);
    await expect(third.commit(empty)).rejects.toMatchObject(notEmpty);
    await expect(begin({ replaces: [third.runId] })).rejects.toMatchObject(notEmpty);
    await query("DELETE FROM t WHERE k = 'theirs'");
    await third.commit(empty);
    expect(await rows()).toEqual([]);

    await query("INSERT INTO t VALUES ('theirs', 0)");
    await (await begin({ options: { existingRows: "replace" } })).apply([plus("z", 1)]);
    expect(await rows()).toEqual(["z=1"]);
  });

  test("a replaced attempt writes nothing, and a table that is out of step is refused", async () => {
    await create();
    const old = await begin();
    const { runId } = old;
    await old.apply([plus("a", 1)]);
    const unlisted = await old.stage([[plus("b", 1)]]);
    const next = await begin({ runId, attempt: 2, restoredId: 1 });
    await expect(old.commit(unlisted)).rejects.toMatchObject({ code: "ATTEMPT_REPLACED" });
    await expect(old.stage([[plus("c", 1)]])).rejects.toMatchObject({ code: "ATTEMPT_REPLACED" });
    await next.apply([plus("d", 1)]);
    expect(await rows()).toEqual(["a=1", "d=1"]);

    const resume = (restoredId: number) => begin({ runId, attempt: 3, restoredId });
    await expect(resume(1)).rejects.toMatchObject({ code: "POSTGRES_TABLE_AHEAD" });
    await query("TRUNCATE t");
    await expect(resume(2)).rejects.toMatchObject(refusal("OUTPUT_LOST", "is empty"));
    const [cleared] = await clearLeftovers(new Database(serverOf().url, "test"), [runId], true);
    expect(cleared.holds).toContain("1 table claim");
    await expect(resume(2)).rejects.toMatchObject(refusal("OUTPUT_LOST", "was cleared"));
  });

  test("a result that only appends is added to the rows that are there", async () => {
    await query("CREATE TABLE t (k text, v int); INSERT INTO t VALUES ('theirs', 0)");
    const job = await begin({ changing: false });
    const pending = await job.stage([[plus("a", 1)], [plus("a", 1)]]);
    for (const _ of [1, 2]) await job.commit(pending);
    await (await begin({ changing: false, options: { key: "k" } })).apply([plus("b", 2)]);
    expect(await rows()).toEqual(["a=1", "a=1", "b=2", "theirs=0"]);
  });

  test.for([
    ["numeric(10, 1)", decimalType(10, 2)],
    ["bigint", plainType("DOUBLE")],
    ["real", plainType("DOUBLE")],
    ["float8", plainType("BIGINT")],
    ["timestamp(3)", plainType("TIMESTAMP")],
    ["timestamp(0)[]", listType(plainType("TIMESTAMP"))],
    ["date", plainType("TIMESTAMP")],
  ])("a column of %s that would round is refused, with the statement that mends it", async ([column, type]) => {
    await create(`k text, v ${column}`);
    const error = await begin({ type }).catch((thrown) => thrown);
    expect(error.code).toBe("POSTGRES_TYPE");
    await query(error.fix.split("run: ")[1]);
    await begin({ type });
  });

  test("what is missing is named with the statement that mends it", async () => {
    await query("CREATE USER newcomer PASSWORD 'secret'; GRANT USAGE ON SCHEMA public TO newcomer");
    const options = { url: `postgres://newcomer:secret@127.0.0.1:${serverOf().port}/postgres`, key: "k" };
    const mend = async (statement: RegExp) => {
      const { fix } = await begin({ options }).catch((thrown) => thrown);
      expect(fix).toMatch(statement);
      await query(fix.split(/run: /i)[1]);
    };
    await mend(/CREATE TABLE/);
    await query("ALTER TABLE t DROP v, ADD other int NOT NULL");
    for (const statement of [/ADD "v"/, /DROP NOT NULL/, /GRANT SELECT/, /GRANT CREATE/]) await mend(statement);
    await (await begin({ options })).apply([plus("a", 1)]);
    expect(await rows()).toEqual(["a=1"]);
  });
}
