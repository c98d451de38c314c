// What short queries make of the clauses and connectors of continuous ones.
import { expect, test } from "vitest";
import { parseLines } from "../support/files.ts";
import { millrace } from "../support/processes.ts";
import { fileTable, sqlCluster } from "./support.ts";

test("a short query computes columns, and leaves to a job what only that can read or write", async () => {
  const { rows } = await sqlCluster({ "in/a.csv": "1,250\n" });
  const endless = fileTable("in", "csv", ", 'source.monitor-interval' = '1s'");
  await rows(`CREATE TABLE t (id INT, twice AS \`unit price\` * 2, \`unit price\` INT) ${fileTable("in", "csv")}`);
  await rows(`CREATE TABLE endless (id INT, n INT) ${endless}`);
  await rows("CREATE TABLE made (id INT, next AS id + 1) WITH ('connector' = 'datagen')");
  await rows(`CREATE TABLE parts (id INT, n INT) PARTITIONED BY (n) ${fileTable("parts", "csv")}`);
  await rows("CREATE VIEW over_made AS SELECT next FROM made");

  await rows("INSERT INTO t VALUES (2, 5)");
  expect((await rows("FROM t ORDER BY id")).map(Object.values)).toEqual([
    [1, 500, 250],
    [2, 10, 5],
  ]);
  expect(await rows("DESCRIBE over_made")).toMatchObject([{ name: "next", type: "INT" }]);
  for (const statement of ["FROM endless", "FROM over_made"]) {
    await expect(rows(statement)).rejects.toMatchObject({
      code: "SQL_ENDLESS",
      fix: expect.stringContaining("client.changes"),
    });
  }
  expect(await rows("SELECT count(*) AS endless FROM t, (SELECT 1 AS made)")).toHaveLength(1);
  expect(await rows("WITH endless AS (SELECT 1 AS n) FROM endless")).toEqual([{ n: 1 }]);
  expect(await rows("INSERT INTO parts VALUES (1, 2)")).toEqual([{ "job id": expect.stringMatching(/^[\da-f]{32}$/) }]);
  expect(await rows("FROM parts")).toEqual([{ id: 1, n: 2 }]);

  await rows(
    `CREATE TABLE timed (id BIGINT, n INT, at_ms AS TO_TIMESTAMP_LTZ(id, 3), year AS DATE_FORMAT(at_ms, 'yyyy')) ${fileTable("in/a.csv", "csv")}`,
  );
  await rows("CREATE VIEW shown AS SELECT year, DATE_FORMAT(at_ms, 'HH:mm:ss.SSS') AS time FROM timed");
  expect(await rows("SELECT *, SPLIT_INDEX('a,b', ',', 1) AS part FROM shown")).toEqual([
    { year: "1970", time: "00:00:00.001", part: "b" },
  ]);
});

test("only the worker looks a secret up, in the folder or the environment", async () => {
  const job = `import { consoleSink, defineJob, fromArray, revealSecrets, secret } from "millrace";
    export default defineJob("secrets", (job) => {
      const names = [secret("FILED"), secret("INHERITED")];
      job.read("names", fromArray(names)).map((name) => [name, revealSecrets(name)]).write("out", consoleSink());
    });`;
  const { cwd, url, rows } = await sqlCluster(
    { "job.ts": job, "vault/FILED": "one\n" },
    { "security.secrets-dir": "vault" },
    { INHERITED: "two" },
  );
  const { stdout } = await millrace(["submit", "job.ts", "--url", url], { cwd });
  expect(parseLines(stdout).sort()).toEqual([
    [`\${secret:FILED}`, "one"],
    [`\${secret:INHERITED}`, "two"],
  ]);
  await expect(rows("FROM read_text('vault/FILED')")).rejects.toMatchObject({ code: "SQL_FORBIDDEN" });
});
