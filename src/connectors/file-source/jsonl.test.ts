import { expect, test } from "vitest";
import { fileSource } from "./index.ts";
import { failure, folderWith, readAll, readFile } from "./test-support.ts";

test("blank lines and the byte-order marks of joined files are no records", async () => {
  expect(await readFile("a.jsonl", '\n{"a":1}\r\n  \r\n\ufeff{"a":2}\n\n')).toEqual([{ a: 1 }, { a: 2 }]);
});

test("a malformed line is named with its cause, an excerpt and the remedy", async () => {
  const message = await failure(readFile("a.jsonl", `{"a":1}\n\n{"a":oops${"!".repeat(999)}\n`));
  expect(message).toMatch(/^BAD_RECORD: The record at a\.jsonl:3 is not valid JSON \(.+\): \{"a":oops!+….*"skip"/);
  expect(message.length).toBeLessThan(400);
});

test("every skipped line is reported once", async () => {
  const context = folderWith({ "a.jsonl": '{"a":1}\n{"a":\n'.repeat(150) });
  expect(await readAll(fileSource("a.jsonl", { onBadRecord: "skip" }), context)).toHaveLength(150);
  expect(context.reasons).toHaveLength(150);
  expect(context.reasons[1]).toContain("a.jsonl:4 ");
});

test.each(['[{"a":1},{"a":2}]\n', '[\n{"a":1},\n{"a":2}\n]'])("%j asks for its format", async (content) => {
  expect(await failure(readFile("a.jsonl", content))).toMatch(/^AMBIGUOUS_FILE.*format: "json"/);
  expect(await readFile("a.jsonl", content, { format: "json" })).toEqual([{ a: 1 }, { a: 2 }]);
});

test("lines that move between generated parsers and JSON.parse keep their values and order", async () => {
  const kinds = [(n: number) => ({ n }), (n: number) => ({ n: [n] }), (n: number) => ({ n, a: '"', b: "\n" })];
  const records = Array.from({ length: 9_000 }, (_, n) => kinds[Math.floor(n / 1_000) % 3](n));
  expect(await readFile("a.jsonl", records.map((record) => JSON.stringify(record)).join("\n"))).toEqual(records);
});

test("lines that end in CR ask for the format that reads them", async () => {
  const content = '{"a":1}\r{"a":2}\r';
  expect(await failure(readFile("a.jsonl", content))).toMatch(/end in CR: pass format: "json"/);
  expect(await readFile("a.jsonl", content, { format: "json" })).toEqual([{ a: 1 }, { a: 2 }]);
});
