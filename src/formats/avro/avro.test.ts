import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { avro, avroConfluent } from "./avro.ts";
import { SchemaRegistry } from "./schema-registry.ts";
import { field, record, startRegistry } from "./test-support.ts";

const logical = (type: string, logicalType: string, rest = {}) => ({ type, logicalType, ...rest });
const MONEY = logical("bytes", "decimal", { precision: 38, scale: 2 });
const enumOf = (symbols: string[], rest = {}) => ({ type: "enum", name: "E", symbols, ...rest });
const LIST = record({ next: ["null", "R"] });

const encoded = async (schema, value) => (await avro({ schema }).encoder({}))(value);
const decoded = async (schema, bytes) => (await avro({ schema }).decoder({}))(bytes);

describe("values", () => {
  test.each([
    ["long", [0, -1, 2 ** 48, -(2 ** 52), 2 ** 53 - 1, 2n ** 53n, 2n ** 63n - 1n, -(2n ** 63n)]],
    [
      ["null", "double", "long", "string"],
      [null, 0.5, -0, 2n ** 60n, "12"],
    ],
    [
      ["float", "double"],
      [0.1, -0, Number.NaN],
    ],
    [{ type: "array", items: ["null", "long"] }, [[], [null, 2n ** 62n + 1n]]],
    [{ type: "map", values: "long" }, [{ ["__proto__"]: 2n ** 62n + 1n, "": 1 }]],
    [record({ ["__proto__"]: "int", constructor: ["null", "int"] }), [{ ["__proto__"]: 1, constructor: null }]],
    [MONEY, ["0.00", "1.28", "-1.28", "-1.29", `${"9".repeat(36)}.99`, `-${"9".repeat(36)}.99`]],
    [logical("fixed", "decimal", { name: "D", size: 9, precision: 20, scale: 0 }), ["-1", "18446744073709551616"]],
    [logical("int", "date"), ["0001-01-01", "1969-12-31", "9999-12-31", 2 ** 31 - 1]],
    [logical("int", "time-millis"), ["00:00:00", "23:59:59.999"]],
    [logical("long", "time-micros"), ["12:00:00.000001"]],
    [logical("long", "timestamp-millis"), ["1969-12-31T23:59:59.999Z", "9999-12-31T23:59:59.999Z", 2n ** 63n - 1n]],
    [logical("long", "timestamp-micros"), ["0001-01-01T00:00:00.000001Z", "2026-02-03T04:05:06.123456Z"]],
    [logical("long", "local-timestamp-micros"), ["9999-12-31T23:59:59.999999"]],
    [logical("long", "local-timestamp-nanos"), ["2026-02-03T04:05:06.123456789"]],
    ["bytes", [Uint8Array.of(0, 255)]],
    [
      [record({ a: "int" }, "A"), record({ b: "int" }, "B"), enumOf(["X"])],
      [{ a: 1 }, { b: 2 }, "X"],
    ],
    [LIST, [{ next: { next: null } }]],
  ])("%j keeps its values", async (schema, values) => {
    for (const value of values) expect(await decoded(schema, await encoded(schema, value))).toEqual(value);
  });

  test.each([
    ["int", 2 ** 31],
    ["long", 2 ** 53],
    ["long", 2n ** 63n],
    ["long", 1.5],
    ["float", 16_777_217],
    ["double", 2n ** 53n + 1n],
    ["string", "\ud800"],
    ["string", 1],
    ["boolean", 1],
    [MONEY, "1.005"],
    [logical("int", "date"), "2026-01-01T10:00:00"],
    [logical("long", "timestamp-millis"), "2026-01-01T10:00:00.0001Z"],
    [logical("long", "local-timestamp-millis"), "2026-01-01T10:00:00+02:00"],
    [enumOf(["X"]), "Y"],
    [{ type: "map", values: "int" }, new Date(0)],
    [{ type: "fixed", name: "F", size: 2 }, Uint8Array.of(1)],
  ])("%j refuses %o, and names its place", async (type, value) => {
    const schema = record({ all: { type: "array", items: record({ one: type }, "Inner") } });
    await expect(encoded(schema, { all: [{ one: value }] })).rejects.toThrow(
      /the field all\[0\].one is .* cannot hold/,
    );
  });

  test("a field that the schema lacks is not dropped, and a missing one takes its default", async () => {
    const schema = record({ a: field("int", { default: 7 }), b: "string" });
    await expect(encoded(schema, { b: "", c: 1 })).rejects.toThrow("the field c is not in the record R");
    await expect(encoded(schema, {})).rejects.toThrow("the field b is missing");
    expect(await decoded(schema, await encoded(schema, { b: "" }))).toEqual({ a: 7, b: "" });
  });
});

describe("damage", () => {
  const doubling = (depth: number) =>
    depth === 0 ? record({}, "R0") : record({ a: doubling(depth - 1), b: `R${depth - 1}` }, `R${depth}`);

  test.each([
    [{ type: "array", items: "null" }, "feffffff0f00", /far more values/],
    [{ type: "map", values: "int" }, "feffffff0f", /far more values/],
    [doubling(60), "", /far more values/],
    [LIST, "02".repeat(100_000), /nested more than/],
    ["bytes", "feffffff0f", /ends before/],
    ["bytes", "01", /negative length/],
    ["string", "02ff", /not UTF-8/],
    ["long", "ffffffffffffffffff7f", /more than 64 bits/],
    ["int", "8080808010", /in place of an int/],
    ["boolean", "02", /in place of a boolean/],
    [["null", "int"], "04", /index 2/],
    [MONEY, `8020${"7f".repeat(2048)}`, /decimal of 2048 bytes/],
    ["int", "000000000702", /goes on where its schema ends.*avro-confluent/],
  ])("message %# is refused", async (schema, hex, expected) => {
    await expect(decoded(schema, Buffer.from(hex, "hex"))).rejects.toThrow(expected);
  });

  test("any bytes give a value or a plain error", async () => {
    const inner = record({ at: logical("long", "timestamp-micros"), price: MONEY, self: ["null", "R"] }, "Inner");
    const schema = record({ items: { type: "array", items: inner }, tags: { type: "map", values: enumOf(["X"]) } });
    const decode = await avro({ schema }).decoder({});
    const bytes = fc.array(fc.oneof(fc.nat(4), fc.nat(255)), { maxLength: 40 });
    const property = fc.property(bytes, (message) => {
      try {
        expect(decode(Buffer.from(message))).toHaveProperty("tags");
      } catch (error) {
        expect(error.message).toMatch(/^its? /);
      }
    });
    fc.assert(property, { seed: 3, numRuns: 2_000 });
  });

  const CODE = "a=globalThis.ran=1;//";
  test.each(
    [
      record({ [CODE]: "int" }),
      record({}, CODE),
      [{ ...record({}), namespace: `x'];${CODE}` }],
      [{ type: "fixed", name: `x.${CODE}`, size: 1 }],
      [{ type: "array", name: CODE, items: "int" }],
    ].map((schema) => [schema]),
  )("the name in %j never becomes code", async (schema) => {
    await decoded(schema, Buffer.of(0, 0)).catch(() => {});
    expect(globalThis.ran).toBeUndefined();
  });
});

describe("a registry", () => {
  async function evolved(writer, value, reader) {
    const { url } = await startRegistry();
    const bytes = (await avroConfluent({ url, schema: writer }).encoder({ subject: "s" }))(value);
    return (await avroConfluent({ url, schema: reader }).decoder({}))(bytes);
  }

  test("fields are added, removed, reordered, renamed and promoted", async () => {
    const writer = record(
      {
        gone: { type: "array", items: "string" },
        n: "int",
        old: "string",
        e: enumOf(["X", "Z"]),
        u: ["null", "float"],
      },
      "Before",
    );
    const fields = {
      u: "double",
      renamed: field("bytes", { aliases: ["old"] }),
      n: ["null", "string", "long"],
      e: enumOf(["Y", "X"], { default: "Y" }),
      wide: field("long", { default: "WIDE" }),
      price: field(MONEY, { default: "\u00ff" }),
      nested: field(record({ list: { type: "array", items: "float" } }, "N"), { default: { list: [0.5] } }),
      late: field(["string", "null"], { default: null }),
    };
    const reader = JSON.stringify({ ...record(fields), aliases: ["Before"] }).replace('"WIDE"', "9007199254740993");
    expect(await evolved(writer, { gone: ["a"], n: 1, old: "A", e: "Z", u: 0.5 }, reader)).toEqual({
      u: 0.5,
      renamed: Uint8Array.of(65),
      n: 1,
      e: "Y",
      wide: 9007199254740993n,
      price: "-0.01",
      nested: { list: [0.5] },
      late: null,
    });
  });

  test("a time or a decimal keeps its meaning when its unit changes", async () => {
    const schemaIn = (unit, scale) => record({ at: logical("long", `timestamp-${unit}`), price: { ...MONEY, scale } });
    const value = { at: "2026-01-01T00:00:00.001Z", price: "1.25" };
    expect(await evolved(schemaIn("millis", 2), value, schemaIn("micros", 4))).toEqual(value);
  });

  test.each([
    [record({}), {}, record({ a: "int" }), /lacks the field a, which has no default/],
    [record({}, "Other"), {}, record({}), /Other cannot be read as R/],
    ["long", 1, "int", /long cannot be read as int/],
    ["long", 2n ** 53n + 1n, "double", /a double cannot hold/],
    [enumOf(["Z"]), "Z", enumOf(["X"]), /Z, which the enum E lacks/],
  ])("what %j wrote is refused by a schema that cannot hold it", async (writer, value, reader, expected) => {
    await expect(evolved(writer, value, reader)).rejects.toThrow(expected);
  });

  test("a schema is fetched once, with those that it refers to", async () => {
    const registry = await startRegistry();
    const references = [{ name: "A", subject: "a/b", version: 1 }];
    registry.schemas.push({ schema: JSON.stringify(record({ n: "int" }, "A")) });
    registry.schemas.push({ schema: JSON.stringify(record({ a: "A" })), references }, { schemaType: "JSON" });
    registry.subjects.set("a/b", [1]);
    const decode = await avroConfluent({ url: registry.url }).decoder({});
    const read = async (id: number) => decode(Buffer.of(0, 0, 0, 0, id, 2));
    expect([...(await Promise.all([read(2), read(2)])), await read(2)]).toEqual(Array(3).fill({ a: { n: 1 } }));
    expect(registry.requests).toHaveLength(2);
    await expect(read(3)).rejects.toThrow("is JSON, not Avro");
    await expect(read(9)).rejects.toThrow("the registry has no schema 9");
  });

  test("an incompatible schema is named, and a registered one takes no right to write", async () => {
    const registry = await startRegistry();
    const open = (fields) => avroConfluent({ url: registry.url, schema: record(fields) }).encoder({ subject: "s" });
    await open({ a: "int" });
    await expect(open({ a: "int", b: "int" })).rejects.toMatchObject({
      code: "REGISTRY_INCOMPATIBLE",
      message: expect.stringMatching(/subject "s".*DEFAULT_VALUE: b/),
    });
    registry.readOnly = true;
    expect((await open({ a: "int" }))({ a: 1 })).toEqual(Buffer.of(0, 0, 0, 0, 1, 2));
    await expect(open({})).rejects.toMatchObject({ code: "REGISTRY_DENIED", retry: "never" });
  });

  test("credentials come from secrets or the URL, and are in no error", async () => {
    vi.stubEnv("LOGIN", "ann:p@ss");
    onTestFinished(() => void vi.unstubAllEnvs());
    const [basic, bearer] = [await startRegistry(`Basic ${btoa("ann:p@ss")}`), await startRegistry("Bearer ann:p@ss")];
    const register = (connection) => new SchemaRegistry(connection).register("s", '"int"');
    expect(await register({ url: basic.url, userInfo: `\${secret:LOGIN}` })).toBe(1);
    expect(await register({ url: basic.url.replace("//", "//ann:p%40ss@") })).toBe(1);
    expect(await register({ url: bearer.url, token: `\${secret:LOGIN}` })).toBe(1);
    for (const wrong of [
      { url: basic.url.replace("//", "//ann:hunter2@") },
      { url: bearer.url, token: "hunter2\nx" },
    ]) {
      const error = await register(wrong).catch((error) => error);
      expect([error.code, error.message.includes("hunter2")]).toEqual(["REGISTRY_LOGIN", false]);
    }
  });

  test("an outage asks for a retry, a second URL is tried, and a wrong path is not an unknown schema", async () => {
    const [silent, sound] = [await startRegistry(), await startRegistry()];
    silent.hangs = true;
    const outage = { code: "REGISTRY_UNAVAILABLE", retry: "always" };
    await expect(new SchemaRegistry({ url: silent.url }, 20).schema(1)).rejects.toMatchObject(outage);
    Object.assign(silent, { hangs: false, failures: 100 });
    expect(await new SchemaRegistry({ url: `${silent.url},${sound.url}/` }).register("s", '"int"')).toBe(1);
    const elsewhere = new SchemaRegistry({ url: `${sound.url}/other` });
    await expect(elsewhere.schema(1)).rejects.toMatchObject({ code: "REGISTRY_REFUSED" });
  });
});
