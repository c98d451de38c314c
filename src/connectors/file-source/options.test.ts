import { expect, expectTypeOf, test } from "vitest";
import { z } from "zod";
import type { Source } from "../kit/contract.ts";
import { fileSource } from "./index.ts";
import { failure } from "./test-support.ts";

test.each<[unknown, unknown, RegExp]>([
  [undefined, {}, /^BAD_ARGUMENT.*undefined.*--arg/],
  ["a.csv", null, /^BAD_ARGUMENT.*not an object/],
  ["a.csv", { delimeter: ";" }, /^UNKNOWN_OPTION.*"delimiter"/],
  ["a.csv", { format: "xml" }, /^BAD_ARGUMENT.*"jsonl" or "json" or "csv"/],
  ["a.csv", { onBadRecord: "ignore" }, /^BAD_ARGUMENT.*"skip"/],
  ["a.csv", { schema: {} }, /^BAD_ARGUMENT.*Standard Schema/],
  ["a.csv", { encoding: "klingon" }, /^BAD_ARGUMENT.*encoding/],
  ["a.csv", { delimiter: "::" }, /^BAD_ARGUMENT.*one character/],
  ["a.csv", { headerLine: 0 }, /^BAD_ARGUMENT.*from 1/],
  ["a.csv", { columns: ["a", "a"] }, /^BAD_ARGUMENT.*different names/],
  ["in", { watch: "often" }, /^BAD_.*watch/],
  ["in", { watch: 0 }, /^BAD_ARGUMENT.*watch/],
  ["-", {}, /^UNKNOWN_FORMAT: Standard input/],
  ["-", { format: "parquet" }, /^NOT_SUPPORTED.*Parquet from standard input/],
  ["-", { format: "text", watch: true }, /^NOT_SUPPORTED: Watching/],
  ["s3://Bucket/a.csv", {}, /^BAD_OPTION.*not a valid bucket name/],
  ["gs://bucket/a.csv", {}, /^NOT_SUPPORTED.*gs:/],
  ["absent.csv", { format: undefined, watch: false }, /^no error/],
])("fileSource(%j, %j) gives %s", async (path, options, expected) => {
  expect(await failure(() => fileSource(path as never, options as never))).toMatch(expected);
});

test("a schema gives the source its type", () => {
  const source = fileSource("a.csv", { schema: z.object({ id: z.string().transform(Number) }) });
  expectTypeOf(source).toEqualTypeOf<Source<{ id: number }>>();
  expect(source.bounded).toBe(true);
});
