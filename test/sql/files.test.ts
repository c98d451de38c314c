import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { parseLines, project } from "../support/files.ts";
import { millrace } from "../support/processes.ts";
import { fileTable, sqlCluster } from "./support.ts";

const ONE_SLOT = { "taskmanager.numberOfTaskSlots": 1 };

async function written(name: string, query: string): Promise<Buffer> {
  const path = `${project()}/${name}`;
  await (await (await DuckDBInstance.create()).connect()).run(`COPY (${query}) TO '${path}'`);
  return readFileSync(path);
}

test("a compressed file is read to its last byte, or refused by name", async () => {
  const zstd = await written("a.csv.zst", "SELECT range n FROM range(100000)");
  const parquet = (n: number) => written("a.parquet", `SELECT ${n} n`);
  const gzip = gzipSync("n\n1\n");
  const skippable = Buffer.from("502a4d18020000000000", "hex");
  const { rows, cwd } = await sqlCluster(
    {
      "two.csv.gz": Buffer.concat([gzip, gzipSync("2\n")]),
      "whole.csv.zst": Buffer.concat([skippable, zstd, skippable]),
      "cut/a.csv.zst": Buffer.concat([zstd, zstd.subarray(0, 5)]),
      "half.data": zstd.subarray(0, zstd.length >> 1),
      "padded.csv.gz": Buffer.concat([gzip, Buffer.alloc(1), gzipSync("2\n")]),
      "text.csv.gz": Buffer.concat([gzip, Buffer.from("2\n")]),
      "sum.csv.gz": gzip.map((byte, at) => (at === gzip.length - 6 ? byte ^ 1 : byte)),
      "joined.parquet": Buffer.concat([await parquet(1), await parquet(2)]),
    },
    ONE_SLOT,
  );
  const count = (from: string, params?) => rows(`SELECT count(*) n FROM ${from}`, params);
  for (const name of ["two", "padded"]) expect(await count(`'${name}.csv.gz'`)).toEqual([{ n: 2 }]);
  expect(await count("'whole.csv.zst' WHERE 'a' NOT IN ('b', 'sum.csv.gz')")).toEqual([{ n: 100_000 }]);
  await rows(`CREATE TABLE cut (n STRING) ${fileTable("cut", "csv")}`);
  await rows("CREATE VIEW seen AS FROM 'whole.csv.zst'");
  writeFileSync(`${cwd}/whole.csv.zst`, zstd.subarray(0, -10));
  for (const [from, file, params] of [
    ["'cut/a.csv.zst'", "a.csv.zst"],
    ["cut", "a.csv.zst"],
    ["seen", "whole.csv.zst"],
    ["range(1), 'cut/*.csv.zst'", "a.csv.zst"],
    ["read_csv(['two.csv.gz', 'cut/' || '*'])", "a.csv.zst"],
    ["read_csv(?)", "a.csv.zst", ["cut/a.csv.zst"]],
    ["read_csv('half.data', compression = 'zstd')", "half.data"],
    ["read_csv('padded.csv.gz')", "padded.csv.gz"],
    ...["text.csv.gz", "sum.csv.gz", "joined.parquet"].map((name) => [`'${name}'`, name]),
  ] as [string, string, unknown?][]) {
    const refusal = { code: "SQL_BAD_FILE", message: expect.stringContaining(file) };
    await expect(count(from, params), from).rejects.toMatchObject(refusal);
  }
});

test("NaN and the infinities are text in a JSON table and in results, and are read back as numbers", async () => {
  const { rows, cwd, url } = await sqlCluster({}, ONE_SLOT);
  await rows(
    `CREATE TABLE t (d DOUBLE, l ARRAY<FLOAT>, r ROW<x DOUBLE, s STRING, t TIMESTAMP(3)>) ${fileTable("t", "json")}`,
  );
  await rows(`INSERT INTO t VALUES
    (-'nan'::DOUBLE, [1.5, 'inf'::FLOAT], {x: '-inf'::DOUBLE, s: 'a "NaN" \\', t: TIMESTAMP '2001-01-31 09:00:00'}),
    (0.1, NULL, NULL)`);
  const r = { x: "-Infinity", s: 'a "NaN" \\', t: "2001-01-31 09:00:00" };
  expect(parseLines(readFileSync(`${cwd}/t/${readdirSync(`${cwd}/t`)[0]}`, "utf8"))).toEqual([
    { d: "NaN", l: [1.5, "Infinity"], r },
    { d: 0.1, l: null, r: null },
  ]);
  const { stdout } = await millrace(["sql", "--url", url, "--json", "SELECT d, l, r.x FROM t WHERE isnan(d)"]);
  expect(parseLines(stdout)).toEqual([{ d: "NaN", l: [1.5, "Infinity"], x: "-Infinity" }]);

  await expect(rows("INSERT OVERWRITE t FROM t")).rejects.toThrow("INSERT OVERWRITE");
  expect(await rows("SELECT count(*) n FROM t")).toEqual([{ n: 2 }]);
});
