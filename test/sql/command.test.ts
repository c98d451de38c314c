import { spawn, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, onTestFinished, test } from "vitest";
import { testIf } from "../services/programs.ts";
import { parseLines, project } from "../support/files.ts";
import { BIN, millrace, ROOT, start, until } from "../support/processes.ts";
import { busySlots, ENDLESS, fileTable, sqlCluster } from "./support.ts";

test("a statement runs embedded, and prints a table, JSON or CSV", async () => {
  const cwd = project();
  const query = `SELECT * FROM (VALUES ('=1+1', -5, 9007199254740993, {x: 1.50}), (e'a,\\nb', 120, NULL, NULL)) t(text, n, big, nested)`;
  const [table, json, csv] = await Promise.all(
    [[], ["--json"], ["--format", "csv"]].map((flags) => millrace(["sql", ...flags, query], { cwd })),
  );
  expect(table.stdout.split("\n")).toEqual([
    "text     n               big  nested",
    "-----  ---  ----------------  ------",
    "=1+1    -5  9007199254740993  (1.50)",
    "a,\\nb  120              NULL  NULL",
    "",
  ]);
  expect(table.stderr).toMatch(/^2 rows \(.*s\)\n$/);
  expect(json.stdout).toBe(
    '{"text":"=1+1","n":-5,"big":9007199254740993,"nested":{"x":1.5}}\n{"text":"a,\\nb","n":120,"big":null,"nested":null}\n',
  );
  expect(csv.stdout).toBe(`text,n,big,nested\n'=1+1,-5,9007199254740993,"{""x"":1.5}"\n"a,\nb",120,,\n`);
  expect(existsSync(`${cwd}/.millrace`)).toBe(false);
});

test("a script stops at its first error, with the script's line, and its tables are there for the next command", async () => {
  const script = `\ufeff-- set up; then fail\r\nCREATE TABLE t (a STRING) ${fileTable("t", "json")};\r\nINSERT INTO t VALUES ('é;');\r\n\r\nSELECT a,\r\n  FRUM t t t;\r\nDROP TABLE t;`;
  const cwd = project({ "script.sql": Buffer.from(script, "utf16le") });
  const { code, stderr } = await millrace(["sql", "-f", "script.sql"], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/script\.sql:5: Syntax error at line 6, column 10/)]);
  expect((await millrace(["sql", "--json", "FROM t"], { cwd })).stdout).toBe('{"a":"é;"}\n');
  expect(await millrace(["sql", "-f", "none.sql"], { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("none.sql"),
  });
});

test("an embedded script prints changes, and stays until the jobs that it has submitted have ended", async () => {
  const cwd = project();
  const script = `CREATE TABLE few (n INT) WITH ('connector' = 'datagen', 'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '2');
    CREATE TABLE shown (n INT) WITH ('connector' = 'print');
    SET 'execution.runtime-mode' = 'streaming';
    SELECT sum(n) AS total FROM few;
    SET 'parallelism.default' = '2';
    EXECUTE STATEMENT SET BEGIN INSERT INTO shown SELECT CASE WHEN n = 1 THEN 10 END FROM few WHERE n = 1; END;`;
  const { code, stdout } = await millrace(["sql", "--json", script], { cwd });
  expect([code, ...parseLines(stdout).slice(-3)]).toEqual([
    0,
    { kind: "insert", row: { total: 3 } },
    { "job id": expect.any(String) },
    { kind: "insert", row: { n: 10 } },
  ]);
});

test("Ctrl-C cancels a statement on a cluster", async () => {
  const { url, client } = await sqlCluster();
  const command = start(["sql", "--url", url, ENDLESS]);
  await until("it runs", () => busySlots(client));
  command.kill("SIGINT");
  expect((await command.done).code).toBe(130);
  await expect.poll(() => busySlots(client)).toBe(0);
});

testIf(spawnSync("script", ["--version"]).status === 0)(
  "the prompt takes several lines, shows a live table, outlives errors and Ctrl-C, and keeps its history",
  async () => {
    const { url, client, cwd } = await sqlCluster();
    const terminal = spawn("script", ["-qec", `'${process.execPath}' '${BIN}' sql --url ${url}`, "/dev/null"], {
      env: { ...process.env, HOME: cwd, TERM: "xterm" },
    });
    onTestFinished(() => void terminal.kill("SIGKILL"));
    let screen = "";
    terminal.stdout.on("data", (chunk) => {
      screen += chunk;
    });
    const type = async (keys: string, expected: RegExp) => {
      screen = "";
      terminal.stdin.write(keys);
      await until(`the screen shows ${expected}`, () => expected.test(screen));
    };
    await until("it prompts", () => screen.includes("sql> "));
    await type("SELECT 6 *\r", /-> /);
    await type("7 AS answer;\r", /answer\s+-+\s+42\s+1 row .*sql> /s);
    await type("SELECT nope;\r", /error: .*nope.*sql> /s);
    terminal.stdin.write(`${ENDLESS};\r`);
    await until("it runs", () => busySlots(client));
    await type("\x03", /Cancelled.*sql> /s);
    await type("\x1b[A\x1b[A", /SELECT nope;/);
    await type("\x03", /sql> /);
    await type("CREATE TABLE k (a INT) WITH ('connector' = 'datagen', 'password' =\r'hunter2');\r", /error: .*sql> /s);
    await type("CREATE TABLE ticks (n INT) WITH ('connector' = 'datagen');\r", /OK.*sql> /s);
    await type("SELECT count(*) AS seen FROM ticks;\r", /seen.*\[4A.*seen\s+-+\s+\d+\s+1 row\. Ctrl-C/s);
    await type("\x03", /Cancelled.*sql> /s);
    await type("FROM ticks;\r", /The latest 20 of [\d,]+ rows/);
    await type("\x03", /Cancelled.*sql> /s);
    terminal.stdin.write("\x04");
    await expect.poll(() => terminal.exitCode).toBe(0);
    expect(readFileSync(`${cwd}/.millrace_sql_history`, "utf8")).toContain("7 AS answer;\nSELECT nope;\n");
    expect(readFileSync(`${cwd}/.millrace_sql_history`, "utf8")).toContain("'password' =\n'******'");
  },
);

testIf(spawnSync("script", ["--version"]).status === 0)(
  "the prompt tells when a job that it runs has failed",
  async () => {
    const cwd = project({ "in/a.csv": "many\n" });
    const terminal = spawn("script", ["-qec", `'${process.execPath}' '${BIN}' sql`, "/dev/null"], {
      cwd,
      env: { ...process.env, HOME: cwd },
    });
    onTestFinished(() => void terminal.kill("SIGKILL"));
    let screen = "";
    terminal.stdout.on("data", (chunk) => {
      screen += chunk;
    });
    await until("it prompts", () => screen.includes("sql> "));
    terminal.stdin.write(`CREATE TABLE t (n INT) ${fileTable("in", "csv", ", 'source.monitor-interval' = '1 s'")};\r`);
    terminal.stdin.write("CREATE TABLE o (n INT) WITH ('connector' = 'blackhole'); INSERT INTO o FROM t;\r");
    await until("it names the bad row", () => screen.includes("a.csv:1"));
    terminal.stdin.write("\x04");
    await until("it has left", () => terminal.exitCode !== null);
    expect(terminal.exitCode).toBe(0);
  },
);

test("joins, window functions and aggregates over three million flights equal DuckDB's own", async () => {
  const { FLIGHT_QUERIES, DATA } = await import(`${ROOT}bench/sql-queries.js`);
  const { rows } = await sqlCluster({}, { "sql.allowed-directories": DATA });
  const connection = await (await DuckDBInstance.create()).connect();
  for (const query of Object.values<string>(FLIGHT_QUERIES)) {
    const direct = (await connection.runAndReadAll(query)).getRowObjectsJS();
    const expected = direct.map((row) =>
      Object.fromEntries(
        Object.entries(row).map(([name, value]) => [name, typeof value === "bigint" ? Number(value) : value]),
      ),
    );
    expect(expected.length).toBeGreaterThan(10);
    expect(await rows(query)).toEqual(expected);
  }
});
