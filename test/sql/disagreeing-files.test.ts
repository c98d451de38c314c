// Files and folders that spell or type one column in different ways.
import { expect, test } from "vitest";
import { parquetEncoding } from "../../src/formats/parquet/encode.ts";
import { HEADER, readers, refusal } from "./readers.ts";

test("text from folders or CSV gains no quotes beside JSON", async () => {
  const { rows, put } = await readers();
  put("codes/z=007/a.jsonl", '{"n":1}\n');
  put("codes/z=12/a.jsonl", '{"n":2}\n');
  expect(await rows("SELECT z FROM 'codes'")).toEqual([{ z: "007" }, { z: "12" }]);
  expect(await rows("SELECT n FROM 'codes' WHERE z = '007'")).toEqual([{ n: 1 }]);
  put("own/z=1/a.jsonl", '{"z":"x"}\n{}\n');
  expect(await rows("FROM 'own'")).toEqual([{ z: "x" }, { z: "1" }]);
  put("both/a.csv", "a,b\n1,007\n");
  put("both/b.jsonl", '{"a":"x","b":7}\n');
  expect(await rows("FROM 'both'")).toEqual([
    { a: "1", b: "007" },
    { a: "x", b: "7" },
  ]);
});

test("a declared column finds each spelling of its name in one JSON file", async () => {
  const { put, table } = await readers();
  put("ids.jsonl", '{"id":1,"r":{"x":1}}\n{"ID":2,"r":{"X":2}}\n{"Id":0,"id":3,"R":{"x":3}}\n{"_id":4}\n');
  expect(await table("id INT, r ROW<x INT>", "ids.jsonl", "json")).toEqual([
    ...[1, 2, 3].map((id) => ({ id, r: { x: id } })),
    { id: null, r: null },
  ]);
  put("nested.jsonl", '{"r":{"x":1}}\n{"r":{"X":2}}\n');
  expect(await table("r ROW<x INT>", "nested.jsonl", "json")).toEqual([{ r: { x: 1 } }, { r: { x: 2 } }]);
  put("own/c=DE/a.jsonl", '{"c":"FR"}\n{"C":"IT"}\n{}\n');
  expect(await table("c STRING", "own", "json")).toEqual([{ c: "FR" }, { c: "IT" }, { c: "DE" }]);
  put("both.jsonl", '{"ID":1,"Id":2}\n');
  expect(await refusal(table("id INT", "both.jsonl", "json"))).toMatch(/both\.jsonl:1 .* as 'ID' or as 'Id'/);
});

test("a column that one header names is not taken by position from another", async () => {
  const { rows, put, table } = await readers();
  put("orders/b.csv", "id,discount\n2,5\n");
  expect(await table("id INT, price INT", "orders", "csv", HEADER)).toEqual([{ id: 2, price: 5 }]);
  await rows("INSERT INTO t VALUES (3, 7)");
  expect(await rows("SELECT price FROM t ORDER BY id")).toEqual([{ price: 5 }, { price: 7 }]);
  put("orders/a.csv", "id,price\n1,10\n");
  expect(await refusal(rows("FROM t"))).toMatch(/b\.csv has 'discount' in place of 'price', which .*a\.csv has/);
});

test("a month that is read as text keeps its zero", async () => {
  const { rows, put, job, table } = await readers();
  put("sales/month=01/a.csv", "n\n1\n");
  put("sales/month=02/a.csv", "n\n2\n");
  expect(await table("n INT, `month` STRING", "sales", "csv", HEADER, "WHERE month = '01'")).toEqual([
    { n: 1, month: "01" },
  ]);
  put("sales/month=all/a.csv", "n\n3\n");
  const expected = ["01", "02", "all"].map((month, at) => ({ n: at + 1, month }));
  expect([await job("sales"), await rows("FROM 'sales'")]).toEqual([expected, expected]);
});

test("booleans do not become the numbers that another Parquet file has", async () => {
  const { rows, parquet } = await readers();
  await parquet("flags/a.parquet", "SELECT true a, [{x: true}] l, true s");
  await parquet("flags/b.parquet", "SELECT 2 a, [{x: 2}] l, 'maybe' s");
  expect(await refusal(rows("SELECT a FROM 'flags'"))).toMatch(/a\.parquet has true in a, which other files make/);
  expect(await refusal(rows("SELECT l FROM 'flags'"))).toMatch(/a\.parquet has .* in l, which other files make/);
  expect(await rows("SELECT s FROM 'flags'")).toEqual([{ s: "true" }, { s: "maybe" }]);
});

test("bytes in a column of text are decoded or refused, and never escaped", async () => {
  const { parquet, table } = await readers();
  await parquet("a.parquet", "SELECT encode('Köln') city, '\\xFF'::BLOB raw, [encode('a')] plain, [encode('ö')] list");
  expect(await table("city VARCHAR(4), plain ARRAY<STRING>", "a.parquet", "parquet")).toEqual([
    { city: "Köln", plain: ["a"] },
  ]);
  expect(await refusal(table("raw STRING", "a.parquet", "parquet"))).toMatch(/has \\xFF in raw, which is STRING/);
  expect(await refusal(table("list ARRAY<STRING>", "a.parquet", "parquet"))).toMatch(/ in list, which is ARRAY/);
});

test("a Date that a sink wrote to Parquet is the same instant in any session's zone", async () => {
  const { rows, put, table } = await readers();
  const file = parquetEncoding({ columns: { t: "timestamp" } }).newFile([]);
  file.add([{ t: new Date("2024-01-31T09:30:00.123Z") }]);
  put("a.parquet", file.take(true));
  await rows("SET 'table.local-time-zone' = 'Asia/Tokyo'");
  const expected = [{ t: "2024-01-31T09:30:00.123Z" }];
  expect([await table("t TIMESTAMP_LTZ(3)", "a.parquet", "parquet"), await rows("FROM 'a.parquet'")]).toEqual([
    expected,
    expected,
  ]);
});

test("a table of one column finds it in a file with semicolons", async () => {
  const { put, table } = await readers();
  put("wide.csv", "city;n\nOslo;1\n");
  expect(await table("city STRING", "wide.csv", "csv", HEADER)).toEqual([{ city: "Oslo" }]);
  put("lone.csv", "city\nOslo;Bergen\n");
  expect(await table("city STRING", "lone.csv", "csv", HEADER)).toEqual([{ city: "Oslo;Bergen" }]);
});

test("a table that skips bad records skips a line that is cut short, also among the first two", async () => {
  const { put, table } = await readers();
  for (const content of ['{"n":\n{"n":1}\n{"n":2}\n', '{"n":1}\n{"n":\n{"n":2}\n']) {
    put("cut.json", content);
    expect(await table("n INT", "cut.json", "json", ", 'json.ignore-parse-errors' = 'true'")).toEqual([
      { n: 1 },
      { n: 2 },
    ]);
  }
});
