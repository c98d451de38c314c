// Parquet's rarer types, as DuckDB writes them and a job reads them.
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { folderWith, readAll } from "../../src/connectors/file-source/test-support.ts";
import { fileSource } from "../../src/index.ts";

async function read(values: string[], options?) {
  const context = folderWith();
  const duck = await (await DuckDBInstance.create()).connect();
  const query = values.map((value) => `SELECT ${value} v`).join(" UNION ALL ");
  await duck.run(`COPY (${query}) TO '${context.directory}/a.parquet'`);
  return (await readAll(fileSource("a.parquet", options), context)).map(({ v }) => v);
}

const day = new Date("2024-01-31");

test.each([
  [`'{"id":1234567890123456789}'::JSON`, { id: "1234567890123456789" }],
  ["MAP {DATE '2024-01-31': 1}", { "2024-01-31": 1 }],
  ["MAP {TIMESTAMP '2024-01-31 00:00:00.000001': 1}", { "2024-01-31T00:00:00.000001Z": 1 }],
  ["MAP {1.50: 1, -2.00: 2}", { "1.50": 1, "-2.00": 2 }],
  ["[MAP {1.5::DECIMAL(30, 2): DATE '2024-01-31'}]", [{ "1.50": day }]],
  ["MAP {'hi'::BLOB: 1}", { "aGk=": 1 }],
  ["MAP {'a,b': 1}", { "a,b": 1 }],
  ["INTERVAL '14 months 2 days 3 seconds'", { months: 14, days: 2, milliseconds: 3000 }],
])("%s keeps its meaning", async (value, expected) => {
  expect(await read([value, "NULL"])).toEqual([expected, null]);
});

test("a variant's values have the forms of columns, whether or not they are shredded", async () => {
  const object =
    `{d: 12.50, long: 12345678901234567.89, t: DATE '2024-01-31', at: TIMESTAMP '2024-01-31', big: 9007199254740993,
    list: [1, NULL], bytes: 'hi'::BLOB, no: false, value: 'x'}::VARIANT`.replace("at:", '"at":');
  const expected = {
    d: 12.5,
    long: "12345678901234567.89",
    t: day,
    at: day,
    big: 9007199254740993n,
    list: [1, null],
    bytes: Uint8Array.of(104, 105),
    no: false,
    value: "x",
  };
  expect(await read([object])).toEqual([expected]);
  expect(await read(["0::VARIANT", "0::VARIANT", object, "NULL"])).toEqual([0, 0, expected, null]);
});

test.each(["DATE", "TIMESTAMP", "TIMESTAMP_NS"])("an infinite %s is a bad record", async (type) => {
  const values = [`'2024-01-31'::${type}`, `'infinity'::${type}`, `'-infinity'::${type}`];
  await expect(read(values)).rejects.toThrow(/a\.parquet, row 2 has .*infinite.* in the column "v"/);
  expect(await read(values, { onBadRecord: "skip" })).toEqual([day]);
});
