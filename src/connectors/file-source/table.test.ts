import { expect, test } from "vitest";
import { connectorOf } from "../registry.ts";
import { declare, readTable } from "../test-support.ts";
import { failure, folderWith } from "./test-support.ts";

const read = (columns: string, format: string, files, options = {}) =>
  readTable(declare(columns, { connector: "filesystem", path: "in", format, ...options }), folderWith(files));
const lines = (...records: unknown[]) => records.map((record) => `${JSON.stringify(record)}\n`).join("");

test.each([{}, { "source.monitor-interval": "1s" }])(
  "CSV keeps zeros and digits, and goes by its dialect, dates and folders, with %o",
  async (options) => {
    const text = "Zip Code;PRICE;day\n007;1.234,50;31/01/2026\n1,000;0,10;01/02/2026\n;;\n";
    const columns = "(price DECIMAL(20, 2), zip_code STRING, `day` DATE, shop STRING)";
    const rows = await read(
      columns,
      "csv",
      { "in/Shop=01/a.csv": text },
      { "csv.ignore-first-line": "true", ...options },
    );
    expect(rows).toEqual([
      { price: "1234.5", zip_code: "007", day: "2026-01-31", shop: "01" },
      { price: "0.1", zip_code: "1,000", day: "2026-02-01", shop: "01" },
    ]);
  },
);

test.each([
  ["lines", (record: string) => `${record}\n${record}\n`],
  ["an array", (record: string) => `[${record},\n${record}]`],
])("JSON in %s keeps every digit, and matches names in another case", async (_, layOut) => {
  const record = '{"ID":9007199254740993,"v":1.50,"rate":0.10000000000000001,"n":"","at":{"Zip":"01"},"b":"AQI="}';
  const columns =
    "(id BIGINT, v STRING, rate DECIMAL(20, 18), n INT, `at` ROW<zip STRING>, b BYTES, `constructor` INT)";
  const row = { id: "9007199254740993", v: "1.50", rate: "0.10000000000000001", n: null, at: { zip: "01" }, b: "AQI=" };
  const rows = await read(columns, "json", { "in/a.json": layOut(record) });
  expect(rows).toMatchObject([row, { ...row, constructor: null }]);
});

test("a misfit names its line, or becomes NULL if parse errors are ignored", async () => {
  const files = { "in/a.json": `${lines({ a: 1 }, { a: "x" })}{broken\n` };
  expect(await failure(read("(a INT)", "json", { "in/a.json": lines({ a: 1 }, { a: "x" }) }))).toMatch(
    /a.json:2 has .x. in a/,
  );
  expect(await read("(a INT)", "json", files, { "json.ignore-parse-errors": "true" })).toEqual([{ a: 1 }, { a: null }]);
});

test("raw gives each line, and metadata its file", async () => {
  const rows = await read("(line STRING, f STRING METADATA FROM 'file.name')", "raw", { "in/a.log": "x, y\n007\n" });
  expect(rows).toEqual([
    { line: "x, y", f: "a.log" },
    { line: "007", f: "a.log" },
  ]);
});

test("Debezium's update is a delete and an insert, with or without a schema", async () => {
  const fields = [
    { field: "price", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "2" } },
    { field: "ts", name: "io.debezium.time.MicroTimestamp" },
  ];
  const text = lines(
    { op: "u", before: { id: 1, price: 1 }, after: { id: 1, price: 2 } },
    null,
    { schema: null, payload: null },
    {
      schema: { fields: [{ field: "after", fields }] },
      payload: { op: "r", after: { id: 2, price: "/x4=", ts: 1_000_010 } },
    },
  );
  expect(await read("(id INT, price DECIMAL(5, 2), ts TIMESTAMP)", "debezium-json", { "in/a.json": text })).toEqual([
    { kind: "delete", row: { id: 1, price: 1, ts: null } },
    { kind: "insert", row: { id: 1, price: 2, ts: null } },
    { kind: "insert", row: { id: 2, price: "-2.26", ts: "1970-01-01 00:00:01.00001" } },
  ]);
});

test("an update without its old row fails, even if parse errors are ignored", async () => {
  const files = { "in/a.json": lines({ op: "u", before: null, after: { id: 1 } }) };
  const reading = read("(id INT)", "debezium-json", files, { "debezium-json.ignore-parse-errors": "true" });
  expect(await failure(reading)).toMatch(/a.json:1 .*REPLICA IDENTITY FULL/);
});

test("the changes of a table with a key resume in their order from any position", async () => {
  const insert = (id: number) => ({ op: "c", after: { id } });
  const files = { "in/9.json": lines(insert(1), insert(2)), "in/10.json": lines(insert(3), insert(4)) };
  const context = { ...folderWith(files), batchSize: 1 };
  const options = { connector: "filesystem", path: "in", format: "debezium-json" };
  const table = declare("(id INT PRIMARY KEY NOT ENFORCED)", options);
  const { source } = connectorOf(table).source(table);
  const [split, ...others] = await source.splits(context);
  const idsFrom = async (position) => {
    const batches = [];
    for await (const batch of source.read(split, position, context)) batches.push(batch);
    return { batches, ids: batches.flatMap(({ records }) => records.map(({ row }) => row.id)) };
  };
  const { batches, ids } = await idsFrom(undefined);
  expect([ids, others]).toEqual([[1, 2, 3, 4], []]);
  for (const { records, position } of batches) {
    ids.splice(0, records.length);
    expect((await idsFrom(position)).ids).toEqual(ids);
  }
});
