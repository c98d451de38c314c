// Random histories of two logs, on disk and on S3, against the lines that were written.
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createFileSource } from "../../src/connectors/file-source/source.ts";
import { folderWith } from "../../src/connectors/file-source/test-support.ts";
import { LONG_QUIET_MS } from "../../src/connectors/file-source/watch/patience.ts";
import { WatchedJob } from "../../src/connectors/file-source/watch/test-support.ts";
import { LIMITS } from "../../src/formats/format.ts";
import { openS3Client, type S3Client } from "../../src/storage/s3-client.ts";
import { S3_LIMITS, s3Options } from "../../src/storage/s3-options.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";

const FORMATS = {
  log: { header: "", line: (n) => `línea ${n}\n`, number: (record) => Number(/^línea (\d+)$/.exec(record)[1]) },
  jsonl: { header: "", line: (n) => `{"n":${n}}\n`, number: ({ n }) => n },
  csv: { header: "n,s\n", line: (n) => `${n},"a\nb"\n`, number: ({ n, s }) => s === "a\nb" && n },
};

const ACTIONS = ["append", "append", "pause", "rename", "copy", "compress", "move", "delete"];
const JOB_ACTIONS = ["round", "round", "read", "checkpoint", "crash"];
const histories = fc.record({
  extension: fc.constantFrom(...Object.keys(FORMATS)),
  glob: fc.boolean(),
  steps: fc.array(
    fc.record({
      action: fc.constantFrom(...ACTIONS, ...JOB_ACTIONS),
      log: fc.nat(1),
      count: fc.integer({ min: 1, max: 6 }),
      // Whether the job gets a look in the middle of the action.
      look: fc.boolean(),
    }),
    { minLength: 10, maxLength: 40 },
  ),
});

async function play({ extension, glob, steps }, root, context, place) {
  const { header, line, number } = FORMATS[extension];
  const input = glob ? `${root}/*.${extension}` : root;
  const limits = { ...LIMITS, readBytes: 32 };
  const job = new WatchedJob(() => createFileSource(input, { watch: true }, limits), { ...context, batchSize: 2 });
  const files = new Map<string, Buffer>();
  const logs = ["a", "b"].map((name) => ({ name: `${name}.${extension}`, old: [], unwritten: Buffer.alloc(0) }));
  let written = 0;

  async function put(name, bytes) {
    await place.put(name, bytes, files.get(name));
    files.set(name, bytes);
  }
  async function remove(name) {
    files.delete(name);
    await place.remove(name);
  }
  async function rename(from, to) {
    files.set(to, files.get(from));
    await place.rename(from, to, files.get(from));
    files.delete(from);
  }
  async function append(log, count, kept = 0) {
    const lines = Array.from({ length: count }, () => line(written++)).join("");
    const before = files.get(log.name)?.length ? files.get(log.name) : Buffer.from(header);
    const all = Buffer.concat([before, log.unwritten, Buffer.from(lines)]);
    log.unwritten = all.subarray(all.length - kept);
    await put(log.name, all.subarray(0, all.length - kept));
  }
  async function makeRoom(log) {
    await append(log, 1);
    for (let age = log.old.length; age > 0; age--) {
      const name = log.old[age - 1];
      log.old[age] = name.replace(/\.\d+/, `.${age + 1}`);
      await rename(name, log.old[age]);
    }
    log.old[0] = `${log.name}.1`;
  }

  for (const log of logs) await append(log, 1);
  await job.round();
  job.checkpoint();
  for (const { action, log: index, count, look } of steps) {
    const log = logs[index];
    const maybeLook = () => look && job.round(100);
    if (action === "append") await append(log, count);
    else if (action === "pause") await append(log, 1, place.whole ? 0 : count);
    else if (action === "rename" || action === "copy") {
      await makeRoom(log);
      if (action === "rename") await rename(log.name, log.old[0]);
      else await put(log.old[0], files.get(log.name));
      await maybeLook();
      await put(log.name, Buffer.alloc(0));
    } else if (action === "compress") {
      const age = log.old.findLastIndex((name) => !name.endsWith(".gz"));
      if (age < 0) continue;
      const [name, packed] = [log.old[age], gzipSync(files.get(log.old[age]))];
      for (const length of place.whole ? [packed.length] : [count * 4, packed.length]) {
        await put(`${name}.gz`, packed.subarray(0, length));
        await maybeLook();
      }
      await remove(name);
      log.old[age] = `${name}.gz`;
    } else if (action === "move" && log.old.length === 0 && files.has(log.name)) {
      const name = `x${log.name}`;
      await rename(log.name, name);
      log.name = name;
    } else if (action === "delete" && log.old.length > 0) {
      // Only what a checkpoint has passed may go.
      await job.step(100);
      job.checkpoint();
      await remove(log.old.pop());
    } else if (action === "round") await job.round(100);
    else if (action === "read") await job.read(count);
    else if (action === "checkpoint") job.checkpoint();
    else if (action === "crash") await job.crash();
  }

  for (const log of logs) await append(log, 1);
  await job.step();
  await job.step(LONG_QUIET_MS);
  expect(job.records.map(number).sort((a, b) => a - b)).toEqual(Array.from({ length: written }, (_, n) => n));
  expect(job.holds).toBe(false);
  expect(job.state.files.map(({ path }) => path.split("/").at(-1)).sort()).toEqual([...files.keys()].sort());
}

test("every line counts once, through appends, pauses, rotations, compressions, deletions and crashes", async () => {
  const property = fc.asyncProperty(histories, async (history) => {
    const context = folderWith({ "in/.keep": "" });
    const at = (name) => join(context.directory, "in", name);
    await play(history, "in", context, {
      put: (name, bytes, before) =>
        before && bytes.length >= before.length
          ? fs.appendFileSync(at(name), bytes.subarray(before.length))
          : fs.writeFileSync(at(name), bytes),
      rename: (from, to) => fs.renameSync(at(from), at(to)),
      remove: (name) => fs.rmSync(at(name)),
    });
  });
  await fc.assert(property, { seed: 11, numRuns: 30, endOnFailure: true });
});

describeWith(["minio"], "on MinIO", () => {
  let minio: Minio;
  let client: S3Client;
  beforeAll(async () => {
    minio = await startMinio();
    client = await openS3Client(s3Options(minio.settings), S3_LIMITS, `s3://${minio.bucket}`);
  });
  afterAll(async () => {
    client?.destroy();
    await minio?.stop();
  });

  test("every line counts once, as logs are uploaded again, rotated and compressed", async () => {
    let runs = 0;
    const property = fc.asyncProperty(histories, async (history) => {
      const folder = `run-${runs++}`;
      const at = (name) => ({ Bucket: minio.bucket, Key: `${folder}/${name}` });
      const put = (name, Body) => client.putObject({ ...at(name), Body });
      const remove = (name) => client.deleteObject(at(name));
      const rename = (from, to, bytes) => put(to, bytes).then(() => remove(from));
      const context = { ...folderWith(), options: minio.settings };
      await play(history, `s3://${minio.bucket}/${folder}`, context, { whole: true, put, rename, remove });
    });
    await fc.assert(property, { seed: 11, numRuns: 5, endOnFailure: true });
  });
});
