import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fileSource } from "../../src/connectors/file-source/index.ts";
import { createFileSource } from "../../src/connectors/file-source/source.ts";
import { failure, folderWith, readAll, readFile } from "../../src/connectors/file-source/test-support.ts";
import { LIMITS } from "../../src/formats/format.ts";
import { checkSource } from "../../src/testing/check-source.ts";
import { project } from "../support/files.ts";

const range = (count) => Array.from({ length: count }, (_, index) => index);

test("text is a string a line, however it is cut", async () => {
  const directory = project();
  const property = fc.asyncProperty(
    fc.array(fc.string({ unit: fc.constantFrom(...'aé😀 "'), maxLength: 9 }), { maxLength: 8 }),
    fc.constantFrom("\n", "\r\n"),
    fc.boolean(),
    fc.record({ splitBytes: fc.integer({ min: 1, max: 40 }), readBytes: fc.integer({ min: 1, max: 40 }) }),
    async (first, end, finalEnd, limits) => {
      const lines = [...first, "last"];
      writeFileSync(join(directory, "a.log"), lines.join(end) + (finalEnd ? end : ""));
      expect(await checkSource(createFileSource("a.log", {}, { ...LIMITS, ...limits }), { directory })).toEqual(lines);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 20 });
});

describe("gzip", () => {
  test.each([
    ["a.jsonl.gz", '{"n":1}\n{"n":2}\n', [{ n: 1 }, { n: 2 }]],
    ["unmarked.json", '[{"n":1},{"n":2}]', [{ n: 1 }, { n: 2 }]],
    ["a.CSV.GZ", Buffer.from("\ufeffn\r\n1\r\n2", "utf16le"), [{ n: 1 }, { n: 2 }]],
    ["a.txt.gz", "a\n\nb\nc\nd\n", ["a", "", "b", "c", "d"]],
  ])("%s is unpacked, also from several members", async (name, content, expected) => {
    const bytes = Buffer.from(content);
    const directory = project({ [name]: Buffer.concat([gzipSync(bytes.subarray(0, 5)), gzipSync(bytes.subarray(5))]) });
    expect(await checkSource(fileSource(name), { directory })).toEqual(expected);
  });

  test("a file that is cut short or altered is an error, even if bad records are skipped", async () => {
    const packed = gzipSync(range(50_000).join("\n"));
    const read = (bytes) => failure(readFile("a.jsonl.gz", bytes, { onBadRecord: "skip" }));
    for (const length of [5, 1_000, packed.length - 1]) {
      expect(await read(packed.subarray(0, length))).toMatch(/^FILE_DAMAGED: a\.jsonl\.gz .*cut short/);
    }
    packed[packed.length - 6] ^= 1;
    expect(await read(packed)).toMatch(/^FILE_DAMAGED.*data check/);
  });
});

describe("Parquet", () => {
  async function saved(query, options = "") {
    const context = folderWith();
    const database = await DuckDBInstance.create(":memory:", { autoinstall_known_extensions: "false", threads: "1" });
    const connection = await database.connect();
    await connection.run(`COPY (${query}) TO '${context.directory}/a.parquet' (FORMAT parquet${options})`);
    connection.closeSync();
    database.closeSync();
    return context;
  }

  test.each(["snappy", "gzip", "zstd", "lz4", "brotli"])("with %s it is split by row group", async (codec) => {
    const context = await saved("SELECT range AS n FROM range(2100)", `, ROW_GROUP_SIZE 2048, COMPRESSION ${codec}`);
    const source = fileSource("a.parquet");
    const expected = range(2_100).map((n) => ({ n }));
    expect(await source.splits(context)).toHaveLength(2);
    expect(await readAll(source, context)).toEqual(expected);
    if (codec !== "snappy") return;
    expect(await checkSource(source, { directory: context.directory })).toEqual(expected);
    expect(await readAll(fileSource(".", { watch: 1 }), context)).toEqual(expected);
  });

  test("values are exact", async () => {
    const context = await saved(`SELECT 9007199254740993 AS big, -9007199254740991 AS safe,
      18446744073709551615::UBIGINT AS unsigned, -1.15::DECIMAL(4,2) AS price, 1234567890123456.78::DECIMAL(18,2) AS wide,
      -0.0000000001::DECIMAL(38,10) AS widest, DATE '1969-12-31' AS day, TIMESTAMP '1969-12-31 23:59:59.999999' AS micros,
      TIMESTAMP_NS '2024-01-01 00:00:00.123456789' AS nanos, '\\xFF'::BLOB AS bytes, NULL::DECIMAL(4,2) AS nothing,
      [1.10::DECIMAL(20,2), NULL] AS list, {'at': DATE '2024-01-01', 'n': [[1::BIGINT], []]} AS struct,
      MAP {'a': 0.5::DECIMAL(3,1)} AS map, 'x'::ENUM('x') AS choice, '{"a":1}'::JSON AS json, 1 AS "__proto__"`);
    const [record] = await readAll(fileSource("a.parquet"), context);
    expect(record).toEqual({
      big: 9007199254740993n,
      safe: -9007199254740991,
      unsigned: 18446744073709551615n,
      price: -1.15,
      wide: "1234567890123456.78",
      widest: "-0.0000000001",
      day: new Date("1969-12-31"),
      micros: new Date(-1),
      nanos: new Date("2024-01-01T00:00:00.123Z"),
      bytes: new Uint8Array([255]),
      nothing: null,
      list: ["1.10", null],
      struct: { at: new Date("2024-01-01"), n: [[1], []] },
      map: { a: 0.5 },
      choice: "x",
      json: { a: 1 },
      ["__proto__"]: 1,
    });
    expect(context.reasons).toEqual([expect.stringMatching(/"micros".*timestamps: "nanoseconds"/)]);
    expect(await readAll(fileSource("a.parquet", { timestamps: "nanoseconds" }), context)).toMatchObject([
      { micros: -1_000n, nanos: 1704067200123456789n },
    ]);
  });

  test("it is known by its content, and what is wrong with it is named", async () => {
    const bytes = readFileSync(join((await saved("SELECT range AS n FROM range(3)")).directory, "a.parquet"));
    const schema = z.object({ n: z.number().max(1) });
    expect(await readFile("000000_0", bytes)).toHaveLength(3);
    expect(await failure(readFile("a", bytes, { schema }))).toMatch(/^BAD_RECORD: The record at a, row 3 /);
    expect(await failure(readFile("a", bytes, { format: "csv" }))).toMatch(/^AMBIGUOUS_FILE: a is Parquet/);
    expect(await failure(readFile("a", bytes.subarray(0, -9)))).toMatch(/^FILE_DAMAGED.*cut short/);
    expect(await failure(readFile("a.parquet", "a,b\n1,2\n"))).toMatch(/^FILE_DAMAGED/);
  });
});

describe("dead letters", () => {
  const long = "x".repeat(300);
  const schema = z.object({ n: z.number() });

  test.each([
    ["a.jsonl", "", '{"n":1}', `{"n": "${long}"}`, "{oops"],
    ["a.csv", "n\n", "1", `"${long}"`, "1,2"],
    ["a.csv.gz", "n\n", "1", `"${long}"`, "1,2"],
  ])("each of %s has its text and line", async (name, header, good, unfit, malformed) => {
    const text = header + `${good}\r\n${unfit}\r\n${malformed}\r\n`.repeat(80);
    const letters = [];
    const context = folderWith({ [name]: name.endsWith(".gz") ? gzipSync(text) : text });
    context.skipped = (reason, record) => void letters.push([/ at (\S+)/.exec(reason)[1], record.trimEnd()]);
    const options = { schema, onBadRecord: "dead-letter" };
    const source = createFileSource(name, options, { ...LIMITS, splitBytes: 5_000, readBytes: 700 });
    expect(await readAll(source, context)).toHaveLength(80);
    const place = (line) => `${name}:${line + (header ? 1 : 0)}`;
    expect(letters).toEqual(
      range(80).flatMap((turn) => [
        [place(turn * 3 + 2), unfit],
        [place(turn * 3 + 3), malformed],
      ]),
    );
    expect(fileSource(name, options).needsDeadLetters).toBe(true);
  });
});

describe("watch", () => {
  test("it keeps a source's duties, and starts on an empty folder or a glob without a match", async () => {
    const directory = project({ "in/a.jsonl": "1\n2\n3\n4\n", "in/deep/b.txt": "x\n", "in/.c.jsonl": "5\n" });
    expect(await checkSource(fileSource("in", { watch: 5 }), { directory })).toEqual([1, 2, 3, 4, "x"]);
    for (const path of [".", "later/*.csv"])
      expect(await fileSource(path, { watch: 5 }).splits(folderWith())).toEqual([]);
  });

  test("a missing folder and a single file are refused", async () => {
    const context = folderWith({ "a.log": "x\n" });
    expect(await failure(fileSource("in", { watch: 5 }).splits(context))).toMatch(/^INPUT_NOT_FOUND/);
    expect(await failure(fileSource("a.log", { watch: 5 }).splits(context))).toMatch(/^BAD_ARGUMENT.*tail -f/);
  });
});
