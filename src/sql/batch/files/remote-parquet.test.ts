import { writeFileSync } from "node:fs";
import { DuckDBInstance } from "@duckdb/node-api";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, onTestFinished, test } from "vitest";
import { Scratch } from "../scratch.ts";
import { Copy } from "./copies.ts";
import { RemoteParquet } from "./remote-parquet.ts";
import { parquetCall } from "./scan.ts";

const ids = Array.from({ length: 40_000 }, (_, id) => id);
const columnData = [
  { name: "id", data: ids, type: "INT32" as const },
  { name: "word", data: ids.map((id) => (id % 9 ? `it's ${`${id}`.padStart(6, "0")}\n${"x".repeat(20)}` : null)) },
  { name: "ratio", data: ids.map((id) => (id === 30_000 ? Number.NaN : id / 3)), type: "DOUBLE" as const },
].map((column) => ({ ...column, columnIndex: true, offsetIndex: true }));
const bytes = Buffer.from(
  parquetWriteBuffer({ columnData, rowGroupSize: 10_000, pageSize: 8192, codec: "UNCOMPRESSED" }),
);
const names = columnData.map(({ name }) => name);

/** Runs `query` over a sparse copy and over the whole file. `planned` is the statement whose plan decides what is fetched. */
async function compare(query: string, planned = query) {
  const scratch = new Scratch(2 ** 30);
  onTestFinished(() => scratch.remove());
  let fetched = 0;
  const fetchRange = async (_file, from: number, to: number) => {
    fetched += to - from;
    return bytes.subarray(from, to);
  };
  const object = { path: "s3://bucket/a.parquet", name: "a", size: bytes.length, version: "1" };
  const [copy, whole] = [new Copy(object, { fetchRange } as never, scratch), scratch.newPath()];
  writeFileSync(whole, bytes);
  const remote = new RemoteParquet();
  const prefix = await remote.add([copy], names);
  const connection = await (await DuckDBInstance.create()).connect();
  const declare = (path: string) =>
    connection.run(
      `CREATE OR REPLACE VIEW t (${names}) AS SELECT * EXCLUDE (path) FROM ${parquetCall([path], names, prefix)}`,
    );
  await declare(copy.path);
  const result = await remote.run(query, {
    connection,
    signal: new AbortController().signal,
    bound: (sql) => connection.prepare(sql === query ? sql : sql.replace(query, planned)),
    afresh: (work) => work(),
  });
  const rows = await result.getRows();
  await declare(whole);
  expect(rows).toEqual((await connection.runAndReadAll(query)).getRows());
  return fetched / bytes.length;
}

test.each([
  "SELECT word FROM t WHERE id = 25000",
  "SELECT word FROM t WHERE id < 5000 OR id > 39990",
  "SELECT word FROM t WHERE id + 1 = 25000",
  "SELECT id FROM t WHERE word LIKE 'it''s 02500%'",
  "SELECT word FROM t WHERE id::BIGINT > 35000 AND word IS NOT NULL",
  "SELECT id FROM t WHERE ratio > 1e9",
  "SELECT word FROM t LIMIT 2 OFFSET 9999",
])("%s needs only a part of a file that has page indexes", async (query) => {
  expect(await compare(query)).toBeLessThan(0.9);
});

test("a chunk that the plan did not foresee is fetched, and its zeros are never taken for values", async () => {
  const query = "SELECT sum(length(word)), sum(id) FROM t";
  expect(await compare(query, "SELECT sum(id) FROM t WHERE id < 5")).toBeGreaterThan(0.99);
});
