import { expect, test } from "vitest";
import { failure, folderWith } from "../file-source/test-support.ts";
import { connectorOf } from "../registry.ts";
import { declare, readTable } from "../test-support.ts";

const datagen = (columns: string, options = {}) => declare(columns, { connector: "datagen", ...options });

test("rows keep to their options, and are the same at any parallelism", async () => {
  const table = datagen(
    "(id BIGINT, n INT, price DECIMAL(5, 2), code STRING, ts TIMESTAMP(3), r ROW<tags ARRAY<TINYINT>>)",
    {
      "fields.id.kind": "sequence",
      "fields.id.start": "5",
      "fields.id.end": "304",
      "fields.n.min": "-1",
      "fields.n.max": "1",
      "fields.n.null-rate": "0.2",
      "fields.price.min": "0.5",
      "fields.price.max": "0.52",
      "fields.code.length": "3",
      "fields.r.tags.length": "2",
    },
  );
  const rows = await readTable(table);
  const valuesOf = (name: string) => new Set(rows.map((row) => row[name]));
  expect(rows.map(({ id }) => id)).toEqual(Array.from({ length: 300 }, (_, at) => at + 5));
  expect(valuesOf("n")).toEqual(new Set([-1, 0, 1, null]));
  expect(valuesOf("price")).toEqual(new Set(["0.50", "0.51", "0.52"]));
  expect(rows[10]).toMatchObject({ code: expect.stringMatching(/^[\da-f]{3}$/), ts: "2026-01-01 00:00:00.001" });
  expect(rows[10].r.tags).toHaveLength(2);
  const apart = await readTable(table, { ...folderWith(), parallelism: 3 });
  expect(apart.sort((a, b) => a.id - b.id)).toEqual(rows);
});

test("a table is endless unless it has a number of rows or a sequence", () => {
  const isBounded = (table) => connectorOf(table).source(table).source.bounded;
  expect([datagen("(a INT)"), datagen("(a INT)", { "number-of-rows": "3" })].map(isBounded)).toEqual([false, true]);
});

test.each([
  [{ "fields.b.min": "1" }, /no option 'fields.b.min'.*fields.a.min/],
  [{ "fields.a.max": "128" }, /does not fit TINYINT/],
  [{ "fields.a.min": "2", "fields.a.max": "1" }, /is above/],
  [{ "fields.a.kind": "sequence" }, /needs a start and an end/],
  [{ "fields.a.start": "1" }, /'sequence'/],
])("%o is refused", async (options, expected) => {
  expect(await failure(() => datagen("(a TINYINT)", options))).toMatch(expected);
});

test("print writes a line for each change", async () => {
  const table = declare("(a BIGINT)", { connector: "print" });
  let printed = "";
  const print = async (text: string) => {
    printed += text;
  };
  const writer = await connectorOf(table).sink(table).sink.open({ print });
  await writer.write([{ kind: "delete", row: { a: 2n ** 60n } }]);
  expect(printed).toBe('{"kind":"delete","row":{"a":"1152921504606846976"}}\n');
});
