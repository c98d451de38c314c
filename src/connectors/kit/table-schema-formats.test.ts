import { expect, test } from "vitest";
import { project } from "../../../test/support/files.ts";
import { avroConfluent } from "../../formats/avro/avro.ts";
import { field, record, startRegistry } from "../../formats/avro/test-support.ts";
import { fromJs, valueTypeOf } from "../../schema/from-js.ts";
import { toJs } from "../../schema/to-js.ts";
import { Sandbox } from "../../sql/batch/sandbox.ts";
import { guardFor } from "../../sql/continuous/guard.ts";
import { failure } from "../file-source/test-support.ts";
import { declare } from "../test-support.ts";
import { schemaFormatOf } from "./index.ts";

const BASE = { connector: "kafka", topic: "t", "properties.bootstrap.servers": "localhost:9092" };
const PROTO = { format: "protobuf", "protobuf.message-class-name": "M" };

function formatOf(columns: string, options: object) {
  const table = declare(columns, { ...BASE, ...options });
  const format = schemaFormatOf(table, table.columns);
  const inColumn = (row, { name, logicalType }) => toJs(valueTypeOf(logicalType))(fromJs(logicalType)(row[name]));
  return {
    write: async (row) => (await format.encoder({ subject: "s" }))(row),
    /** As a query sees the row. */
    async read(bytes) {
      const row = await (await format.decoder({}))(bytes);
      return Object.fromEntries(table.columns.map((column) => [column.name, inColumn(row, column)]));
    },
  };
}

test("every type of column is read back from Avro as it was written, and so is NULL", async () => {
  const { write, read } = formatOf(
    `(b BOOLEAN, t TINYINT, n BIGINT, f FLOAT, z DOUBLE, d DOUBLE, p DECIMAL(38, 10), s STRING, y BYTES, dt DATE, tm TIME(6),
      ts TIMESTAMP(3), ns TIMESTAMP(9), ltz TIMESTAMP_LTZ(6), m MAP<INT, ARRAY<BIGINT>>, a ROW<b ROW<c INT>>, a_b ROW<c INT>)`,
    { format: "avro" },
  );
  const row = {
    ...{ b: true, t: -128, n: 2n ** 63n - 1n, f: 0.1, z: -0, d: Number.NaN, p: `-${"9".repeat(28)}.0000000001`, s: "" },
    ...{ y: Buffer.of(255), dt: "0001-01-01", tm: "23:59:59.999999", ts: "1969-12-31T23:59:59.9" },
    ...{ ns: "2026-01-01T00:00:00.000000001", ltz: "9999-12-31T23:59:59.999999Z", m: { 1: [null, 2n ** 60n + 1n] } },
    ...{ a: { b: { c: null } }, a_b: { c: 1 } },
  };
  const nulls = Object.fromEntries(Object.keys(row).map((name) => [name, null]));
  for (const each of [row, nulls]) expect(await read(await write(each))).toEqual(each);
});

test("a table registers the schema that Flink derives", async () => {
  const { url, schemas } = await startRegistry();
  const options = { format: "avro-confluent", "avro-confluent.url": url };
  await formatOf("(id BIGINT NOT NULL, r ROW<ts TIMESTAMP(3)>)", options).write({ id: 1, r: null });
  const namespace = "org.apache.flink.avro.generated";
  const ts = field(["null", { type: "long", logicalType: "timestamp-millis" }], { default: null });
  const r = field(["null", { ...record({ ts }, "record_r"), namespace }], { default: null });
  expect(JSON.parse(schemas[0].schema)).toEqual({ ...record({ id: "long", r }, "record"), namespace });
});

test("columns find a writer's fields by spelling or alias, and are NULL where it has none", async () => {
  const { url } = await startRegistry();
  const schema = record({
    orderId: "int",
    title: field("bytes", { aliases: ["name"] }),
    at: { type: "long", logicalType: "timestamp-micros" },
    unused: { type: "map", values: "string" },
    wide: "double",
  });
  const value = { orderId: 1, title: Buffer.from("é"), at: 5, unused: { a: "b" }, wide: 2 ** 60 };
  const bytes = (await avroConfluent({ url, schema }).encoder({ subject: "s" }))(value);
  const read = (columns: string) =>
    formatOf(columns, { format: "avro-confluent", "avro-confluent.url": url }).read(bytes);
  expect(await read("(added STRING, `at` BIGINT, name STRING, order_id DOUBLE, wide BIGINT)")).toEqual({
    added: null,
    at: 5,
    name: "é",
    order_id: 1,
    wide: 2n ** 60n,
  });
  await expect(read("(`at` TIMESTAMP(3))")).rejects.toMatchObject({ hint: expect.stringContaining("precision of 6") });
  await expect(read("(unused STRING)")).rejects.toThrow("a map where the table has STRING");
});

test("a schema that is no record stands for the only column", async () => {
  const { write, read } = formatOf("(id BIGINT)", { format: "avro", "avro.schema": "long" });
  expect(await write({ id: 1 })).toEqual(Buffer.of(2));
  expect(await read(Buffer.of(2))).toEqual({ id: 1 });
});

test("Protobuf's fields fill columns of their kind", async () => {
  const schema = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    enum E { A = 0; B = 1; } message I { repeated E all = 1; }
    message M { uint64 big = 1; E e = 2; google.protobuf.Timestamp sentAt = 3; google.protobuf.StringValue w = 4;
      map<int64, I> m = 5; string unused = 6; }`;
  const { write, read } = formatOf(
    "(big DECIMAL(20, 0), e INT, sent_at TIMESTAMP_LTZ(9), w STRING, m MAP<BIGINT, ROW<`all` ARRAY<STRING>>>)",
    { ...PROTO, "protobuf.schema": schema },
  );
  const m = { "-9007199254740993": { all: ["B"] } };
  const row = { big: "18446744073709551615", e: 1, sent_at: "2026-01-01T00:00:00.000000001Z", w: null, m };
  expect(await read(await write(row))).toEqual(row);
});

test("a session's .proto file, and what it imports, must lie in the allowed directories", async () => {
  const root = project({
    "open/m.proto": 'syntax = "proto3"; import "../closed.proto"; message M { int32 a = 1; }',
    "closed.proto": 'syntax = "proto3";',
  });
  const open = async (file: string, allowed: string) => {
    const table = declare("(a INT)", { ...BASE, ...PROTO, "protobuf.file": file });
    const guard = guardFor(table, new Sandbox([allowed], []), root);
    return schemaFormatOf({ ...table, guard }, table.columns).decoder({ directory: root });
  };
  for (const file of ["closed.proto", "open/m.proto"])
    await expect(open(file, `${root}/open`)).rejects.toMatchObject({ code: "SQL_FORBIDDEN" });
  expect((await open("open/m.proto", root))(Buffer.of(8, 1))).toEqual({ a: 1 });
});

const avroWith = (fields) => ({ format: "avro", "avro.schema": JSON.stringify(record(fields)) });
const protoWith = (fields: string) => ({ ...PROTO, "protobuf.schema": `syntax = "proto2"; message M { ${fields} }` });

test.each([
  [{ format: "avro-confluent" }, /no 'avro-confluent.url'/],
  [{ format: "avro-confluent", "avro-confluent.url": "localhost:8081" }, /a URL such as/],
  [{ format: "json", "avro.schema": "int" }, /does not belong to the format 'json'/],
  [{ format: "json", "key.fields": "a", "key.format": "avro-confluent" }, /no 'key.avro-confluent.url'/],
  [PROTO, /either 'protobuf.file' or 'protobuf.schema'/],
  [{ format: "avro", "avro.schema": "{" }, /not valid Avro/],
  [avroWith({ a: ["null", "string"] }), /the field a is INT, but the schema has string/],
  [avroWith({ b: "int" }), /the field a is not in the record R/],
  [avroWith({ a: "int", b: "int" }), /the field b has no column in the table/],
  [protoWith("optional int32 b = 1;"), /no field for the column a/],
  [protoWith("repeated int32 a = 1;"), /a is INT, but M.a is repeated int32/],
  [protoWith("optional int32 a = 1; required int32 b = 2;"), /no column for M.b/],
])("%o is refused before a row is written", async (options, expected) => {
  expect(await failure(() => formatOf("(a INT)", options).write({}))).toMatch(expected);
});
