// Avro and Protobuf, in topics.
import { expect, test } from "vitest";
import { avroConfluent } from "../../src/connectors/kafka/index.ts";
import { connectorOf } from "../../src/connectors/registry.ts";
import { declare, readTable } from "../../src/connectors/test-support.ts";
import { record, startRegistry } from "../../src/formats/avro/test-support.ts";
import { parseLines, project } from "../support/files.ts";
import { millrace } from "../support/processes.ts";
import { contextOf, kafka, newTopic, opened, readAll, valuesOf } from "./support.ts";

export function formatTests() {
  const write = async (topic: string, format, ...values) =>
    (await opened({ topic, format, guarantee: "at-least-once" })).prepare(...values);
  const optionsOf = (topic: string, own: object) => ({
    connector: "kafka",
    topic,
    "properties.bootstrap.servers": kafka.brokers,
    "scan.bounded.mode": "latest-offset",
    ...own,
  });
  const declared = (name: string, columns: string, options: object) =>
    `CREATE TABLE ${name} ${columns} WITH (${Object.entries(options).map(([key, value]) => `'${key}' = '${value}'`)});`;

  test("a script reads two versions of a schema, and writes Protobuf with an Avro key", async () => {
    const { url, subjects } = await startRegistry(`Basic ${btoa("ann:secret")}`);
    const [input, output] = [await newTopic(), await newTopic()];
    const version = (fields) => avroConfluent({ url, userInfo: "ann:secret", schema: record(fields) });
    await write(input, version({ id: "int", note: "string" }), { id: 1, note: "old" });
    await write(input, version({ id: "long" }), { id: 2n ** 63n - 1n });
    const registry = (prefix: string) => ({
      [`${prefix}.format`]: "avro-confluent",
      [`${prefix}.avro-confluent.url`]: url,
      [`${prefix}.avro-confluent.basic-auth.credentials-source`]: "USER_INFO",
      [`${prefix}.avro-confluent.basic-auth.user-info`]: `\${secret:LOGIN}`,
    });
    const proto = { format: "protobuf", "protobuf.file": "order.proto", "protobuf.message-class-name": "Order" };
    const columns = "(id BIGINT, note STRING)";
    const tables =
      declared("orders", columns, optionsOf(input, registry("value"))) +
      declared("copies", columns, optionsOf(output, { ...proto, ...registry("key"), "key.fields": "id" }));
    const cwd = project({
      "order.proto": 'syntax = "proto3"; message Order { int64 id = 1; optional string note = 2; }',
      "write.sql": `${tables} INSERT INTO copies SELECT * FROM orders`,
      "read.sql": `${tables} SELECT id::VARCHAR AS id, note FROM copies`,
    });
    const run = (file: string) => millrace(["run", file], { cwd, env: { LOGIN: "ann:secret" } });
    expect(await run("write.sql")).toMatchObject({ code: 0 });
    await expect
      .poll(async () => parseLines((await run("read.sql")).stdout).map(({ row }) => row))
      .toEqual([
        { id: "1", note: "old" },
        { id: "9223372036854775807", note: null },
      ]);
    const keyFormat = avroConfluent({ url, userInfo: "ann:secret" });
    const keys = (await readAll({ topics: output, format: "bytes", keyFormat })).map(({ key }) => key);
    expect(keys).toEqual([{ id: 1 }, { id: 2n ** 63n - 1n }]);
    expect([...subjects.keys()]).toEqual([`${input}-value`, `${output}-key`]);
  });

  test("upsert-kafka has Avro keys and values, and refuses a key that lacks its column", async () => {
    const [{ url, subjects, schemas }, topic] = [await startRegistry(), await newTopic()];
    const formats = ["key", "value"].flatMap((part) => [
      [`${part}.format`, "avro-confluent"],
      [`${part}.avro-confluent.url`, url],
    ]);
    const options = optionsOf(topic, { connector: "upsert-kafka", ...Object.fromEntries(formats) });
    const table = declare("(id BIGINT PRIMARY KEY NOT ENFORCED, price DECIMAL(4, 2))", options);
    const [{ sink }, context] = [connectorOf(table).sink(table), contextOf()];
    const writer = await sink.open(context);
    const [row, id] = [{ id: 1, price: "1.50" }, 2n ** 60n + 1n];
    await writer.write([
      { kind: "delete", row: { id, price: null } },
      { kind: "insert", row },
    ]);
    await sink.commit(await writer.flush(), context);
    await expect
      .poll(() => readTable(table, contextOf()))
      .toEqual([
        { kind: "insert", row },
        { kind: "delete", row: { id } },
      ]);
    expect([...subjects.keys()]).toEqual([`${topic}-key`, `${topic}-value`]);
    expect(schemas.map(({ schema }) => JSON.parse(schema).fields[0])).toEqual(
      Array(2).fill({ name: "id", type: "long" }),
    );
    const other = declare("(code BIGINT PRIMARY KEY NOT ENFORCED)", options);
    await expect(readTable(other, contextOf())).rejects.toThrow(/offset 0 has a key .*lacks the field code/);
  });

  test("a damaged message names its place or is skipped, but none is skipped for a registry's refusal", async () => {
    const [{ url }, locked, topic] = [await startRegistry(), await startRegistry("Bearer x"), await newTopic()];
    const format = avroConfluent({ url, schema: record({ a: "int" }) });
    await write(topic, "bytes", Uint8Array.of(0, 0, 0, 0, 1), Uint8Array.of(0, 0, 0, 0, 9, 2), Uint8Array.of(1));
    await write(topic, format, { a: 1 });
    const tableOf = (columns: string, own = {}) =>
      declare(columns, optionsOf(topic, { format: "avro-confluent", "avro-confluent.url": url, ...own }));
    await expect(readTable(tableOf("(a INT)"), contextOf())).rejects.toMatchObject({
      message: expect.stringMatching(`topic "${topic}", partition 0, offset 0 .*ends before its schema`),
      fix: expect.stringContaining("'avro-confluent.ignore-parse-errors' = 'true'"),
    });
    const skipping = { "avro-confluent.ignore-parse-errors": "true" };
    expect(await readTable(tableOf("(a INT)", skipping), contextOf())).toEqual([{ a: 1 }]);
    expect(valuesOf(await readAll({ topics: topic, format, onBadRecord: "skip" }))).toEqual([{ a: 1 }]);
    const refused = readTable(tableOf("(a INT)", { ...skipping, "avro-confluent.url": locked.url }), contextOf());
    await expect(refused).rejects.toMatchObject({ code: "REGISTRY_LOGIN" });

    const wider = tableOf("(a INT, b INT NOT NULL)");
    const check = connectorOf(wider).sink(wider).sink.check(contextOf());
    await expect(check).rejects.toMatchObject({ code: "REGISTRY_INCOMPATIBLE" });
  });
}
