// What jobs leave in the sinks' own tables, and how `millrace postgres` lists and clears it.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { postgresSink } from "../../src/connectors/postgres/index.ts";
import { type Postgres, startPostgres } from "../services/postgres-server.ts";
import { describeWith } from "../services/programs.ts";
import { clientOf } from "../support/cluster.ts";
import { project } from "../support/files.ts";
import { daemon, millrace, ROOT, until } from "../support/processes.ts";
import { GATED_JOB, openGate } from "./gated-job.ts";
import { attemptOf, refusal, stage, write } from "./sinks.ts";

describeWith(["postgres"], "ended jobs in PostgreSQL", () => {
  let server: Postgres;
  let url: string;
  beforeAll(async () => {
    server = await startPostgres();
    url = server.url;
  });
  afterAll(() => server?.stop());
  beforeEach(async () => {
    await server.query(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE numbers (n int);
      CREATE TABLE copies (n int); CREATE TABLE latest (id int PRIMARY KEY, n int)`);
  });

  const count = async (table: string) => (await server.query(`SELECT FROM ${table}`)).length;
  const ownRows = async () => (await count("millrace_staged")) + (await count("millrace_commits"));
  const command = (...args: string[]) => millrace(["postgres", ...args], { env: { DATABASE_URL: url } });
  const listed = async () => JSON.parse((await command("list", "--json")).stdout);
  const numbersIn = async (table: string) =>
    (await server.query(`SELECT n FROM ${table} ORDER BY n`)).map(({ n }) => n);
  const upTo = (end: number) => Array.from({ length: end }, (_, n) => n);

  test("a cancelled job keeps what its checkpoint needs, and a stopped or finished one keeps no rows", async () => {
    // The second sink's rows refer to the first one's, so the commits must come in the job's order.
    await server.query(
      "ALTER TABLE numbers ADD UNIQUE (n); ALTER TABLE copies ADD FOREIGN KEY (n) REFERENCES numbers (n)",
    );
    const cwd = project({ "job.ts": GATED_JOB });
    const settings = { "rest.port": 0, "jobmanager.rpc.port": 0, "execution.checkpointing.interval": "1h" };
    const cluster = await daemon("cluster", settings, { cwd, env: { DATABASE_URL: url } });
    const client = await clientOf(cluster.url);
    const bundle = await client.upload(`${cwd}/job.ts`);
    const submit = async (from?: string) => {
      const { jobId } = await client.submit(bundle, { args: { dir: cwd, twice: "yes" }, from });
      await until("the job runs", async () => (await client.status(jobId)).state === "RUNNING");
      return jobId;
    };

    const first = await submit();
    await until("half is read", async () => (await numbersIn("latest"))[0] === 49);
    await client.savepoint(first, cwd);
    await client.cancel(first);
    const { checkpoint } = await until("the job has ended", async () => {
      const status = await client.status(first);
      return status.state === "CANCELED" && status;
    });
    expect([await ownRows(), await count("millrace_writers")]).toEqual([2, 0]);
    expect(await listed()).toMatchObject([{ kind: "run", state: "interrupted", holds: "2 commit marks, 1 receipt" }]);

    const second = await submit(checkpoint.path);
    expect(await listed()).toMatchObject([{ state: "unknown" }]);
    const { path } = await client.stop(second, cwd);
    await client.wait(second);
    expect([await ownRows(), await count("millrace_writers")]).toEqual([0, 0]);

    const third = await submit(path);
    openGate(cwd);
    await client.wait(third);
    expect([await ownRows(), await count("millrace_writers")]).toEqual([0, 0]);
    expect([await numbersIn("numbers"), await numbersIn("copies")]).toEqual([upTo(100), upTo(100)]);
    expect(await listed()).toMatchObject([{ state: "finished", holds: "1 receipt" }]);
  });

  test("a crash just after a job's end repeats its commits harmlessly, until its receipt has expired", async () => {
    const sink = postgresSink({ url, table: "numbers" });
    const [first, second] = [attemptOf("a", 1), attemptOf("a", 2)];
    const pending = await write(sink, [{ n: 0 }], first);
    const swept = await stage(sink, [{ n: 1 }], first);
    await sink.sweep(second);
    for (const _ of [1, 2]) {
      await sink.finish(second);
      expect(await ownRows()).toBe(0);
      await sink.commit(pending, second);
    }
    await expect(sink.commit(swept, second)).rejects.toMatchObject({ code: "OUTPUT_LOST" });
    expect(await numbersIn("numbers")).toEqual([0]);

    await sink.finish(second);
    await write(sink, [{ n: 2 }], attemptOf("b", 1));
    const ending = attemptOf("b", 3);
    await sink.commit(await write(sink, [{ n: 3 }], attemptOf("b", 2)), ending);
    await sink.release("interrupted", ending);
    await server.query("UPDATE millrace_receipts SET ended = ended - interval '8 days'");
    await sink.finish(attemptOf("c", 1));
    expect(await server.query("SELECT run FROM millrace_receipts ORDER BY run")).toEqual([{ run: "b" }, { run: "c" }]);
    expect(await server.query("SELECT run FROM millrace_commits")).toEqual([{ run: "b" }]);
  });

  test("a user who may not create the table of receipts is warned, and the job ends well", async () => {
    await write(postgresSink({ url, table: "numbers" }), [{ n: 0 }]);
    await server.query(`CREATE ROLE guest LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA public TO guest;
      GRANT ALL ON ALL TABLES IN SCHEMA public TO guest`);
    const sink = postgresSink({ url: url.replace(`millrace:${server.password}`, "guest:secret"), table: "numbers" });
    const warnings: string[] = [];
    const own = { ...attemptOf("guest"), warn: (text: string) => warnings.push(text) };
    await sink.check(own);
    const pending = await write(sink, [{ n: 1 }], own);
    await sink.finish(own);
    await sink.commit(pending, own);
    expect(warnings).toEqual([expect.stringContaining("millrace postgres clear guest")]);
    expect(await numbersIn("numbers")).toEqual([0, 1]);
  });

  test("clear deletes the named runs alone, and needs force for one that may be running", async () => {
    const sink = postgresSink({ url, table: "numbers" });
    const [ended, killed] = [attemptOf("ended"), attemptOf("killed")];
    await write(sink, [{ n: 0 }], ended);
    await sink.release("interrupted", ended);
    const owed = await stage(sink, [{ n: 1 }, { n: 2 }], killed);
    expect((await command("list")).stdout).toMatch(/^run +killed +public +unknown +2 uncommitted rows$/m);

    for (const [other, text] of [
      ["killed", "--force"],
      ["misspelt", "misspelt"],
    ])
      expect(await command("clear", "ended", other)).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
    expect(await ownRows()).toBe(2);
    expect((await command("clear", "ended")).code).toBe(0);
    expect(await listed()).toMatchObject([{ name: "killed" }]);
    expect((await command("clear", "killed", "--force")).code).toBe(0);
    expect(await listed()).toEqual([]);
    await expect(sink.commit(owed, killed)).rejects.toMatchObject(refusal("OUTPUT_LOST", "numbers"));
  });

  test("a batch of a later format is refused", async () => {
    const [sink, own] = [postgresSink({ url, table: "numbers" }), attemptOf("later")];
    const pending = await stage(sink, [{ n: 0 }], own);
    await expect(sink.commit({ ...pending, format: 99 }, own)).rejects.toMatchObject({ code: "FORMAT_TOO_NEW" });
  });

  // If this fails, mend the code, never the fixture.
  test("a checkpoint and the tables of format 1 resume whole, and are cleared at the end", async () => {
    const fixture = `${ROOT}test/postgres/format-1`;
    await server.query(`DROP SCHEMA public CASCADE; CREATE SCHEMA public; ${readFileSync(`${fixture}/database.sql`)}`);
    expect([await count("millrace_staged"), await count("millrace_commits")]).toEqual([2, 1]);
    const { code } = await millrace(["run", `${fixture}/job.ts`, "--from", `${fixture}/1-1-metadata`], {
      cwd: project(),
      env: { DATABASE_URL: url },
    });
    expect(code).toBe(0);
    const rows = upTo(20).map((n) => ({ n, note: n % 2 ? "odd" : "none" }));
    expect([
      await server.query("SELECT * FROM done ORDER BY n"),
      await server.query("SELECT * FROM owed ORDER BY n"),
    ]).toEqual([rows, rows]);
    expect(await ownRows()).toBe(0);
  });
});
