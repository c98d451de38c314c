import { appendFileSync, existsSync, readdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { LIMITS } from "../../formats/format.ts";
import { unreadable } from "./errors.ts";
import { fileSource } from "./index.ts";
import { createFileSource } from "./source.ts";
import { failure, folderWith, readAll, readFile, readSplit } from "./test-support.ts";

type Item = { id: number; text: string };

/** Each gives the text before the records, each record's, what joins them, and the text after. */
const WRITERS: Record<string, (items: Item[], end: string) => [string, string[], string, string]> = {
  "a.jsonl": (items, end) => ["", items.map((item) => JSON.stringify(item)), end, ""],
  "a.json": (items, end) => [`[${end}`, items.map((item) => JSON.stringify(item, null, 1)), `,${end}`, "]"],
  "values.json": (items, end) => ["", items.map((item) => JSON.stringify(item, null, 1)), end, ""],
  "a.csv": (items, end) => [`id,text${end}`, items.map(({ id, text }) => `${id},${quote(text)}`), end, ""],
  "a.tsv": (items, end) => [`text\t\tid${end}`, items.map(({ id, text }) => `${quote(text)}\t\t${id}`), end, ""],
};

function quote(text: string): string {
  return /[",\s]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

test.each(Object.keys(WRITERS))("%s gives the same records and lines, however it is cut and resumed", async (name) => {
  const context = folderWith();
  const unit = fc.constantFrom(...'aé€😀",\\]}{ \n\r\t');
  const property = fc.asyncProperty(
    fc.record({
      texts: fc.array(fc.string({ unit, minLength: 1, maxLength: 8 }), { maxLength: 10 }),
      end: fc.constantFrom("\n", "\r\n", "\n\n"),
      finalEnd: fc.boolean(),
      saved: fc.constantFrom<[string, BufferEncoding]>(["", "utf8"], ["\ufeff", "utf8"], ["\ufeff", "utf16le"]),
      gzip: fc.nat(11).map((chance) => chance === 5),
      splitBytes: fc.integer({ min: 5, max: 150 }),
      readBytes: fc.integer({ min: 1, max: 90 }),
      batchSize: fc.integer({ min: 1, max: 4 }),
    }),
    async ({ texts, end, finalEnd, saved: [mark, encoding], gzip, batchSize, ...limits }) => {
      const items = texts.map((text, id) => ({ id, text }));
      const [head, parts, joint, tail] = WRITERS[name](items, end);
      const content = mark + head + parts.join(joint) + tail + (finalEnd ? end : "");
      const bytes = Buffer.from(content, encoding);
      writeFileSync(join(context.directory, name), gzip ? gzipSync(bytes) : bytes);
      context.batchSize = batchSize;
      const source = createFileSource(name, {}, { ...LIMITS, ...limits });

      const reads = [];
      for (const split of await source.splits(context)) {
        const whole = await readSplit(source, split, undefined, context);
        reads.push(whole);
        for (const [index, { position, count }] of whole.stops.entries()) {
          expect(count - (whole.stops[index - 1]?.count ?? 0)).toBeLessThanOrEqual(batchSize);
          const rest = await readSplit(createFileSource(name, {}, { ...LIMITS, ...limits }), split, position, context);
          expect(rest.records).toEqual(whole.records.slice(count));
          expect(rest.places).toEqual(whole.places.slice(count));
        }
      }
      expect(reads.flatMap((read) => read.records)).toEqual(items);
      const before = (index: number): string => head + [...parts.slice(0, index), ""].join(joint);
      const places = parts.map((_, index) => `${name}:${before(index).split(/\r\n?|\n/).length}`);
      expect(reads.flatMap((read) => read.places)).toEqual(places);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 120 });
});

test("a sink's folder reads as its committed files, and empty files and folders as nothing", async () => {
  const files = { "out/part-0.jsonl": "1\n", "out/part-1.jsonl": "2\n", "out/_SUCCESS": "x", "out/.part-2": "3\n" };
  const blank = {
    "out/a.csv": "",
    "out/b.json": " \n",
    "out/c.csv": "\n",
    "out/d.jsonl": "\ufeff",
    "out/e.csv": "a,b",
  };
  expect(await readAll(fileSource("out"), folderWith({ ...files, ...blank }))).toEqual([1, 2]);
  expect(await readAll(fileSource("."), folderWith())).toEqual([]);
});

test("the format option overrides the extension, which must otherwise be known", async () => {
  expect(await readFile("a.txt", "1\n", { format: "jsonl" })).toEqual([1]);
  expect(await readFile("A.CSV", "a\n1\n")).toEqual([{ a: 1 }]);
  expect(await failure(readFile("a.dat", "1\n"))).toMatch(/^UNKNOWN_FORMAT.*a\.dat.*format:/);
  expect(await failure(readFile("a.jsonl", "PK\x03\x04"))).toMatch(/^NOT_SUPPORTED.*zip/);
});

test("the batch size is read for each batch", async () => {
  const context = folderWith({ "a.jsonl": '{"a":1}\n'.repeat(10) });
  const source = fileSource("a.jsonl");
  const sizes: number[] = [];
  context.batchSize = 1;
  for await (const { records } of source.read((await source.splits(context))[0], undefined, context)) {
    sizes.push(records.length);
    context.batchSize++;
  }
  expect(sizes).toEqual([1, 2, 3, 4]);
});

test("a file that changed since it was listed is named, and an empty one in its place gets past it", async () => {
  const context = folderWith({ "a.jsonl": "1\n2\n" });
  const path = join(context.directory, "a.jsonl");
  const source = fileSource("a.jsonl");
  const [split] = await source.splits(context);
  const resume = async (): Promise<unknown[]> => (await readSplit(source, split, 2, context)).records;

  appendFileSync(path, "3\n");
  expect(await resume()).toEqual([2]);
  writeFileSync(path, "10\n2\n");
  expect(await failure(resume)).toMatch(/^FILE_CHANGED: a\.jsonl has been rewritten/);
  writeFileSync(path, "1\n");
  expect(await failure(resume)).toMatch(/^FILE_CHANGED: a\.jsonl has shrunk/);
  rmSync(path);
  expect(await failure(resume)).toMatch(/^FILE_CHANGED: a\.jsonl has been deleted.*empty file.*--fresh/);
  writeFileSync(path, "");
  expect(await resume()).toEqual([]);
});

test.runIf(existsSync("/proc/self/fd"))("a reader that is returned early closes its file", async () => {
  const context = folderWith({ "a.jsonl": "1\n".repeat(500) });
  const isOpen = (): boolean =>
    readdirSync("/proc/self/fd")
      .map((descriptor) => `/proc/self/fd/${descriptor}`)
      .some((link) => existsSync(link) && readlinkSync(link).includes(context.directory));
  const source = fileSource("a.jsonl");
  for await (const _ of source.read((await source.splits(context))[0], undefined, context)) {
    expect(isOpen()).toBe(true);
    break;
  }
  expect(isOpen()).toBe(false);
});

test.each([
  ["a.jsonl", `1\n"${"x".repeat(5_000)}"\n`],
  ["a.json", `[1,\n"${"x".repeat(5_000)}"]`],
  ["a.csv", `a\n"${"x".repeat(2 ** 21)}`],
])("an overlong record in %s is refused even when bad records are skipped", async (name, content) => {
  const source = createFileSource(name, { onBadRecord: "skip" }, { ...LIMITS, readBytes: 64, recordBytes: 1_024 });
  expect(await failure(readAll(source, folderWith({ [name]: content })))).toMatch(/^BAD_RECORD.*:[12] is longer than/);
});

test("a schema transforms records, also asynchronously, and what it refuses is a bad record", async () => {
  const content = '{"n":1}\n{"n":"x"}\n{"n":3}\n';
  const schema = z.object({ n: z.number() }).transform(async ({ n }) => n * 2);
  expect(await failure(readFile("a.jsonl", content, { schema }))).toMatch(/^BAD_RECORD.*a\.jsonl:2.*schema \(n: /);

  const context = folderWith({ "a.jsonl": content });
  const source = fileSource("a.jsonl", { schema, onBadRecord: "skip" });
  const read = await readSplit(source, (await source.splits(context))[0], undefined, context);
  expect(read).toMatchObject({ records: [2, 6], places: ["a.jsonl:1", "a.jsonl:3"] });
  expect(context.reasons).toHaveLength(1);
});

test.each([
  ["a.jsonl", '{"a":"é€"}'],
  ["a.json", '[{"a":"é€"}]'],
  ["a.csv", "a\né€"],
])("%s is read in other encodings, or asks which one it is in", async (name, text) => {
  const expected = [{ a: "é€" }];
  const windows = Buffer.from(text.replace("€", "\x80"), "latin1");
  expect(await readFile(name, Buffer.from(text, "utf16le"), { encoding: "utf-16le" })).toEqual(expected);
  expect(await failure(readFile(name, Buffer.from(text, "utf16le")))).toMatch(/^BAD_ENCODING.*encoding: "utf-16le"/);
  expect(await readFile(name, Buffer.from(`\ufeff${text}`, "utf16le").swap16())).toEqual(expected);
  expect(await readFile(name, windows, { encoding: "windows-1252" })).toEqual(expected);
  expect(await failure(readFile(name, windows))).toMatch(/^BAD_RECORD.*not UTF-8.*encoding: "windows-1252"/);
});

test("only a passing fault of the machine is retried", () => {
  const retryOf = (code: string): string => unreadable("a.csv", Object.assign(new Error(code), { code })).retry;
  expect(["EIO", "EMFILE", "EACCES"].map(retryOf)).toEqual(["always", "always", "never"]);
});

test("a row of totals is left out of a watched file that is longer than a split", async () => {
  const context = folderWith({ "in/a.csv": "name,n\na,1\nb,2\nc,3\nTotal,6\n" });
  const source = createFileSource("in", { watch: 1, summaryRows: "skip" }, { ...LIMITS, splitBytes: 8 });
  expect(await readAll(source, context)).toEqual(["a", "b", "c"].map((name, at) => ({ name, n: at + 1 })));
});
