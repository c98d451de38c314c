import fc from "fast-check";
import { expect, test } from "vitest";
import { project } from "../../../test/support/files.ts";
import { protobuf } from "./protobuf.ts";

const SCHEMA = `syntax = "proto3"; package shop;
  import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
  enum Kind { PLAIN = 0; GIFT = 1; }
  message Order {
    int64 id = 1; uint64 big = 2; repeated sint64 deltas = 3; map<uint64, sfixed64> by_id = 4; map<sint32, string> names = 5;
    optional int32 count = 6; string note = 7; bytes blob = 8; Kind kind = 9; float ratio = 10;
    google.protobuf.Timestamp at = 11; google.protobuf.UInt64Value wrapped = 12; Order parent = 13;
    oneof pay { string card = 14; bool cash = 15; }
    uint32 constructor = 16;
    message Line { int32 n = 1; }
  }`;
const EMPTY = {
  ...{ id: 0, big: 0, deltas: [], by_id: {}, names: {}, count: null, note: "", blob: new Uint8Array(), kind: "PLAIN" },
  ...{ ratio: 0, at: null, wrapped: null, parent: null, card: null, cash: null, constructor: 0 },
};

async function opened(options = {}, use = {}) {
  const format = protobuf({ message: "shop.Order", schema: SCHEMA, ...options });
  return { encode: await format.encoder(use), decode: await format.decoder(use) };
}

test.each([
  {},
  { id: -(2n ** 63n), big: 2n ** 64n - 1n, deltas: [-1, 2 ** 53 - 1, -(2 ** 40), 2n ** 53n], constructor: 2 ** 32 - 1 },
  { by_id: { 0: 1, 12345678: -1, "18446744073709551615": 2n ** 63n - 1n }, names: { "-5": "a", 0: "" } },
  { count: 0, wrapped: 0, cash: false, at: "1970-01-01T00:00:00Z", parent: EMPTY },
  { wrapped: 2n ** 64n - 1n, at: "0001-01-01T00:00:00.000000001Z", kind: "GIFT", blob: Uint8Array.of(255), ratio: -0 },
  { at: "9999-12-31T23:59:59.999999999Z", kind: 7, card: "" },
])("%o keeps its values, and absence apart from defaults", async (value) => {
  const { encode, decode } = await opened();
  expect(decode(encode(value))).toEqual({ ...EMPTY, ...value });
});

test.each([
  [{ id: 2n ** 63n }, /field id is .* int64 cannot hold/],
  [{ big: -1 }, /uint64 cannot hold/],
  [{ parent: { deltas: [1, null] } }, /parent.deltas\[1\] is null/],
  [{ names: { x: "" } }, /a key of sint32/],
  [{ note: null }, /note is null, which would be read as its default/],
  [{ kind: "OTHER" }, /the enum Kind cannot hold/],
  [{ ratio: 16_777_217 }, /a float cannot hold/],
  [{ card: "", cash: true }, /cash is set beside card/],
  [{ extra: 1 }, /extra is not in the message Order/],
])("%o is refused", async (value, expected) => {
  const { encode } = await opened();
  expect(() => encode(value)).toThrow(expected);
});

test("proto2 has required fields, closed enums and defaults of its own", async () => {
  const schema = `syntax = "proto2"; enum E { A = 1; }
    message M { required string s = 1; optional int64 n = 2 [default = -5]; optional E e = 3; }`;
  const { encode, decode } = await opened({ schema, message: "M" });
  expect(decode(encode({ s: "" }))).toEqual({ s: "", n: null, e: null });
  const withDefaults = await opened({ schema, message: "M", readDefaultValues: true });
  expect(withDefaults.decode(encode({ s: "" }))).toEqual({ s: "", n: -5, e: "A" });
  expect(() => encode({})).toThrow("s is required");
  expect(() => encode({ s: "", e: 2 })).toThrow("the enum E");
  expect(() => decode(Buffer.of(10, 1, 255))).toThrow(/utf-8/i);
});

test("a message in Confluent's frame is read, unless it is of another type", async () => {
  const [order, line] = [await opened(), await opened({ message: "com.example.ShopProto$Order$Line" })];
  const framed = (...rest: number[]) => Buffer.of(0, 0, 0, 0, 9, ...rest);
  expect(order.decode(framed(0, 8, 3))).toMatchObject({ id: 3 });
  expect(line.decode(framed(4, 0, 0, 8, 3))).toEqual({ n: 3 });
  expect(() => order.decode(framed(2, 2, 8, 3))).toThrow("at index 1");
});

test("damage gives an error, within bounds", async () => {
  const { encode, decode } = await opened();
  expect(() => decode(Buffer.from("1affffffff07", "hex"))).toThrow(/out of range/);
  expect(() => decode(Buffer.from("5a0a08ffffffffffffffff7f", "hex"))).toThrow(/Timestamp/);
  expect(() => decode(Buffer.alloc(100_000, 0xa3).fill(Buffer.of(0xa3, 6)))).toThrow(/depth/);
  const sound = encode({ deltas: [1, 2], by_id: { 1: 2 }, note: "abc", parent: { at: new Date(5), wrapped: 1 } });
  const property = fc.property(fc.nat(sound.length - 1), fc.nat(255), (at, byte) => {
    const outcome = (() => {
      try {
        return decode(Buffer.from(sound.with(at, byte)));
      } catch (error) {
        return error;
      }
    })();
    expect(outcome instanceof Error || Object.keys(outcome).join() === Object.keys(EMPTY).join()).toBe(true);
  });
  fc.assert(property, { seed: 3, numRuns: 1_000 });
});

test("a file's imports are found from the root of its tree, and what is wrong is named", async () => {
  const directory = project({
    "proto/shop/order.proto": 'syntax = "proto3"; import "base/id.proto"; message Order { base.Id id = 1; }',
    "proto/base/id.proto": 'syntax = "proto3"; package base; message Id { int32 n = 1; }',
    "broken.proto": "message {",
  });
  const open = (file: string, message = "Order") => opened({ file, message, schema: undefined }, { directory });
  expect((await open("proto/shop/order.proto")).decode(Buffer.of(10, 2, 8, 1))).toEqual({ id: { n: 1 } });
  await expect(open("none.proto")).rejects.toThrow(/none.proto does not exist/);
  await expect(open("broken.proto")).rejects.toThrow(/broken.proto is not valid Protobuf.*line 1/);
  await expect(open("proto/shop/order.proto", "Oder")).rejects.toMatchObject({ fix: expect.stringContaining("Order") });
});
