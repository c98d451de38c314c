// A table's sink, its continuous source and a short query agree on every value.
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { folderWith } from "../../src/connectors/file-source/test-support.ts";
import { connectorOf } from "../../src/connectors/registry.ts";
import { declare, readTable } from "../../src/connectors/test-support.ts";
import { fromJs, valueTypeOf } from "../../src/schema/from-js.ts";
import { toJs } from "../../src/schema/to-js.ts";
import { tableText } from "../../src/sql/catalog/show-table.ts";
import { sqlCluster } from "./support.ts";

/** Each column with its type, and two values: in the exact form, and as SQL. */
const SCALARS = {
  n: ["BIGINT", [2n ** 63n - 1n, "9223372036854775807"], [-1, "-1"]],
  tiny: ["TINYINT", [-128, "-128"], [7, "7"]],
  price: [
    "DECIMAL(30, 3)",
    ["-123456789012345678901234567.001", "'-123456789012345678901234567.001'"],
    ["1.234", "1.234"],
  ],
  cents: ["DECIMAL(5, 2)", ["-0.50", "-0.5"], ["12.00", "12"]],
  ratio: ["DOUBLE", [Number.NaN, "'nan'"], [1e21, "1e21"]],
  part: ["FLOAT", [0.1, "0.1"], [Number.NEGATIVE_INFINITY, "'-inf'"]],
  ok: ["BOOLEAN", [true, "true"], [false, "false"]],
  note: ["STRING", [' "a";,\nb', `' "a";,\nb'`], ["", "''"]],
  bytes: ["BYTES", [Buffer.from([0, 255]), String.raw`'\x00\xFF'`], [Buffer.alloc(0), "''"]],
  day: ["DATE", ["1969-12-31", "'1969-12-31'"], ["2026-01-31", "'2026-01-31'"]],
  clock: ["TIME(3)", ["12:00:00.5", "'12:00:00.5'"], ["00:00:00", "'00:00:00'"]],
  local: [
    "TIMESTAMP(6)",
    ["1969-12-31 23:59:59.123456", "'1969-12-31 23:59:59.123456'"],
    ["2026-01-31 00:00:00", "'2026-01-31'"],
  ],
  instant: [
    "TIMESTAMP_LTZ(3)",
    ["2026-01-31T12:00:00.123Z", "'2026-01-31 12:00:00.123Z'"],
    ["1970-01-01T00:00:00Z", "'1970-01-01 00:00:00Z'"],
  ],
  hour: ["STRING", ["09", "'09'"], ["a/b", "'a/b'"]],
};
const NESTED = {
  list: ["ARRAY<DECIMAL(4, 1)>", [["1.5", null], "[1.5, NULL]"], [[], "[]"]],
  map: ["MAP<INT, DATE>", [{ 1: "2026-01-31", 2: null }, "MAP {1: '2026-01-31', 2: NULL}"], [{}, "MAP {}"]],
  inner: [
    "ROW<a INT, b ARRAY<STRING>>",
    [{ a: 1, b: ["x"] }, "{a: 1, b: ['x']}"],
    [{ a: null, b: null }, "{a: NULL, b: NULL}"],
  ],
};

async function write(table, records: unknown[], directory: string) {
  const { sink } = connectorOf(table).sink(table);
  const context = { ...folderWith(), directory, runId: randomUUID().replaceAll("-", ""), attempt: 1, subtask: 0 };
  await sink.check(context);
  const writer = await sink.open(context);
  await writer.write(records);
  await sink.commit(await writer.flush(), context);
  await writer.close();
  await sink.finish(context);
}

test("what a table's sink writes is read back unchanged, continuously and by a short query", async () => {
  const { cwd, rows } = await sqlCluster();
  const variants = [
    ["json", "", {}],
    ["json", "PARTITIONED BY (`hour`, `day`)", { "json.timestamp-format.standard": "ISO-8601" }],
    ["csv", "", {}],
    ["csv", "PARTITIONED BY (`hour`, n)", {}],
    [
      "csv",
      "PARTITIONED BY (ok)",
      {
        "csv.ignore-first-line": "true",
        "csv.field-delimiter": ";",
        "csv.null-literal": "NA",
        "csv.escape-character": "\\",
      },
    ],
    ["parquet", "", {}],
    ["parquet", "PARTITIONED BY (`hour`, instant, cents)", { "parquet.compression": "gzip" }],
  ];
  for (const [index, [format, partitions, options]] of variants.entries()) {
    const columns = Object.entries(format === "csv" ? SCALARS : { ...SCALARS, ...NESTED });
    const list = `(${columns.map(([name, [type]]) => `\`${name}\` ${type}`)}) ${partitions}`;
    const table = declare(list, { connector: "filesystem", path: `t${index}`, format, ...options });
    const records = [1, 2, 3].map((at) =>
      Object.fromEntries(columns.map(([name, own]) => [name, own[at]?.[0] ?? null])),
    );
    await write(table, records, cwd);

    const exact = (row) =>
      Object.fromEntries(
        table.columns.map(({ name, logicalType: type }) => [
          name,
          toJs(valueTypeOf(type), " ")(fromJs(type)(row[name])),
        ]),
      );
    const streamed = (await readTable(table, { ...folderWith(), directory: cwd })).map(exact);
    expect(new Set(streamed), `${format} ${partitions}`).toEqual(new Set(records));

    await rows(`CREATE TABLE t${index} ${tableText(table)}`);
    await rows(
      `CREATE TABLE e${index} ${tableText({ ...table, partitionBy: undefined, options: { connector: "filesystem", path: `e${index}`, format: "parquet" } })}`,
    );
    for (const at of [1, 2, 3])
      await rows(`INSERT INTO e${index} VALUES (${columns.map(([, own]) => own[at]?.[1] ?? "NULL")})`);
    expect(await rows(`FROM t${index} ORDER BY n`), `${format} ${partitions}`).toEqual(
      await rows(`FROM e${index} ORDER BY n`),
    );
  }
});

test.each([
  ["(a STRING)", "csv", [{ a: null }, { a: "" }, { a: "sep=;" }]],
  ["(a STRING)", "raw", [{ a: "007" }, { a: "" }]],
  ["(a INT, b INT) PARTITIONED BY (b)", "debezium-json", [{ kind: "delete", row: { a: 1, b: "2" } }]],
])("%s in %s is written, twice, and read back", async (columns, format, records) => {
  const context = folderWith();
  const table = declare(columns, { connector: "filesystem", path: "out", format });
  await write(table, records, context.directory);
  await write(table, records, context.directory);
  expect(await readTable(table, context)).toEqual([...records, ...records]);
});

test("a column that no Parquet file has is refused", async () => {
  const context = folderWith();
  const options = { connector: "filesystem", path: "out", format: "parquet" };
  await write(declare("(a INT)", options), [{ a: 1 }], context.directory);
  await expect(readTable(declare("(A INT, b INT)", options), context)).rejects.toThrow(/"b", which none/);
});
