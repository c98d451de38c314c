import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { parquetWriteBuffer } from "hyparquet-writer";
import { expect, test } from "vitest";
import { gunzip } from "./gzip.ts";
import { failure, readFile } from "./test-support.ts";

test("every member is read, wherever padding and the ends of chunks fall", () =>
  fc.assert(
    fc.asyncProperty(
      fc.array(fc.tuple(fc.string(), fc.nat(3)), { minLength: 1, maxLength: 4 }),
      fc.integer({ min: 1, max: 60 }),
      async (members, size) => {
        const file = Buffer.concat(members.flatMap(([text, zeros]) => [gzipSync(text), Buffer.alloc(zeros)]));
        const chunks = Array.from({ length: Math.ceil(file.length / size) }, (_, at) =>
          file.subarray(at * size, (at + 1) * size),
        );
        expect(`${await buffer(gunzip(Readable.from(chunks), "a.gz"))}`).toBe(members.map(([text]) => text).join(""));
      },
    ),
    { seed: 1, numRuns: 150 },
  ));

test.each([
  ["a.jsonl.gz", '{"n":1}\n', '{"n":2}\n'],
  ["a.json.gz", '[{"n":1}', ',{"n":2}]'],
  ["a.csv.gz", "n\n1\n", "2\n"],
  ["a.txt.gz", "first line\n", "second\n"],
])("%s is read past its padding, and refused if other bytes follow", async (name, first, second) => {
  const whole = Buffer.concat([gzipSync(first), Buffer.alloc(512), gzipSync(second), Buffer.alloc(9)]);
  expect(await readFile(name, whole)).toEqual(await readFile(name.slice(0, -3), first + second));
  for (const tail of ["x", "\0more text", "\0\x1f", gzipSync(second).subarray(0, 12)]) {
    const file = Buffer.concat([gzipSync(first + second), Buffer.from(tail)]);
    expect(await failure(readFile(name, file))).toMatch(`FILE_DAMAGED: ${name}`);
  }
});

const parquet = (data: number[], options = {}) =>
  Buffer.from(parquetWriteBuffer({ columnData: [{ name: "n", data, type: "INT32" }], ...options }));

test("Parquet files that were joined into one are refused", async () => {
  const joined = Buffer.concat([parquet([1, 2]), parquet([3, 4])]);
  expect(await failure(readFile("a.parquet", joined))).toMatch(/FILE_DAMAGED.*joined/);
});

test("a gzip page of a Parquet file is held to its checksum", async () => {
  const file = (spoil: number) => {
    const GZIP = (page: Uint8Array) =>
      gzipSync(page).map((byte, at, all) => (at === all.length - 6 ? byte ^ spoil : byte));
    return parquet([1, 2], { codec: "GZIP", compressors: { GZIP } });
  };
  expect(await readFile("a.parquet", file(0))).toEqual([{ n: 1 }, { n: 2 }]);
  expect(await failure(readFile("a.parquet", file(1)))).toMatch("FILE_DAMAGED");
});
