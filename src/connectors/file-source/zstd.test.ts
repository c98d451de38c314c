import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import { unzstd } from "../../formats/zstd.ts";
import { failure, readFile } from "./test-support.ts";

const TEXT = Array.from({ length: 40 }, (_, at) => `{"n":${at + 1}}\n`).join("");
/** `TEXT`, as the zstd command packs it: with a checksum. */
const FRAME = Buffer.from(
  "KLUv/QRY3QMAhAN7Im4iOjF9CnsibiI6MjM0NTY3ODkxMDExMTExMTExMTIyMjIyMjIyMjIzMzMzMzMzMzMzNDB9CiYggJPSA0TIJYwIcoQlQg5hRJAjDBFyhCVCDmFEJtdJGCeRTXKahGUSwSR3SZglkUpyCRkzkyWfzLLIBzK7LCoBJeMPqw==",
  "base64",
);
const SKIPPABLE = Buffer.from("532a4d1803000000616263", "hex");

function chunksOf(file: Buffer, size: number): Readable {
  return Readable.from(
    Array.from({ length: Math.ceil(file.length / size) }, (_, at) => file.subarray(at * size, (at + 1) * size)),
  );
}

const read = async (file: Buffer, size = 2 ** 20) => `${await buffer(unzstd(chunksOf(file, size), "a.zst"))}`;
const outcomeOf = (file: Buffer) => read(file).catch((error) => `${error.code}: ${error.message}`);

/** A frame whose blocks each repeat one letter 128 Ki times. */
function repeating(blocks: number, windowLog = 17): Buffer {
  const window = ((windowLog - 10) << 3).toString(16);
  return Buffer.from(`28b52ffd00${window}${"02001061".repeat(blocks - 1)}03001061`, "hex");
}

test.each([1, 2, 7, 100, 2 ** 20])("all frames are read and skippable ones left out, in chunks of %i", async (size) => {
  const file = Buffer.concat([SKIPPABLE, FRAME, FRAME, SKIPPABLE, repeating(2), FRAME, SKIPPABLE]);
  expect(await read(file, size)).toBe(TEXT + TEXT + "a".repeat(2 ** 18) + TEXT);
});

test("a file that ends anywhere inside a frame is cut short", async () => {
  for (const last of [FRAME, SKIPPABLE]) {
    for (let length = 1; length < last.length; length++) {
      const file = Buffer.concat([FRAME, last.subarray(0, length)]);
      expect(await outcomeOf(file)).toBe("FILE_DAMAGED: a.zst cannot be read as Zstandard: it is cut short.");
    }
  }
});

test("no flipped bit changes the content in silence", async () => {
  const outcomes = new Set<string>();
  for (let bit = 0; bit < 8 * FRAME.length; bit++) {
    const file = Buffer.concat([FRAME, FRAME]);
    file[FRAME.length + (bit >> 3)] ^= 1 << (bit & 7);
    outcomes.add(await outcomeOf(file));
  }
  outcomes.delete(TEXT + TEXT);
  expect([...outcomes].filter((outcome) => !/^(FILE_DAMAGED|NOT_SUPPORTED): .*a\.zst/.test(outcome))).toEqual([]);
  expect([...outcomes].join()).toContain("does not match its checksum");
});

test("other bytes behind the last frame are damage", async () => {
  expect(await outcomeOf(Buffer.concat([FRAME, Buffer.from("more text")]))).toMatch(/^FILE_DAMAGED.*follow/);
});

test("a file that expands to 12 GiB is unpacked only as far as it is read, and then freed", async () => {
  // Their windows would not fit into the decoder's memory together.
  for (let reader = 0; reader < 40; reader++) {
    const unpacked = unzstd(chunksOf(repeating(100_000, 27), 2 ** 20), "a.zst");
    expect((await unpacked.next()).value).toHaveLength(2 ** 17);
    await unpacked.return(undefined);
  }
});

test("a window above 128 MiB is refused", async () => {
  expect(await outcomeOf(repeating(1, 28))).toMatch(/^NOT_SUPPORTED.*128 MiB/);
});

test.each(["a.jsonl.zst", "a.json.zst", "a.txt.zst"])("a job reads %s only if its checksum is right", async (name) => {
  expect(await readFile(name, FRAME)).toEqual(await readFile(name.slice(0, -4), TEXT));
  const spoilt = Buffer.concat([FRAME.subarray(0, -4), Buffer.alloc(4)]);
  expect(await failure(readFile(name, spoilt))).toMatch(/^FILE_DAMAGED: a\..*checksum/);
});
