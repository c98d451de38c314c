import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { describe, expect, test } from "vitest";
import { LIMITS } from "../../../formats/format.ts";
import { diskStore } from "../disk-store.ts";
import { FileReader } from "../file-reader.ts";
import { createFileSource } from "../source.ts";
import { failure, folderWith } from "../test-support.ts";
import { LONG_QUIET_MS, QUIET_MS } from "./patience.ts";
import { WatchedJob } from "./test-support.ts";
import { watcher } from "./watcher.ts";

function watched(files = {}, options = {}, input = "in") {
  const inside = Object.entries(files).map(([name, content]) => [`in/${name}`, content]);
  const context = folderWith({ "in/.keep": "", ...Object.fromEntries(inside) });
  const at = (name) => join(context.directory, "in", name);
  const job = new WatchedJob(
    () => createFileSource(input, { watch: true, ...options }, { ...LIMITS, readBytes: 64 }),
    context,
  );
  let deliveries = 0;
  const folder = {
    at,
    append: (name, content) => fs.appendFileSync(at(name), content),
    write: (name, content) => fs.writeFileSync(at(name), content),
    rename: (from, to) => fs.renameSync(at(from), at(to)),
    copy: (from, to) => fs.copyFileSync(at(from), at(to)),
    remove: (name) => fs.rmSync(at(name)),
    gzip: (name) => folder.write(`${name}.gz`, gzipSync(fs.readFileSync(at(name)))),
    deliver(name, content) {
      folder.write(".next", content);
      // The file system's clock may not have ticked since the last delivery.
      fs.utimesSync(at(".next"), 1, ++deliveries);
      folder.rename(".next", name);
    },
  };
  return { job, folder, context };
}

const numbered = (count) => Array.from({ length: count }, (_, n) => `line ${n}`);
const textOf = (lines) => lines.map((line) => `${line}\n`).join("");

describe("a file that grows", () => {
  test.each([
    ["a.log", "one\ntw", "o\n", ["one"], ["two"]],
    ["a.jsonl", '{"n":1}\n{"n":', "2}", [{ n: 1 }], [{ n: 2 }]],
    ["a.jsonl", "1\n2", "3\n", [1], [23]],
    ["a.csv", 'n,s\n1,a\n2,"b\n', 'c"\n', [{ n: 1, s: "a" }], [{ n: 2, s: "b\nc" }]],
    ["a.csv", "n,s", "\r\n1,a\r\n", [], [{ n: 1, s: "a" }]],
    ["a.json", '{"n":\n1}\n{"n":"\\"}', '"}', [{ n: 1 }], [{ n: '"}' }]],
    ["a.json", '[{"n":1},\n', '{"n":2}]\n', [], [{ n: 1 }, { n: 2 }]],
    ["a.txt", Buffer.from("\ufeffé\nt", "utf16le"), Buffer.from("wo\n", "utf16le"), ["é"], ["two"]],
  ])("%s gives no record early when its writer pauses after %j", async (name, first, second, before, after) => {
    const { job, folder } = watched({ [name]: first });
    expect(await job.step()).toEqual(before);
    expect([await job.step(2_000), await job.step(2_000), job.holds]).toEqual([[], [], true]);
    folder.append(name, second);
    expect([await job.step(), job.holds]).toEqual([after, false]);
    expect(await job.step(LONG_QUIET_MS)).toEqual([]);
  });

  test.each([
    ["a.txt.gz", gzipSync("1\n2"), ["1", "2"]],
    ["a.parquet", Buffer.from(parquetWriteBuffer({ columnData: [{ name: "n", data: [1] }] })), [{ n: 1 }]],
  ])("%s waits until it is whole, however long, but holds the watermark only for a while", async (name, bytes, all) => {
    const { job, folder, context } = watched();
    for (const length of [1, 4, 12, bytes.length - 1]) {
      folder.write(name, bytes.subarray(0, length));
      expect([await job.step(), job.holds]).toEqual([[], true]);
    }
    expect([await job.step(LONG_QUIET_MS), await job.step(LONG_QUIET_MS), job.holds]).toEqual([[], [], false]);
    expect(context.reasons).toEqual([expect.stringMatching(/cut short.*stopped changing/)]);
    folder.append(name, bytes.subarray(-1));
    expect(await job.step()).toEqual(all);
  });

  test.each([
    ["utf8", ""],
    ["utf16le", "\ufeff"],
  ])("a last line in %s without an end is read once the file is quiet, and once", async (encoding, mark) => {
    const { job, folder } = watched({ "a.log": Buffer.from(`${mark}one\ntwo`, encoding) });
    expect([await job.step(), await job.step(QUIET_MS), job.holds]).toEqual([["one"], ["two"], false]);
    folder.append("a.log", Buffer.from("\r\nthree\n", encoding));
    expect(await job.step()).toEqual(["three"]);
  });

  test("the rest of a line that was taken for whole is a bad record", async () => {
    const { job, folder, context } = watched({ "a.log": "one\ntw" }, { onBadRecord: "skip" });
    await job.step();
    await job.step(QUIET_MS);
    folder.append("a.log", "o\nthree\n");
    expect(await job.step()).toEqual(["three"]);
    expect(context.reasons).toEqual([expect.stringMatching(/a\.log:2 is the rest of a line.*: o$/)]);
  });

  test("a log that stops at the end of a buffer is not taken for finished", async () => {
    const { job, folder } = watched({ "a.log": "one\n" });
    await job.step();
    folder.append("a.log", "x".repeat(4092));
    expect([await job.step(), await job.step(LONG_QUIET_MS), job.holds]).toEqual([[], [], false]);
    folder.append("a.log", "y\n");
    expect(await job.step()).toEqual([`${"x".repeat(4092)}y`]);
  });

  test("a CSV file keeps its header, its types and its sums", async () => {
    const { job, folder } = watched({ "a.csv": "id;n;later\na;1,5;\n" }, { summaryRows: "skip" });
    expect(await job.step()).toEqual([{ id: "a", n: 1.5, later: null }]);
    folder.append("a.csv", "2;1.000;7\n");
    expect(await job.step()).toEqual([{ id: "2", n: 1000, later: 7 }]);
    folder.append("a.csv", "Total;1001,5;7\n");
    expect(await job.step()).toEqual([]);
    folder.append("a.csv", "c;1;007\n");
    expect(await job.step()).toEqual([{ id: "c", n: 1, later: "007" }]);
  });
});

describe.each(["in", "in/*.log"])("a log in %s", (input) => {
  test("is followed through a rename and a compression, with a look between any two steps", async () => {
    const { job, folder } = watched({ "app.log": "1\n" }, {}, input);
    const steps = [
      () => folder.append("app.log", "2\n"),
      () => folder.rename("app.log", "app.log.1"),
      () => folder.append("app.log.1", "3\n"),
      () => folder.write("app.log", "4\n"),
      () => folder.write("app.log.1.gz", gzipSync("1\n2\n3\n").subarray(0, 15)),
      () => folder.gzip("app.log.1"),
      () => folder.remove("app.log.1"),
      () => folder.copy("app.log", "app.log.1"),
      () => folder.write("app.log", ""),
      () => folder.append("app.log", "5\n"),
    ];
    await job.step();
    for (const step of steps) {
      step();
      await job.step(2_000);
    }
    await job.step(LONG_QUIET_MS);
    expect(job.records).toEqual(["1", "2", "3", "4", "5"]);
  });

  test("is read in order after it was rotated three times while a part of it was half read", async () => {
    const { job, folder, context } = watched({ "app.log": textOf(numbered(50)) }, {}, input);
    context.batchSize = 5;
    await job.round();
    await job.read(3);
    job.checkpoint();
    await job.crash();
    folder.append("app.log", "a\n");
    folder.rename("app.log", "app.log.10");
    folder.gzip("app.log.10");
    folder.remove("app.log.10");
    folder.write("app.log.9.gz", gzipSync("b\n"));
    folder.write("app.log.1", "c\n");
    folder.write("app.log", "d\n");
    await job.step();
    expect(job.records).toEqual([...numbered(50), "a", "b", "c", "d"]);
  });

  test("is read on from its copy when it is emptied and refilled under its reader", async () => {
    const { job, folder } = watched({ "app.log": textOf(numbered(50)) }, {}, input);
    await job.round();
    await job.read(1);
    folder.copy("app.log", "app.log.1");
    const others = numbered(60).map((line) => line.toUpperCase());
    folder.write("app.log", textOf(others));
    await job.step();
    expect(job.records).toEqual([...numbered(50), ...others]);
  });

  test("is followed to any name", async () => {
    const { job, folder } = watched({ "app.log": "1\n" }, {}, input);
    await job.round();
    folder.append("app.log", "2\n");
    folder.rename("app.log", "done");
    expect(await job.step()).toEqual(["1", "2"]);
  });
});

test("a glob leaves out old generations and backups, also once they are compressed", async () => {
  const { job, folder } = watched({ "app.log": "1\n", "app.log.1": "old\n", "other.1": "x\n" }, {}, "in/*.log");
  await job.step();
  folder.rename("app.log.1", "app.log.2");
  folder.gzip("app.log.2");
  folder.remove("app.log.2");
  folder.copy("app.log", "app.log.20240131");
  for (const _ of [1, 2, 3]) await job.step(LONG_QUIET_MS);
  folder.append("app.log", "2\n");
  await job.step();
  expect(job.records).toEqual(["1", "2"]);
});

test("a glob takes in a file that came and was packed between two looks, but no packed backup", async () => {
  const { job, folder } = watched({ "a.log": "1\n" }, {}, "in/*.log");
  await job.step();
  folder.gzip("a.log");
  folder.write("b.log", "2\n");
  folder.gzip("b.log");
  folder.remove("b.log");
  for (const _ of [1, 2, 3]) await job.step(LONG_QUIET_MS);
  expect(job.records).toEqual(["1", "2"]);
});

test("a log is followed into the folder of its old generations", async () => {
  const { job, folder } = watched({ "app.log": "1\n", "old/app.log.7": "old\n" }, {}, "in/*.log");
  await job.step();
  folder.append("app.log", "2\n");
  folder.rename("app.log", "old/app.log.1");
  folder.write("app.log", "3\n");
  for (const _ of [1, 2]) await job.step(LONG_QUIET_MS);
  expect(job.records).toEqual(["1", "2", "3"]);
});

test("a writer that keeps its offset after a truncation leaves no zeros in its next line", async () => {
  const { job, folder } = watched({ "app.log": "a long line\n" });
  await job.step();
  folder.write("app.log", `${"\0".repeat(12)}next\n`);
  expect(await job.step()).toEqual(["next"]);
});

test.each([
  ["beside the first", (folder) => folder.deliver("b.log", "x\n")],
  ["over the first", (folder) => folder.deliver("a.log", "x\n")],
  ["as the first is deleted", (folder) => [folder.remove("a.log"), folder.deliver("b.log", "x\n")]],
  ["as a copy that stays", (folder) => folder.gzip("a.log")],
])("equal bytes that are delivered %s count again", async (_, deliver) => {
  const { job, folder } = watched({ "a.log": "x\n" });
  await job.step();
  deliver(folder);
  await job.step();
  await job.step(QUIET_MS);
  expect(job.records).toEqual(["x", "x"]);
});

test.each([
  ["in place", (folder, text) => folder.write("a.log", text)],
  ["under another name", (folder, text) => [folder.remove("a.log"), folder.deliver("b.log", `${text}more\n`)]],
])("a large file with one other byte in its middle, %s, is read as new", async (_, rewrite) => {
  const line = "x".repeat(200_000);
  const { job, folder } = watched();
  folder.deliver("a.log", textOf([line, "1", line]));
  await job.step();
  rewrite(folder, textOf([line, "2", line]));
  expect((await job.step()).slice(0, 3)).toEqual([line, "2", line]);
});

test("a file that is replaced by a longer version gives only what is new", async () => {
  const { job, folder } = watched({ "a.log": "1\n" });
  await job.step();
  folder.deliver("a.log", "1\n2\n");
  expect(await job.step()).toEqual(["2"]);
});

test("a part whose bytes are nowhere stops the job, unless an empty file is put in their place", async () => {
  const { job, folder, context } = watched({ "a.log": "1\n" });
  await job.round();
  job.checkpoint();
  folder.write("a.log", "other\n");
  expect(await failure(job.read())).toMatch(/^FILE_CHANGED: in\/a\.log has been rewritten/);
  await job.crash();
  folder.write("a.log", "");
  expect([await job.step(), context.reasons]).toEqual([[], [expect.stringMatching(/a\.log was emptied/)]]);
});

test("a file that is no data stops the job at its start, and later unless it is renamed soon", async () => {
  expect(await failure(watched({ "a.part": "1\n" }).job.step())).toMatch(/^UNKNOWN_FORMAT/);
  const { job, folder } = watched();
  await job.step();
  folder.write("a.part", "1\n");
  folder.write("b.part", "2\n");
  await job.step();
  folder.rename("a.part", "a.jsonl");
  expect(await job.step()).toEqual([1]);
  expect(await failure(job.step(QUIET_MS))).toMatch(/^UNKNOWN_FORMAT.*b\.part/);
});

describe("the state", () => {
  test("forgets files that are gone, and a folder of them", async () => {
    const { job, folder } = watched({ "kept.log": "x\n", "day/gone.log": "y\n", "gone.log": "z\n" });
    await job.step();
    folder.remove("gone.log");
    fs.rmSync(folder.at("day"), { recursive: true });
    await job.step();
    await job.step();
    expect(JSON.stringify(job.state)).not.toContain("in/gone.log");
    await job.step(60_000);
    expect(JSON.stringify(job.state)).not.toContain("gone");
  });

  test.each([
    ["missing", () => {}],
    ["an empty mount point", (path) => fs.mkdirSync(path)],
  ])("outlasts a folder that is %s for a day, and comes back as a copy", async (_, leave) => {
    const { job, folder } = watched({ "a.log": "1\n", "deep/b.log": "2\n" });
    await job.step();
    folder.append("a.log", "3\n");
    await job.round();
    job.checkpoint();
    folder.rename("", "../away");
    leave(folder.at(""));
    await expect(job.read()).rejects.toMatchObject({ code: "FILE_UNREADABLE", retry: "always" });
    await job.crash();
    for (const _ of [1, 2, 3]) await job.round(8 * 3_600_000);
    fs.rmSync(folder.at(""), { recursive: true, force: true });
    fs.cpSync(folder.at("../away"), folder.at(""), { recursive: true });
    await job.step();
    expect(job.records).toEqual(["1", "2", "3"]);
  });

  test("of a later format is refused", async () => {
    const { enumerator } = createFileSource(".", { watch: true });
    const next = enumerator.next({ state: { format: 2 }, ended: [], open: [] }, folderWith());
    expect(await failure(next)).toMatch(/^FORMAT_TOO_NEW/);
  });
});

describe("the watermark", () => {
  test("waits for a file that a later one has overtaken, but not for an empty one for ever", async () => {
    const { job, folder } = watched({ "1.log": "" });
    expect([await job.step(), job.holds]).toEqual([[], false]);
    folder.write("2.log", "x\n");
    expect([await job.step(), job.holds]).toEqual([["x"], true]);
    expect([await job.step(QUIET_MS), job.holds]).toEqual([[], false]);
  });

  test("moves on although some file is always unfinished, and never ahead of one", async () => {
    const { job, folder } = watched();
    let free = 0;
    for (let n = 0; n < 25; n++) {
      folder.write(`${n}.log`, `${2 * n}\n${2 * n + 1}`);
      await job.step(2_000);
      if (job.holds) continue;
      free++;
      expect(job.records.map(Number).sort((a, b) => a - b)).toEqual([...job.records.keys()]);
    }
    expect(free).toBeGreaterThan(1);
    expect(job.records.length).toBeGreaterThan(30);
  });
});

describe("a round", () => {
  function enumeratorWith(context, change) {
    const store = diskStore(context.directory);
    const changed = { ...store, ...change(store) };
    const { next } = watcher(".", true, new FileReader({}, LIMITS), () => changed);
    let state: unknown;
    return async () => {
      const found = await next({ state, ended: [], open: [] }, context);
      state = found.state;
      return found.splits.map(({ file }) => file.name);
    };
  }

  test("leaves no earlier file behind, although every listing misses one", async () => {
    const context = folderWith();
    let count = 0;
    const round = enumeratorWith(context, (store) => ({
      async scan(...args) {
        const [missed] = [++count, ++count].map((n) => {
          fs.writeFileSync(join(context.directory, `${n}.log`), `${n}\n`);
          return `${n}.log`;
        });
        const scan = await store.scan(...args);
        return { ...scan, inside: scan.inside.filter(({ name }) => name !== missed) };
      },
    }));
    const names = [...(await round()), ...(await round())];
    expect(names.length).toBeGreaterThan(10);
    expect(names).toEqual(names.map((_, at) => `${at + 1}.log`));
  });

  test("reads only what is new, and little else", async () => {
    const text = textOf(numbered(100_000));
    const context = folderWith({ "a.log": text, "b.log.gz": gzipSync(text), "c.csv": "n\n1\n" });
    let bytes = 0;
    const round = enumeratorWith(context, (store) => ({
      async open(file) {
        const handle = await store.open(file);
        const read = async (...args) => {
          bytes += args[2];
          return handle.read(...args);
        };
        return { ...handle, read };
      },
    }));
    await round();
    bytes = 0;
    fs.renameSync(join(context.directory, "b.log.gz"), join(context.directory, "b.log.1.gz"));
    expect([await round(), bytes]).toEqual([[], 0]);
    fs.appendFileSync(join(context.directory, "a.log"), "more\n");
    expect(await round()).toEqual(["a.log"]);
    expect(bytes).toBeLessThan(text.length / 20);
  });
});
