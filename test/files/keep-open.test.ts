// A file sink that keeps its files open across checkpoints shows each record once, however the job ends.
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { folderWith, readAll } from "../../src/connectors/file-source/test-support.ts";
import { fileSink, fileSource } from "../../src/index.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";
import { sqlCluster } from "../sql/support.ts";
import { QUICK } from "../support/cluster.ts";
import { project } from "../support/files.ts";
import { until } from "../support/processes.ts";

const range = (count: number) => Array.from({ length: count }, (_, n) => n);

function output(folder: string, sinkOptions, options = {}) {
  const read = async () => (await readAll(fileSource(folder), { ...folderWith(), options })).sort((a, b) => a.n - b.n);
  return {
    read,
    numbers: async () => (await read()).map(({ n }) => n),
    attempt(attempt: number, changes = {}) {
      const sink = fileSink(folder, { keepOpen: true, ...sinkOptions, ...changes });
      const context = { id: "out", runId: "a", attempt, subtask: 0, directory: "/", options };
      let writer: Awaited<ReturnType<typeof sink.open>>;
      return {
        commit: (pending) => sink.commit(pending, context),
        async recover(...listed) {
          for (const pending of listed) await sink.commit(pending, context);
          await sink.sweep(context);
        },
        async checkpoint(...records) {
          writer ??= await sink.open(context);
          if (records.length > 0) await writer.write(records);
          return structuredClone(await writer.hold());
        },
        end: () => writer.flush(),
        close: () => writer.close(),
        finish: () => sink.finish(context),
      };
    },
  };
}

async function survivesACrash({ attempt, numbers }: ReturnType<typeof output>, names: () => Promise<string[]>) {
  const first = attempt(1);
  await first.commit(await first.checkpoint({ n: 0 }));
  // The first of these is aborted, so the second lists both.
  const listed = [await first.checkpoint({ n: 1, late: null }), await first.checkpoint({ n: 2, late: true })];
  await first.checkpoint({ n: -1 });
  await first.close();
  expect((await names()).filter((name) => name.startsWith("part-"))).toEqual([]);
  await Promise.all([attempt(2).recover(...listed), attempt(3, { format: "text" }).recover(...listed)]);
  const last = attempt(4);
  await last.recover(...listed);
  expect(await numbers()).toEqual(range(3));
  for (const n of [3, 4]) await last.commit(await last.checkpoint({ n }));
  await last.commit(await last.end());
  await last.finish();
  expect(await numbers()).toEqual(range(5));
  expect((await names()).map((name) => name.slice(0, 5)).sort()).toEqual(["_SUCC", "part-", "part-"]);
}

test.each([{}, { format: "csv", compression: "gzip" }, { format: "parquet" }])(
  "with %o, a restart closes the open file as it was at the checkpoint",
  async (options) => {
    const folder = project();
    await survivesACrash(output(folder, options), async () => readdirSync(folder));
  },
);

test("an open file shows once it is large or old, also if no record follows", async () => {
  const large = output(project(), { maxFileSize: 20 });
  const writer = large.attempt(1);
  for (const n of range(4)) await writer.commit(await writer.checkpoint({ n }));
  expect(await large.numbers()).toEqual(range(3));

  const old = output(project(), { maxFileAge: "50ms" });
  const idle = old.attempt(1);
  await idle.commit(await idle.checkpoint({ n: 0 }));
  await until("the file shows", async () => {
    const pending = await idle.checkpoint();
    if (pending) await idle.commit(pending);
    return !pending;
  });
  expect(await old.numbers()).toEqual([0]);
});

test("values of every Parquet type are unchanged by a join, and their types outlast a restart", async () => {
  const { attempt, read } = output(project(), { format: "parquet" });
  const values = { big: 2n ** 62n, at: new Date(5), bytes: Uint8Array.of(255), text: "é", json: { a: [1] }, on: true };
  const first = attempt(1);
  await first.commit(await first.checkpoint({ n: 0 }));
  const listed = await first.checkpoint({ n: 1, ...values });
  await first.checkpoint({ n: 2, abandoned: 1 });
  const second = attempt(2);
  await second.recover(listed);
  await second.checkpoint({ n: 2 });
  await second.commit(await second.end());
  const nulls = Object.fromEntries(Object.keys(values).map((name) => [name, null]));
  expect((await read()).map(({ abandoned: _, ...rest }) => rest)).toEqual([
    { n: 0, ...nulls },
    { n: 1, ...values },
    { n: 2, ...nulls },
  ]);
  await expect(second.checkpoint({ n: 3, text: 1 })).rejects.toThrow(/does not fit .* string/);
});

test("a lost segment is an error, and a pending value without a version commits", async () => {
  const folder = project();
  const { attempt, numbers } = output(folder, {});
  const first = attempt(1);
  await first.checkpoint({ n: 0 });
  const listed = await first.checkpoint({ n: 1 });
  rmSync(`${folder}/${readdirSync(folder)[0]}`);
  await expect(attempt(2).recover(listed)).rejects.toMatchObject({ code: "OUTPUT_LOST" });
  await expect(first.commit({ ...listed, version: 3 })).rejects.toMatchObject({ code: "STATE_INCOMPATIBLE" });

  writeFileSync(`${folder}/.part-old.jsonl.pending`, '{"n":7}\n');
  await attempt(2).recover({ folder, parts: ["a=1/part-old.jsonl"] });
  expect(await numbers()).toEqual([7]);
});

const JOB = `import { defineJob, fileSink, generate } from "millrace";
  export default defineJob("open", (job) => job.read("n", generate((n) => n, { perSecond: 500 })).keyBy((n) => n % 7)
    .process("count", { state: () => 0, onRecord: (n, ctx) => [{ n, odd: n % 2, seen: ctx.key + " " + ++ctx.state }] })
    .write("out", fileSink(job.args.out, { format: "parquet", partitionBy: "odd", keepOpen: true, maxFileAge: "1h" })));`;

test("a job shows every record once through a savepoint, a crash, a rescale, a stop and a cancellation", async () => {
  const { client, cwd } = await sqlCluster({ "job.ts": JOB }, QUICK);
  const bundle = await client.upload(`${cwd}/job.ts`);
  for (const ending of ["stop", "cancel"]) {
    const out = `${cwd}/${ending}`;
    const { jobId } = await client.submit(bundle, { parallelism: 2, args: { out } });
    const advances = async () => {
      const before = (await client.status(jobId)).checkpoint?.id ?? 0;
      await until("checkpoints complete", async () => (await client.status(jobId)).checkpoint?.id > before + 3);
    };
    const { read } = output(out, {});
    await advances();
    if (ending === "stop") {
      expect(await read()).toEqual([]);
      await client.savepoint(jobId, cwd);
      expect((await read()).length).toBeGreaterThan(0);
      await advances();
      process.kill((await client.cluster()).supervisors[0].slots[0].pid, "SIGKILL");
      await advances();
      await client.rescale(jobId, 1);
      await advances();
      await client.stop(jobId, cwd);
    } else await client.cancel(jobId);
    await until("the job ends", async () => /^(FINISHED|CANCELL?ED)$/.test((await client.status(jobId)).state));
    const [rows, { records }] = [await read(), await client.status(jobId)];
    const distinct = (name: string) => new Set(rows.map((row) => row[name])).size;
    expect(rows.length).toBeGreaterThan(0);
    expect([distinct("n"), distinct("seen")]).toEqual([rows.length, rows.length]);
    if (ending === "stop") expect(rows).toHaveLength(records.read);
  }
});

describeWith(["minio"], "on S3", () => {
  let minio: Minio;
  beforeAll(async () => {
    minio = await startMinio();
  });
  afterAll(() => minio.stop());

  test("a restart closes the open object as it was at the checkpoint", async () => {
    await survivesACrash(output(`s3://${minio.bucket}/open`, { format: "parquet" }, minio.settings), async () =>
      (await minio.keys("open/")).map((key) => key.slice("open/".length)),
    );
  });
});
