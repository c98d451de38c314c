import { linkSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fileSink, fileSource } from "../../src/index.ts";
import { openStorage } from "../../src/storage/open.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";
import { committed, project } from "../support/files.ts";
import { defines, millrace } from "../support/processes.ts";

const ROW = '{"n":1}\n';
const OLD = ["lake/data/part-old.jsonl", "lake/data/day=1/part-old.jsonl"];
const JOB = `import { defineJob, fileSink, fileSource } from "millrace";
  export default defineJob("rewrite", (job) =>
    job.read("in", fileSource(job.args.from, { watch: job.args.watch === "yes" })).write("out", fileSink(job.args.to, { ifExists: "overwrite" })));`;

function lake(): string {
  const others = ["lake/data/raw/a.jsonl", "lake/data/input.ndjson", "lake/data2/part-old.jsonl", "fresh/a.jsonl"];
  const root = project({ "job.ts": JOB, ...Object.fromEntries([...OLD, ...others].map((name) => [name, ROW])) });
  for (const folder of ["picked", "nested", "copy"]) mkdirSync(`${root}/${folder}`);
  symlinkSync("lake/data", `${root}/link`);
  symlinkSync(`../${OLD[0]}`, `${root}/picked/a.jsonl`);
  symlinkSync("../lake", `${root}/nested/inner`);
  linkSync(`${root}/${OLD[0]}`, `${root}/copy/a.jsonl`);
  return root;
}

/** Takes an overwriting sink through one attempt of a job that reads `from`. */
async function rewrite(directory: string, from: string, to: string) {
  const sink = fileSink(to, { ifExists: "overwrite" });
  const context = {
    id: "out",
    runId: "a",
    attempt: 1,
    subtask: 0,
    directory,
    inputFiles: [fileSource(from).readsFiles],
  };
  await sink.check(context);
  const writer = await sink.open(context);
  await writer.write([{ n: 1 }]);
  await sink.commit(await writer.flush(), context);
}

const everything = (root: string) => readdirSync(`${root}/lake`, { recursive: true }).sort();

test.each([
  ["lake/data", "lake/data"],
  ["./lake/../lake/data/", "ROOT/lake/data"],
  ["lake", "lake/data"],
  ["lake/data/day=1", "lake/data"],
  [OLD[0], "lake/data"],
  ["l*/**/part-*.jsonl", "lake/data"],
  ["{fresh,lake/data}/*.jsonl", "lake/data"],
  ["link", "lake/data"],
  ["lake/data", "link"],
  ["picked", "lake/data"],
  ["nested", "lake/data"],
  ["fresh", "fresh/out"],
])("a job that reads %s may not overwrite %s", async (from, to) => {
  const root = lake();
  const before = everything(root);
  await expect(rewrite(root, from, to.replace("ROOT", root))).rejects.toMatchObject({ code: "OUTPUT_IS_INPUT" });
  expect(everything(root)).toEqual(before);
});

test.each(["lake/data/raw", "lake/data/input.ndjson", "lake/data/*.ndjson", "lake/data2", "copy"])(
  "a job that reads %s, which overwriting leaves alone, runs",
  async (from) => {
    const root = lake();
    await rewrite(root, from, "lake/data");
    expect(committed(`${root}/lake/data`)).toEqual([{ n: 1 }]);
    expect(everything(root)).not.toContain("data/part-old.jsonl");
  },
);

test("a job may not overwrite the folder that it watches", async () => {
  const cwd = lake();
  const before = everything(cwd);
  const args = ["from=lake/data", "to=link", "watch=yes"].flatMap((arg) => ["--arg", arg]);
  const { code, stderr } = await millrace(["run", "job.ts", ...args], { cwd });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/would delete .*part-old.jsonl, which this job reads/)]);
  expect(everything(cwd)).toEqual(before);
});

describeWith(["minio"], "on S3", () => {
  let minio: Minio;
  beforeAll(async () => {
    minio = await startMinio();
  });
  afterAll(() => minio.stop());

  test("a job may not overwrite the objects that it reads, and may overwrite their neighbours", async () => {
    const [cwd, bucket] = [lake(), `s3://${minio.bucket}`];
    for (const key of [...OLD, "lake/data2/part-old.jsonl"])
      await openStorage(minio.settings).write(`${bucket}/${key}`, Buffer.from(ROW));
    const run = (from: string) =>
      millrace(
        ["run", "job.ts", "--arg", `from=${from}`, "--arg", `to=${bucket}/lake/data`, ...defines(minio.settings)],
        { cwd },
      );
    for (const from of [`s3a://${minio.bucket}//lake/`, `${bucket}/*/data/day=?/*.jsonl`])
      expect((await run(from)).stderr, from).toMatch(/which this job reads/);
    expect((await minio.keys("lake/data/")).sort()).toEqual(OLD.toSorted());
    expect((await run(`${bucket}/lake/data2`)).code).toBe(0);
  });
});
