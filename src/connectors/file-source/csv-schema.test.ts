import { expect, test } from "vitest";
import { z } from "zod";
import { failure, readFile } from "./test-support.ts";

async function column(field: z.ZodType, texts: string[]): Promise<unknown[]> {
  const schema = z.object({ id: z.string(), v: field });
  const records = await readFile("a.csv", `id,v\n${texts.map((text) => `1,${text}\n`).join("")}`, { schema });
  return records.map((record) => (record as { v: unknown }).v);
}

test.each<[string, z.ZodType, string, unknown[]]>([
  ["number", z.number(), "1.50|007", [1.5, 7]],
  ["string", z.string(), "1.50||2", ["1.50", "", "2"]],
  ["coerced number", z.coerce.number(), "1.50|2|", [1.5, 2, 0]],
  ["coerced string", z.coerce.string(), "2|1.50|", ["2", "1.50", ""]],
  ["coerced boolean", z.coerce.boolean(), "false|true", [false, true]],
  ["boolean", z.boolean(), "TRUE|0", [true, false]],
  ["bigint", z.bigint(), "1234567890123456789|1", [1234567890123456789n, 1n]],
  ["enum", z.enum(["1", "2"]), "1|2", ["1", "2"]],
  ["coerced date", z.coerce.date(), "2024-01-02", [new Date("2024-01-02")]],
  ["nullable number", z.number().nullable(), "|1", [null, 1]],
  ["optional coerced number", z.coerce.number().optional(), "|1", [undefined, 1]],
  ["nullable coerced number", z.coerce.number().nullable(), "|1", [null, 1]],
  ["defaulted", z.number().default(5), "|1", [5, 1]],
  ["preprocessed", z.preprocess((text: string) => text.split("."), z.array(z.string())), "1.5", [["1", "5"]]],
  ["asynchronous", z.string().transform(async (text) => `${text}!`), "1", ["1!"]],
])("a field of the kind %s gets what it expects", async (_, field, texts, expected) => {
  expect(await column(field, texts.split("|"))).toEqual(expected);
});

test.each<[z.ZodType, string, RegExp]>([
  [z.number(), "1|n/a", /a\.csv:3 .*v: .*expected number.*n\/a/],
  [z.number(), "1|", /a\.csv:3 .*v: .*expected number/],
  [z.number(), "1234567890123456789", /a\.csv:2 .*expected number/],
  [z.number().min(0), "-5|n/a", /a\.csv:2 .*v: Too small/],
])("a value that fits in no form is a bad record (%#)", async (field, texts, expected) => {
  expect(await failure(column(field, texts.split("|")))).toMatch(expected);
});
