import { readdirSync, readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { DuckDBInstance } from "@duckdb/node-api";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fileSink } from "../../src/index.ts";
import { openStorage } from "../../src/storage/open.ts";
import { checkSink } from "../../src/testing/index.ts";
import { type Minio, startMinio } from "../services/minio-server.ts";
import { describeWith } from "../services/programs.ts";
import { parseLines, project } from "../support/files.ts";
import { startHaCluster } from "../support/ha.ts";
import { until } from "../support/processes.ts";

const partsIn = (folder: string) =>
  (readdirSync(folder, { recursive: true }) as string[]).filter((name) => /(^|\/)part-/.test(name)).sort();

/** Takes the sink through one attempt, with a batch at a time. */
async function write(options, batches: unknown[][], { root = project(), runId = "a", between = async () => {} } = {}) {
  const sink = fileSink("out", options);
  const context = { id: "out", runId, attempt: 1, subtask: 0, directory: root };
  await sink.check(context);
  const writer = await sink.open(context);
  for (const batch of batches) {
    await writer.write(batch);
    await between();
  }
  await sink.commit(await writer.flush(), context);
  const folder = `${root}/out`;
  return {
    root,
    folder,
    parts: partsIn(folder),
    bytes: partsIn(folder).map((name) => readFileSync(`${folder}/${name}`)),
  };
}

async function duck(query: string) {
  return (await (await (await DuckDBInstance.create()).connect()).runAndReadAll(query)).getRowObjectsJS();
}

test("CSV and TSV keep every value, and text stays text in a spreadsheet", async () => {
  const records = [
    { "=name": 'a,"b"\nc', n: -1.5, more: { x: [1n] } },
    { "=name": "=1+1", n: 9007199254740993n, more: new Date(0) },
    { "=name": "", n: null, more: "x;@SUM(A1)" },
  ];
  const lines = [
    `'=name,n,more`,
    `"a,""b""\nc",-1.5,"{""x"":[""1""]}"`,
    `'=1+1,9007199254740993,1970-01-01T00:00:00.000Z`,
    `"",,"x;@SUM(A1)"`,
  ];
  expect(`${(await write({ format: "csv" }, [records.slice(0, 1), records.slice(1)])).bytes}`).toBe(
    `${lines.join("\n")}\n`,
  );
  const tsv = await write({ format: "tsv", columns: ["n", "=name"], escapeFormulas: false }, [records.slice(1)]);
  expect([tsv.parts[0].slice(-4), `${tsv.bytes}`]).toEqual([".tsv", 'n\t=name\n9007199254740993\t=1+1\n\t""\n']);
  const late = await write({ format: "csv" }, [
    [{ a: null }, { a: "x\ny" }],
    [{ b: "-12.500" }],
    [{ a: "true", c: 2 }],
  ]);
  expect(`${late.bytes}`).toBe('a,b,c\n,,\n"x\ny",,\n,"-12.500",\n"true",,2\n');
  await expect(write({ format: "text" }, [["two\nlines"]])).rejects.toMatchObject({ code: "BAD_OUTPUT" });
});

test("a gzip file that was written in pieces is read whole", async () => {
  const batches = Array.from({ length: 10 }, (_, batch) =>
    Array.from({ length: 2000 }, (_, n) => `${batch} ${n} ${"x".repeat(50)}`),
  );
  const { bytes, folder } = await write({ format: "text", compression: "gzip" }, batches);
  expect(gunzipSync(bytes[0]).toString()).toBe(`${batches.flat().join("\n")}\n`);
  expect(await duck(`SELECT count(*) n FROM read_csv('${folder}/*.txt.gz', header = false)`)).toEqual([{ n: 20_000n }]);
});

test.each([undefined, "gzip"])("DuckDB reads our Parquet, with compression %s", async (compression) => {
  const record = (n: number) => ({
    n,
    big: 2n ** 62n + BigInt(n),
    text: n % 2 ? `é${"x".repeat(200)}` : null,
    flag: n > 0,
    at: new Date(n),
    bytes: Buffer.of(n),
    nested: { list: [n] },
  });
  const batches = Array.from({ length: 20 }, (_, batch) =>
    Array.from({ length: 2000 }, (_, n) => record(batch * 2000 + n)),
  );
  const { folder } = await write({ format: "parquet", compression }, batches);
  const expected = batches.flat().map((each) => ({ ...each, nested: JSON.stringify(each.nested) }));
  const rows = await duck(`FROM '${folder}/*.parquet'`);
  expect([rows.length, rows.slice(0, 2), rows.at(-1)]).toEqual([40_000, expected.slice(0, 2), expected.at(-1)]);
  expect(
    (await duck(`SELECT num_row_groups FROM parquet_file_metadata('${folder}/*.parquet')`))[0].num_row_groups,
  ).toBeGreaterThan(1n);
});

test("Parquet columns take the types that are given, and refuse a value that would be damaged", async () => {
  const options = { format: "parquet", columns: { id: "int64", small: "int32", start: "timestamp" } };
  const { folder } = await write(options, [[{ id: 1, small: 2n, start: 1000, other: 1 }, {}]]);
  expect(await duck(`FROM '${folder}/*.parquet'`)).toEqual([
    { id: 1n, small: 2, start: new Date(1000) },
    { id: null, small: null, start: null },
  ]);
  for (const record of [{ id: 1.5 }, { small: 2 ** 31 }, { id: 2n ** 63n }, { start: "soon" }])
    await expect(write(options, [[record]])).rejects.toThrow(/does not fit/);
});

test("no value leads out of its partition's folder, and DuckDB reads each back", async () => {
  const values = ["../../escape", "..", "/etc", "a\\b", "_hidden", ".", "é %2F=", "nul\0", null];
  const options = { partitionBy: "where", partitionByTime: { of: (record) => record.at, every: "hour" } };
  const { root, folder, parts } = await write(options, [
    values.map((where, n) => ({ where, n, at: "2001-01-31T09:30:00Z" })),
  ]);
  expect(readdirSync(root)).toEqual(["out"]);
  expect(parts).toEqual(
    values.map(() => expect.stringMatching(/^date=2001-01-31\/hour=09\/where=[\w%.-]+\/part-[^/]+$/)),
  );
  const rows = await duck(
    `SELECT "where" FROM read_json('${folder}/**/part-*', columns = {n: 'INT'}, hive_partitioning = true) ORDER BY n`,
  );
  expect(rows.map(({ where }) => where)).toEqual(values);

  await expect(write(options, [[{ where: "x".repeat(300), at: 0 }]])).rejects.toMatchObject({ code: "BAD_PARTITION" });
  await expect(write(options, [[{ were: 1, at: 0 }]])).rejects.toThrow(/"where".*undefined/);
  await expect(write(options, [[{ where: 1, at: 0 }]], { root, runId: "b" })).rejects.toMatchObject({
    code: "OUTPUT_EXISTS",
  });
  expect(
    (await write({ ...options, ifExists: "overwrite" }, [[{ where: 1, at: 0 }]], { root, runId: "b" })).parts,
  ).toHaveLength(1);
});

test("files roll by size and by age, and each of many partitions gets one file", async () => {
  const batches = Array.from({ length: 10 }, (_, batch) =>
    Array.from({ length: 100 }, (_, n) => ({ n: 1000 + batch * 100 + n })),
  );
  const bySize = await write({ maxFileSize: "2kb" }, batches);
  expect([bySize.parts.length, parseLines(bySize.bytes.join(""))]).toEqual([5, batches.flat()]);
  const between = async () => {
    const startMs = performance.now();
    await until("the file is old", () => performance.now() > startMs + 2);
  };
  expect((await write({ maxFileAge: 1 }, batches.slice(0, 3), { between })).parts).toHaveLength(3);
  const many = await write({ partitionBy: ({ n }) => ({ rest: n % 150 }) }, batches.slice(0, 3));
  expect(many.parts).toHaveLength(150);
  expect(parseLines(many.bytes.join("")).sort((a, b) => a.n - b.n)).toEqual(batches.slice(0, 3).flat());
});

describeWith(["minio"], "on S3", () => {
  let minio: Minio;
  beforeAll(async () => {
    minio = await startMinio();
  });
  afterAll(() => minio.stop());
  const read = async (prefix: string) => {
    const storage = openStorage(minio.settings);
    const keys = (await minio.keys(prefix)).filter((key) => key.includes("/part-"));
    return (await Promise.all(keys.map((key) => storage.read(`s3://${minio.bucket}/${key}`)))).flatMap((bytes) =>
      parseLines(Buffer.from(bytes).toString()),
    );
  };

  test("the sink conforms, with partitions", async () => {
    const sink = fileSink(`s3://${minio.bucket}/conform é+`, { partitionBy: ({ n }) => ({ odd: `${n % 2} é+` }) });
    await checkSink(sink, { record: (n) => ({ n }), read: () => read("conform é+/"), options: minio.settings });
  });

  test("each of many partitions gets one object", async () => {
    const sink = fileSink(`s3://${minio.bucket}/many`, { partitionBy: ({ n }) => ({ rest: n % 140 }) });
    const context = { id: "out", runId: "a", attempt: 1, subtask: 0, options: minio.settings };
    const writer = await sink.open(context);
    for (const from of [0, 140]) await writer.write(Array.from({ length: 140 }, (_, n) => ({ n: from + n })));
    await sink.commit(await writer.flush(), context);
    expect([(await minio.keys("many/")).length, new Set((await read("many/")).map(({ n }) => n)).size]).toEqual([
      140, 280,
    ]);
  });

  test("a job writes every record once through the loss of a worker and of the leader, and a rescale", async () => {
    const cluster = await startHaCluster({ "high-availability.type": "local", ...minio.settings });
    const client = await cluster.connect();
    const job = project({
      "job.ts": `import { defineJob, fileSink, generate } from "millrace";
        export default defineJob("s3", (job) => job.read("n", generate((n) => n, { perSecond: 500 })).keyBy((n) => n % 7)
          .process("count", { state: () => 0, onRecord: (n, ctx) => [{ n, key: ctx.key, seen: ++ctx.state }] })
          .write("out", fileSink("s3://${minio.bucket}/job")));`,
    });
    const { jobId } = await client.submit(await client.upload(`${job}/job.ts`), { parallelism: 2 });
    const advances = async () => {
      const before = (await minio.keys("job/part-")).length;
      await until("more is committed", async () => (await minio.keys("job/part-")).length > before + 2);
    };
    await advances();
    process.kill((await client.cluster()).supervisors[0].slots[0].pid, "SIGKILL");
    await advances();
    (await cluster.leader()).kill();
    await advances();
    await client.rescale(jobId, 1);
    await advances();
    await client.stop(jobId, cluster.cwd);

    const [rows, { records }] = [await read("job/"), await client.status(jobId)];
    const distinct = (of) => new Set(rows.map(of)).size;
    expect([rows.length, distinct(({ n }) => n), distinct(({ key, seen }) => `${key} ${seen}`)]).toEqual([
      records.read,
      records.read,
      records.read,
    ]);
  });
});
