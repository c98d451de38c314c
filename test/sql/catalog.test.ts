import { readdirSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { clientOf } from "../support/cluster.ts";
import { fileTable, rowsOf, sqlCluster } from "./support.ts";

test("tables, views and databases are created, shown, described, used and dropped", async () => {
  const { rows } = await sqlCluster({ "bids.csv": "1,10\n1,5\n2,7\n" });
  await rows(
    `CREATE TABLE \`my bids\` (k INT NOT NULL, \`the "price"\` DECIMAL(10, 2) COMMENT 'it''s') ${fileTable("bids.csv", "csv")}`,
  );
  await rows('CREATE VIEW totals (k, total) AS SELECT k, SUM(`the "price"`) FROM `my bids` GROUP BY k');
  expect(await rows("SELECT * FROM totals ORDER BY k")).toEqual([
    { k: 1, total: "15.00" },
    { k: 2, total: "7.00" },
  ]);
  expect(await rows("SHOW TABLES")).toEqual([{ "table name": "my bids" }, { "table name": "totals" }]);
  expect(await rows("SHOW TABLES LIKE '%i_s'")).toEqual([{ "table name": "my bids" }]);
  expect(await rows("DESCRIBE `my bids`")).toMatchObject([
    { name: "k", type: "INT", null: false },
    { type: "DECIMAL(10, 2)", comment: "it's" },
  ]);
  expect(await rows("DESCRIBE totals")).toMatchObject([
    { name: "k", type: "INT" },
    { name: "total", type: "DECIMAL(38, 2)" },
  ]);
  expect((await rows("EXPLAIN SELECT * FROM totals"))[0].result).toMatch(/group.by/i);

  const [{ result: ddl }] = await rows("SHOW CREATE TABLE `my bids`");
  await rows("DROP TABLE `my bids`");
  await expect(rows("FROM totals")).rejects.toThrow(/my bids/);
  await rows(ddl);
  expect(await rows("SHOW CREATE TABLE `my bids`")).toEqual([{ result: ddl }]);

  await rows("CREATE DATABASE other");
  await rows("USE other");
  expect(await rows("SHOW TABLES")).toEqual([]);
  await expect(rows("FROM totals")).rejects.toMatchObject({ code: "SQL_UNKNOWN_NAME" });
  expect(await rows("SELECT count(*) n FROM default_catalog.default_database.totals")).toEqual([{ n: 2 }]);
  await expect(rows("DROP DATABASE other")).rejects.toThrow(/in use/);
  await expect(rows("CREATE VIEW broken AS SELECT nope")).rejects.toThrow(/nope/);
  expect(await rows("SHOW VIEWS")).toEqual([]);
});

test("one session sees nothing of another's, even on the same worker", async () => {
  const { rows, url, client } = await sqlCluster({ "a.csv": "1\n" }, { "taskmanager.numberOfTaskSlots": 1 });
  const other = await clientOf(url);
  await rows(`CREATE TEMPORARY TABLE secret (a INT) ${fileTable("a.csv", "csv")}`);
  await rows("SET 'table.local-time-zone' = 'Asia/Tokyo'");
  const hour = "SELECT hour(TIMESTAMPTZ '2020-01-01 00:00:00Z') h";
  expect([await rows("FROM secret"), await rows(hour)]).toEqual([[{ a: 1 }], [{ h: 9 }]]);

  expect(await rowsOf(other, hour)).toEqual([{ h: 0 }]);
  expect(await rowsOf(other, "SHOW TABLES")).toEqual([]);
  expect(await rowsOf(other, "SET")).toEqual([]);
  expect(await rowsOf(other, "SELECT view_name FROM duckdb_views() WHERE NOT internal")).toEqual([]);
  await expect(rowsOf(other, "FROM secret")).rejects.toMatchObject({ code: "SQL_UNKNOWN_NAME" });
  await expect(rows("SELECT classified")).rejects.toThrow(/classified/);
  expect(JSON.stringify(await client.list())).not.toMatch(/secret|classified/);
});

test.each(["csv", "json", "parquet"])(
  "INSERT INTO a %s table keeps every value, and shows a whole file or none",
  async (format) => {
    const { rows, cwd } = await sqlCluster();
    await rows(
      `CREATE TABLE t (n BIGINT NOT NULL, s STRING, d DECIMAL(30, 4), at TIMESTAMP(3), b BYTES) ${fileTable("out", format)}`,
    );
    const given = [
      9007199254740993n,
      'a,"b"\n',
      "12345678901234567890.1234",
      "2020-02-03 04:05:06.789",
      Buffer.from([0, 255]),
    ];
    expect(await rows("INSERT INTO t VALUES (?, ?, ?, ?, ?), (2, '', NULL, NULL, NULL)", given)).toEqual([{ rows: 2 }]);
    const inserted = [
      { n: 2, s: "", d: null, at: null, b: null },
      { n: given[0], s: given[1], d: given[2], at: "2020-02-03T04:05:06.789", b: given[4] },
    ];
    expect(await rows("FROM t ORDER BY n")).toEqual(inserted);

    const failing = "INSERT INTO t (n) SELECT CASE WHEN range < 900000 THEN range END FROM range(1000000)";
    await expect(rows(failing)).rejects.toThrow(/n, which is BIGINT NOT NULL/);
    expect(readdirSync(`${cwd}/out`)).toEqual([expect.stringMatching(/^part-/)]);
    expect(await rows("FROM t ORDER BY n")).toEqual(inserted);
  },
);

test("a folder is a table, and a column that its files lack is refused", async () => {
  const { rows } = await sqlCluster();
  await rows(`CREATE TABLE t (n INT) ${fileTable("out", "parquet")}`);
  await rows("INSERT INTO t VALUES (1)");
  await rows(`CREATE TABLE wider (n INT, country STRING) ${fileTable("out", "parquet")}`);
  expect(await rows("FROM 'out'")).toEqual([{ n: 1 }]);
  await expect(rows("FROM wider")).rejects.toThrow(/"country", which none of its Parquet files has/);
  await expect(rows("SELECT file.nope FROM t file")).rejects.toMatchObject({ code: "SQL_UNKNOWN_NAME" });
});

test("format options that could not be honoured are refused", async () => {
  const { rows } = await sqlCluster();
  const table = (format, option) =>
    `CREATE TABLE t (at TIMESTAMP(3)) ${fileTable("out", format).replace(/\)$/, `, ${option})`)}`;
  await expect(rows(table("csv", "'csv.allow-comments' = 'true'"))).rejects.toThrow(/allow-comments/);
  await rows(table("json", "'json.timestamp-format.standard' = 'ISO-8601'"));
  await expect(rows("INSERT INTO t VALUES (NULL)")).rejects.toThrow(/read but not written/);
});

test("a table over a file sink's folder sees committed files only", async () => {
  const job = `import { defineJob, fileSink, generate } from "millrace";
    export default defineJob("n", (job) => job.read("n", generate((n) => ({ n }), { count: 100 })).write("out", fileSink(job.args.out)));`;
  const { rows, cwd, client } = await sqlCluster({ "job.ts": job });
  await client.run(await client.upload(`${cwd}/job.ts`), { args: { out: `${cwd}/out` }, parallelism: 2 });
  writeFileSync(`${cwd}/out/.part-x.jsonl.pending`, '{"n":1000}\n');
  await rows(`CREATE TABLE t (n INT) ${fileTable("out", "json")}`);
  expect(await rows("SELECT count(*) n, sum(n) total FROM t")).toEqual([{ n: 100, total: 4950 }]);
});

test("a CSV file as people save it is read rightly, or refused with the cause", async () => {
  const { rows } = await sqlCluster({
    "semicolons.csv": "name;n\r\nÄ;1\r\nb;2\r\n",
    "bom.csv": "\ufeffname,n\nÄ,1\nb,2\n",
    "short.csv": "name,n,m\na,1,1\nb,2\n",
    "grouped.csv": "name;n\na;1.234\nb;12.000\n",
    "utf16.csv": Buffer.from("\ufeffname,n\nÄ,1\nb,2\n", "utf16le"),
  });
  const clean = [
    { name: "Ä", n: 1 },
    { name: "b", n: 2 },
  ];
  expect(await rows("FROM 'semicolons.csv'")).toEqual(clean);
  expect(await rows("FROM 'bom.csv'")).toEqual(clean);
  await expect(rows("FROM 'short.csv'")).rejects.toThrow(/short\.csv.*(fields|short row)/);
  await expect(rows("FROM 'grouped.csv'")).rejects.toThrow(/decimal mark/);
  expect(await rows("FROM 'utf16.csv'")).toEqual(clean);

  const header = ", 'csv.ignore-first-line' = 'true'";
  for (const name of ["semicolons", "bom", "short"])
    await rows(`CREATE TABLE ${name} (name STRING, n INT) ${fileTable(`${name}.csv`, "csv", header)}`);
  expect(await rows("FROM bom")).toEqual(clean);
  expect(await rows("FROM semicolons")).toEqual(clean);
  await expect(rows("FROM short")).rejects.toMatchObject({
    code: "SQL_BAD_FILE",
    message: expect.stringMatching(/short\.csv:3 has 2 fields/),
  });
});

test("a bad statement is refused with its cause and place", async () => {
  const { rows } = await sqlCluster({ "a.csv": "1\n" });
  await rows(`CREATE TABLE orders (id INT) ${fileTable("a.csv", "csv")}`);
  const cases = [
    ["SELECT 1,\n  'é' FRUM x y", "SQL_SYNTAX", /line 2, column 12/],
    ["CREATE TABLE t (\n a INTT)", "SQL_SYNTAX", /line 2, column 4.*INTT/],
    ["SELECT 'open", "SQL_SYNTAX", /line 1, column 8.*never closed/],
    ["SELECT 1; SELECT 2", "SQL_SYNTAX", /one statement/],
    ["", "SQL_SYNTAX", /Expected a query/],
    ["SELECT * FROM ordres", "SQL_UNKNOWN_NAME", /ordres/],
    ["SELECT idd FROM orders", "SQL_UNKNOWN_NAME", /idd/],
    ["SELECT ?", "SQL_BAD_PARAMETERS", /1 parameter/],
    ["SELECT PROCTIME() FROM orders", "SQL_NOT_SUPPORTED", /PROCTIME/],
    ["EXECUTE STATEMENT SET BEGIN INSERT INTO orders VALUES (1)", "SQL_SYNTAX", /statement set whole/],
    ["CREATE TABLE k (a INT) WITH ('connector' = 'hive')", "SQL_NOT_SUPPORTED", /hive/],
    ["SET 'execution.runtime-mode' = 'fast'", "BAD_OPTION", /cannot be 'fast'/],
    [`CREATE TABLE orders (id INT) ${fileTable("a.csv", "csv")}`, "SQL_NAME_IN_USE", /orders/],
    [`SELECT ${"(".repeat(50_000)}1${")".repeat(50_000)}`, expect.stringMatching(/^SQL_(SYNTAX|FAILED)/), /./],
  ] as const;
  for (const [statement, code, message] of cases) {
    await expect(rows(statement), statement.slice(0, 80)).rejects.toMatchObject({
      code,
      message: expect.stringMatching(message),
    });
  }
  expect(await rows("SELECT ? AS text", ["'; DROP TABLE orders; --"])).toEqual([{ text: "'; DROP TABLE orders; --" }]);
});
