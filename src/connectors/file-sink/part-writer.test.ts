import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OUTPUT_FORMATS } from "../../formats/registry.ts";
import { readFile } from "../file-source/test-support.ts";
import type { SinkContext } from "../kit/contract.ts";
import type { Disk } from "./disk.ts";
import { extensionOf, type FileSinkOptions } from "./options.ts";
import { pendingName } from "./part-names.ts";
import { PartWriter } from "./part-writer.ts";
import { partitioner } from "./partitions.ts";
import { Spool } from "./spool.ts";

function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "millrace-parts-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Writes to a disk in memory, with so little memory of its own that nearly every batch goes to the spool. */
async function write(options: FileSinkOptions, batches: unknown[][]) {
  const folder = scratchFolder();
  const files = new Map<string, Buffer[]>();
  const open = { now: 0, most: 0 };
  const create: Disk["create"] = async (path) => {
    files.set(path, []);
    open.most = Math.max(open.most, ++open.now);
    return {
      append: async (content) => void files.get(path)?.push(Buffer.from(content)),
      close: async () => void open.now--,
    };
  };
  const { format = "jsonl" } = options;
  const writer = new PartWriter({
    disk: { create } as Disk,
    folder,
    context: { id: "out", runId: "run", attempt: 1, subtask: 0 } as SinkContext,
    encoding: { ...(await OUTPUT_FORMATS[format].encoding(options)), chunkBytes: 200 },
    extension: extensionOf(options),
    written: { format },
    rolling: { maxBytes: 2 ** 26, maxAgeMs: Number.POSITIVE_INFINITY },
    divide: partitioner({ partitionBy: "key" }),
    memoryBytes: 20_000,
  });
  for (const batch of batches) await writer.write(batch);
  const { parts = [] } = (await writer.flush()) ?? {};
  const contentOf = (part: string) => Buffer.concat(files.get(`${folder}/${pendingName(part)}`) ?? []);
  return { parts, contentOf, mostOpen: open.most, left: readdirSync(folder) };
}

const batchesOf = (keys: number, rounds: number) =>
  Array.from({ length: rounds }, (_, round) => Array.from({ length: keys }, (_, key) => ({ key, text: `é${round}` })));

test.each<FileSinkOptions>([
  {},
  { compression: "gzip" },
  { format: "csv" },
  { format: "tsv", compression: "gzip" },
  { format: "parquet" },
  { format: "parquet", compression: "gzip" },
])("with %o, each partition gets one file with its records in order, and few files are open", async (options) => {
  const batches = batchesOf(140, 30);
  const { parts, contentOf, mostOpen, left } = await write(options, batches);
  expect([parts.length, left]).toEqual([140, []]);
  expect(mostOpen).toBeLessThanOrEqual(32);
  for (const key of [0, 70, 139]) {
    const part = parts.find((name) => dirname(name) === `key=${key}`) as string;
    expect(await readFile(part, contentOf(part))).toEqual(batches.map((batch) => batch[key]));
  }
});

test("10,000 partitions get a file each", async () => {
  expect((await write({}, batchesOf(10_000, 3))).parts).toHaveLength(10_000);
});

test("Parquet values of every type come back from the spool", async () => {
  const values = { big: 2n ** 62n, at: new Date(5), bytes: Uint8Array.of(1), none: null, flag: true };
  const batch = Array.from({ length: 200 }, (_, key) => ({ key, ...values, nested: { set: new Set([Number.NaN]) } }));
  const { parts, contentOf } = await write({ format: "parquet" }, [batch]);
  const part = parts.find((name) => name.startsWith("key=199/")) as string;
  expect(await readFile(part, contentOf(part))).toEqual([{ key: 199, ...values, nested: { set: ["NaN"] } }]);
});

test("a spool keeps what it still holds when it wins space back", () => {
  const spool = new Spool<string>(`${scratchFolder()}/spool`, 1);
  for (const [owner, text] of [
    ["a", "a long piece"],
    ["b", "1"],
    ["c", "x"],
    ["b", "2"],
  ])
    spool.put(owner, Buffer.from(text));
  expect([...spool.take("a")].join()).toBe("a long piece");
  spool.compact();
  spool.put("b", Buffer.from("3"));
  expect([...spool.take("b"), ...spool.take("c")].join()).toBe("1,2,3,x");
});
