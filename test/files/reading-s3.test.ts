import { gzipSync } from "node:zlib";
import { parquetWriteBuffer } from "hyparquet-writer";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { fileSource } from "../../src/connectors/file-source/index.ts";
import { createFileSource } from "../../src/connectors/file-source/source.ts";
import { failure, folderWith, readAll, readSplit } from "../../src/connectors/file-source/test-support.ts";
import { WatchedJob } from "../../src/connectors/file-source/watch/test-support.ts";
import { LIMITS } from "../../src/formats/format.ts";
import { openS3Client, type S3Client } from "../../src/storage/s3-client.ts";
import { S3_LIMITS, s3Options } from "../../src/storage/s3-options.ts";
import { checkSource } from "../../src/testing/check-source.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";
import { faultyProxy } from "../support/faulty-proxy.ts";
import { committed, project } from "../support/files.ts";
import { defines, start, until } from "../support/processes.ts";

describeWith(["minio"], "fileSource on MinIO", () => {
  let minio: Minio;
  let client: S3Client;
  const put = (Key, content) => client.putObject({ Bucket: minio.bucket, Key, Body: Buffer.from(content) });
  const url = (key) => `s3://${minio.bucket}/${key}`;
  const contextWith = (settings = {}) => ({ ...folderWith(), options: { ...minio.settings, ...settings } });

  async function proxied() {
    const proxy = await faultyProxy(minio.port);
    onTestFinished(proxy.close);
    return [proxy, contextWith({ "s3.endpoint": `http://127.0.0.1:${proxy.port}` })];
  }

  beforeAll(async () => {
    minio = await startMinio();
    client = await openS3Client(s3Options(minio.settings), S3_LIMITS, url(""));
    await put("in/a b+é.jsonl", "1\n2\n3\n4\n");
    await put("in/deep/b.csv.gz", gzipSync("n\n5\n"));
    await put("in/deep/c.parquet", parquetWriteBuffer({ columnData: [{ name: "n", data: [6, 7] }], rowGroupSize: 1 }));
    for (const key of ["in/_SUCCESS", "in/.hidden/d.jsonl", "in-2/e.jsonl"]) await put(key, "8\n");
    await put("in/folder/", "");
  });
  afterAll(async () => {
    client?.destroy();
    await minio?.stop();
  });

  test.each([
    ["in/a b+é.jsonl", {}, [1, 2, 3, 4]],
    ["in", {}, [1, 2, 3, 4, { n: 5 }, { n: 6 }, { n: 7 }]],
    ["in*/*.jsonl", {}, [8, 1, 2, 3, 4]],
    ["**/*.{gz,parquet}", {}, [{ n: 5 }, { n: 6 }, { n: 7 }]],
    ["in/deep/", { watch: true }, [{ n: 5 }, { n: 6 }, { n: 7 }]],
  ])("%s with %j gives its records", async (key, options, expected) => {
    expect(await checkSource(fileSource(url(key), options), { options: minio.settings })).toEqual(expected);
  });

  test("a split fetches its own range, and a bad record in it has its line", async () => {
    await put("long.jsonl", `${`"${"x".repeat(97)}"\n`.repeat(5_000)}oops\n`);
    const [proxy, context] = await proxied();
    const source = createFileSource(url("long.jsonl"), {}, { ...LIMITS, splitBytes: 200_000, readBytes: 4_096 });
    const splits = await source.splits(context);
    proxy.record();
    expect((await readSplit(source, splits[1], undefined, context)).records).toHaveLength(2_000);
    expect(/range: bytes=(\d+)/i.exec(proxy.recorded())[1]).toBe("199999");
    expect(await failure(readSplit(source, splits[2], undefined, context))).toMatch(/long\.jsonl:5001 is not valid/);
  });

  test("a watcher starts on nothing, and finds what appears, is rewritten or is renamed", async () => {
    const source = fileSource(url("later"), { watch: true });
    expect(await source.splits(contextWith())).toEqual([]);
    await put("later/a.txt", "x");
    const job = new WatchedJob(() => source, contextWith());
    expect([await job.step(), await job.step()]).toEqual([["x"], []]);
    await put("later/b.txt", "x");
    expect(await job.step()).toEqual(["x"]);
    await put("later/a.txt", "y");
    expect(await job.step()).toEqual(["y"]);
    await put("later/c.txt", "y\nz\n");
    await client.deleteObject({ Bucket: minio.bucket, Key: "later/a.txt" });
    expect(await job.step()).toEqual(["z"]);
  });

  test.each([
    ["s3://absent/a.csv", {}, "STORAGE_BUCKET_MISSING", "s3://absent/a.csv"],
    ["s3://millrace/absent.csv", {}, "INPUT_NOT_FOUND", "s3://millrace/absent.csv"],
    ["s3://millrace/in/*.tsv", {}, "INPUT_NOT_FOUND", "in/*.tsv"],
    ["s3://millrace/in", { "s3.secret-key": "mistyped" }, "STORAGE_DENIED", "SignatureDoesNotMatch"],
  ])("%s with %j is named, and not tried again", async (path, settings, code, words) => {
    const error = { code, retry: "never", message: expect.stringContaining(words) };
    await expect(readAll(fileSource(path), contextWith(settings))).rejects.toMatchObject(error);
  });

  test("an outage is tried again, and reading goes on from its position", async () => {
    const [proxy, context] = await proxied();
    const source = fileSource(url("in/*.jsonl"));
    const [split] = await source.splits(context);
    proxy.set("refuse");
    const error = { code: "STORAGE_UNAVAILABLE", retry: "always" };
    await Promise.all(
      [source.splits(context), readSplit(source, split, 4, context)].map((work) =>
        expect(work).rejects.toMatchObject(error),
      ),
    );
    proxy.set("none");
    expect((await readSplit(source, split, 4, context)).records).toEqual([3, 4]);
  });

  test("a job waits out an outage, and loses and repeats nothing", async () => {
    const [proxy, { options }] = await proxied();
    const cwd = project({
      "job.ts": `import { defineJob, fileSink, fileSource } from "millrace";
        export default defineJob("s3", (job) => {
          job.read("in", fileSource("${url("inbox")}", { watch: "50ms" })).write("out", fileSink("out"));
        });`,
    });
    const settings = { ...options, "parallelism.default": 1, "execution.checkpointing.interval": "100ms" };
    const job = start(["run", "job.ts", ...defines(settings)], { cwd });
    await put("inbox/a.txt", "before");
    await until("a record is committed", () => committed(`${cwd}/out`).length > 0);
    proxy.set("refuse");
    await put("inbox/b.txt", "during");
    await until("the outage is told", () => job.stderr.includes("Restart 1: Cannot"));
    proxy.set("none");
    await until("the job has caught up", () => committed(`${cwd}/out`).includes("during"));
    expect(committed(`${cwd}/out`).sort()).toEqual(["before", "during"]);
  });

  test("an object that was replaced is named", async () => {
    await put("replaced.jsonl", "1\n");
    const source = fileSource(url("replaced.jsonl"));
    const [split] = await source.splits(contextWith());
    await put("replaced.jsonl", "2\n");
    expect(await failure(readSplit(source, split, undefined, contextWith()))).toMatch(/^FILE_CHANGED.*rewritten/);
  });
});
