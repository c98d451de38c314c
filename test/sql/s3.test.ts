// SQL reads and writes objects on S3, and fetches no more of Parquet than it needs.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openS3Client, type S3Client } from "../../src/storage/s3-client.ts";
import { S3_LIMITS, s3Options } from "../../src/storage/s3-options.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";
import { project } from "../support/files.ts";
import { defines, millrace } from "../support/processes.ts";
import { errorBody, s3Front } from "../support/s3-front.ts";
import { fileTable, sqlCluster } from "./support.ts";

describeWith(["minio"], "SQL on MinIO", () => {
  let minio: Minio;
  let client: S3Client;
  const put = (Key, content) => client.putObject({ Bucket: minio.bucket, Key, Body: Buffer.from(content) });
  const cluster = (settings = {}, files = {}) =>
    sqlCluster(files, {
      ...minio.settings,
      "taskmanager.numberOfTaskSlots": 1,
      "sql.allowed-directories": ".,s3://millrace/data",
      ...settings,
    });

  beforeAll(async () => {
    minio = await startMinio();
    client = await openS3Client(s3Options(minio.settings), S3_LIMITS, "s3://millrace");
  });
  afterAll(async () => {
    client?.destroy();
    await minio?.stop();
  });

  test("text is read in every way, with its folders and its objects' names", async () => {
    await put("data/text/day=1/a [1].csv", "n,word\n1,a\n");
    await put("data/text/day=2/b.csv.gz", gzipSync("n,word\n2.5,b\n"));
    await put("data/latin.csv", Buffer.from("n;word\n1,5;é\n", "latin1"));
    await put("data/a.jsonl", '{"n":1}\n');
    await put("data/bad.csv", 'n\n1\n"2\n');
    const { rows } = await cluster();
    const both = [
      { n: 1, word: "a", day: 1, filename: "s3://millrace/data/text/day=1/a [1].csv" },
      { n: 2.5, word: "b", day: 2, filename: "s3://millrace/data/text/day=2/b.csv.gz" },
    ];
    for (const from of ["'s3://millrace/data/text'", "read_csv('s3a://millrace/data/text/*/*', filename = true)"])
      expect(await rows(`SELECT n, word, day, filename FROM ${from} ORDER BY n`), from).toEqual(both);
    expect(await rows("FROM read_files('s3://millrace/data/latin.csv', encoding := 'latin1')")).toEqual([
      { n: 1.5, word: "é" },
    ]);
    expect(await rows("FROM read_json(['s3://millrace/data/a.jsonl'])")).toEqual([{ n: 1 }]);
    await rows("CREATE VIEW v AS FROM 's3://millrace/data/text'");
    expect(await rows("SELECT sum(n) s FROM v")).toEqual([{ s: 3.5 }]);
    await expect(rows("FROM 's3://millrace/data/bad.csv'")).rejects.toThrow("s3://millrace/data/bad.csv:3");
    await expect(rows("FROM read_parquet(['s3://millrace/data/bad.csv'])")).rejects.toThrow(
      "s3://millrace/data/bad.csv",
    );
    await expect(rows("FROM read_csv(?)", ["s3://millrace/data/bad.csv"])).rejects.toThrow(/must be a constant/);
  });

  test("what a file sink wrote comes back, but only where it is allowed", async () => {
    const cwd = project({
      "in.jsonl": '{"n":1,"kind":"a"}\n{"n":2,"kind":"b"}\n',
      "job.ts": `import { defineJob, fileSink, fileSource } from "millrace";
        export default defineJob("copy", (job) => {
          job.read("in", fileSource("in.jsonl")).write("out", fileSink("s3://millrace/out", { format: "parquet", partitionBy: ({ kind }) => ({ kind }) }));
        });`,
    });
    const command = (...words) => millrace([...words, ...defines(minio.settings)], { cwd });
    expect(await command("run", "job.ts")).toMatchObject({ code: 0 });
    const query = ["sql", "--json", "SELECT n, kind FROM 's3://millrace/out/**/*.parquet' ORDER BY n"];
    expect((await command(...query)).stderr).toContain("sql.allowed-directories=.,s3://millrace/out");
    const allowed = await command(...query, "-D", "sql.allowed-directories=.,s3://millrace/out");
    expect(allowed.stdout).toBe('{"n":1,"kind":"a"}\n{"n":2,"kind":"b"}\n');
  });

  test("a query stays within the allowed folders, and away from Millrace's own state", async () => {
    for (const key of ["open/a", "open/state/b", "open/denied/c", "open-2/d", "e"])
      await put(`${key}.csv`, `key\n${key}\n`);
    const { rows } = await cluster({
      "sql.allowed-directories": "s3://millrace/open/",
      "execution.checkpointing.dir": "s3a://millrace/open/state",
      "sql.denied-paths": "s3://millrace/open//denied/",
    });
    for (const path of ["open", "open/**/*.csv"])
      for (const from of [`'s3://millrace/${path}'`, `read_csv('s3://millrace/${path}')`])
        expect(await rows(`FROM ${from}`), from).toEqual([{ key: "open/a" }]);
    for (const path of [
      "e.csv",
      "open-2",
      "open*/*.csv",
      "{open,open-2}/*.csv",
      "**",
      "open/state",
      "open//denied/c.csv",
    ]) {
      const url = `s3://millrace/${path}`;
      await rows(`CREATE OR REPLACE TEMPORARY TABLE t (key STRING) ${fileTable(url, "csv")}`);
      for (const statement of [`FROM '${url}'`, `FROM read_text('${url}')`, "FROM t", "INSERT INTO t VALUES ('x')"])
        await expect(rows(statement), `${statement} ${url}`).rejects.toMatchObject({ code: "SQL_FORBIDDEN" });
    }
    for (const path of ["open/../e.csv", "open/{..,x}/e.csv"])
      await expect(rows(`FROM 's3://millrace/${path}'`), path).rejects.toThrow(/does not resolve/);
  });

  test("an INSERT adds one whole object, or none", async () => {
    let refusesParts = false;
    const denial = { status: 403, body: errorBody("AccessDenied") };
    const endpoint = await s3Front(minio.port, ({ url }) => refusesParts && /partNumber=2/.test(url) && denial);
    const { rows } = await cluster({ "s3.endpoint": endpoint });
    for (const format of ["parquet", "json", "csv"]) {
      await rows(
        `CREATE OR REPLACE TABLE t (n INT, word STRING) ${fileTable(`s3://millrace/data/new/${format}`, format)}`,
      );
      expect(await rows("FROM t")).toEqual([]);
      await rows("INSERT INTO t VALUES (1, 'a')");
      expect(await rows("FROM t")).toEqual([{ n: 1, word: "a" }]);
    }
    const large = "INSERT INTO t SELECT range, repeat('x', 1000) FROM range(9000)";
    refusesParts = true;
    await expect(rows(large)).rejects.toMatchObject({ code: "STORAGE_DENIED" });
    await expect(rows("INSERT INTO t VALUES (1.5, 'a')")).rejects.toMatchObject({ code: "SQL_BAD_INSERT" });
    expect((await client.listMultipartUploads({ Bucket: minio.bucket })).Uploads ?? []).toEqual([]);
    refusesParts = false;
    await rows(large);
    expect(await rows("SELECT count(*) n FROM t")).toEqual([{ n: 9001 }]);
    const keys = await minio.keys("data/new/csv");
    expect(keys).toHaveLength(2);
    await rows(`CREATE OR REPLACE TABLE t (n INT) ${fileTable(`s3://millrace/${keys[0]}`, "csv")}`);
    await expect(rows("INSERT INTO t VALUES (1)")).rejects.toThrow(/it is an object/);
  });

  test("Parquet is fetched by file, column and row group, and gives what it gives on disk", async () => {
    let served = 0;
    const endpoint = await s3Front(minio.port, ({ method, url, headers }) => {
      const [, from = 0, to = Number.POSITIVE_INFINITY] = /(\d+)-(\d+)/.exec(headers.range ?? "") ?? [];
      if (method === "GET" && url.includes(".parquet?")) served += Number(to) - Number(from) + 1;
      return undefined;
    });
    const { rows, cwd } = await cluster({ "s3.endpoint": endpoint }, { "big/day=0/k=a/_": "", "big/day=1/k=b/_": "" });
    const duck = await (await DuckDBInstance.create()).connect();
    let total = 0;
    for (const day of [0, 1]) {
      const name = `big/day=${day}/k=${"ab"[day]}/a.parquet`;
      await duck.run(`COPY (
        SELECT range id, sha256(range::VARCHAR) word, 'kind ' || range // 10240 kind, {n: range % 7} nested, range / 10 tenth,
          TIMESTAMPTZ '2024-01-01 00:00:00Z' + to_seconds(range) seen
        FROM range(${day * 102_400}, ${(day + 1) * 102_400})) TO '${join(cwd, name)}' (row_group_size 10240)`);
      const bytes = readFileSync(join(cwd, name));
      total += bytes.length;
      await put(`data/${name}`, bytes);
    }
    const url = "s3://millrace/data/big";
    await rows(`CREATE TABLE t (id BIGINT, word STRING, day INT) ${fileTable(url, "parquet")}`);
    await rows(`CREATE TABLE u (id BIGINT, word STRING, day INT) ${fileTable("big", "parquet")}`);
    for (const from of ["t", `'${url}'`]) await rows(`SELECT count(*) FROM ${from}`);
    const shares: [query: string, most: number, params?: unknown[]][] = [
      ["SELECT count(*) FROM @", 0.02],
      ["SELECT sum(id), sum(nested.n) FROM @", 0.1],
      ["FROM @ WHERE id = 150000", 0.07],
      ["FROM @ WHERE id BETWEEN ? AND ?", 0.07, [5, 9]],
      ["SELECT max(word) FROM @ WHERE id IN (3, 200000)", 0.12],
      ["SELECT max(word) FROM @ WHERE kind = 'kind 7'", 0.07],
      ["SELECT max(word) FROM @ WHERE seen < '2024-01-01 01:00:00' AND tenth > 0.1", 0.07],
      ["SELECT max(word) FROM @ WHERE day = 1 AND k = 'b'", 0.5],
      ["FROM @ LIMIT 3", 0.25],
      ["SELECT word FROM @ WHERE id % 50000 = 49999 LIMIT 1", 1.02],
      ["SELECT a.word FROM @ a JOIN @ b ON a.id = b.id + 1 WHERE b.id = 7", 1.02],
      ["FROM @ ORDER BY id DESC LIMIT 2", 1.02],
      ["SELECT word FROM # WHERE id = 7", 0.07],
    ];
    for (const [query, most, params] of shares) {
      served = 0;
      const found = await rows(query.replaceAll("@", `'${url}'`).replace("#", "t"), params);
      expect(found, query).toEqual(await rows(query.replaceAll("@", "'big'").replace("#", "u"), params));
      expect.soft(served / total, query).toBeLessThan(most);
      expect(served, query).toBeGreaterThan(0);
    }
    expect(await rows("INSERT INTO u SELECT id, word, day FROM t WHERE id < 5")).toEqual([{ rows: 5 }]);
    expect((await rows("EXPLAIN ANALYZE FROM t WHERE id = 7"))[0].result).toMatch(/parquet/i);
  });
});
