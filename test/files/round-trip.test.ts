// What a file sink writes comes back as it was written: in a job, in SQL, and in other programs.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { folderWith, readAll } from "../../src/connectors/file-source/test-support.ts";
import { fileSink, fileSource } from "../../src/index.ts";
import { Random } from "../chaos/random.ts";
import { DATAFRAMES_PYTHON } from "../services/install.ts";
import { describeWith } from "../services/programs.ts";
import { fileTable, sqlCluster } from "../sql/support.ts";
import { project } from "../support/files.ts";

/** `checkpoints` has, for each checkpoint, a batch for each subtask. */
async function write(directory: string, folder: string, options, checkpoints: unknown[][][]) {
  const sink = fileSink(folder, options);
  const contexts = checkpoints[0].map((_, subtask) => ({ id: "out", runId: "a", attempt: 1, subtask, directory }));
  const writers = await Promise.all(contexts.map((context) => sink.open(context)));
  for (const [index, batches] of checkpoints.entries()) {
    const pending = [];
    for (const [at, writer] of writers.entries()) {
      for (const record of batches[at]) await writer.write([record]);
      pending.push(await (index < checkpoints.length - 1 ? writer.hold() : writer.flush()));
    }
    for (const [at, own] of pending.entries()) if (own) await sink.commit(own, contexts[at]);
  }
  await sink.finish(contexts[0]);
}

const inJob = (directory: string, path: string) => readAll(fileSource(path), { ...folderWith(), directory });

const TEXTS = [
  "007",
  "12",
  "-12.500",
  "1,5",
  "1e3",
  "true",
  "NaN",
  "NA",
  "null",
  "",
  " a ",
  'say "hi"',
  "a\r\nb",
  "é;\t/%=",
  "#",
  "Total",
  "13/02/2024",
];
const KINDS = {
  STRING: TEXTS,
  DOUBLE: [0, -1.5, 1.234, 0.1 + 0.2, 1e-7, 1e21, 20240131, 12],
  BIGINT: [0, -7, 45322, Number.MAX_SAFE_INTEGER],
  BOOLEAN: [true, false],
};
const NAMES = ["day", "month", "a b", "é", "Note"];

test("random tables in each format, partitioned or not, are read back alike in all three ways", async () => {
  const { rows, cwd } = await sqlCluster({}, { "taskmanager.numberOfTaskSlots": 1 });
  for (let seed = 0; seed < 24; seed++) {
    const random = new Random(seed);
    const below = (count: number) => random.between(0, count);
    const pick = (among) => among[below(among.length)];
    const format = ["jsonl", "csv", "tsv", "parquet"][seed % 4];
    const columns = NAMES.slice(below(4)).map((name) => {
      const type = pick(Object.keys(KINDS));
      return { name, type, values: [pick(KINDS[type]), pick(KINDS[type]), pick(KINDS[type])], from: below(12) };
    });
    const partitionBy = columns.slice(0, Math.floor(seed / 4) % 3).map(({ name }) => name);
    const records = Array.from({ length: 24 }, (_, id) => {
      const present = columns.filter(({ name, from }) => id >= from || partitionBy.includes(name));
      const draw = ({ values, from }) => (id === 23 ? values[0] : id < from ? null : pick([...values, null]));
      return { id, ...Object.fromEntries(present.map((column) => [column.name, draw(column)])) };
    });
    const options = {
      format,
      partitionBy: partitionBy.length > 0 ? partitionBy : undefined,
      compression: pick([undefined, "gzip"]),
      keepOpen: pick([true, false]),
    };
    const folder = `out${seed}`;
    const checkpoints = [0, 8, 16].map((at) => [records.slice(at, at + 4), records.slice(at + 4, at + 8)]);
    await write(cwd, folder, options, checkpoints);

    const filled = (all) =>
      all
        .map((row) => ({ ...Object.fromEntries(columns.map(({ name }) => [name, null])), ...row }))
        .sort((a, b) => a.id - b.id);
    const declared = ["id BIGINT", ...columns.map(({ name, type }) => `\`${name}\` ${type}`)];
    const more = `, 'csv.ignore-first-line' = 'true'`;
    const table = fileTable(folder, { jsonl: "json", tsv: "csv" }[format] ?? format, format.endsWith("sv") ? more : "");
    await rows(`CREATE OR REPLACE TEMPORARY TABLE t (${declared}) ${table}`);
    const ways = { job: () => inJob(cwd, folder), from: () => rows(`FROM '${folder}'`), table: () => rows("FROM t") };
    for (const [way, read] of Object.entries(ways))
      expect.soft(await read().then(filled, String), `seed ${seed}, ${format}, ${way}`).toEqual(filled(records));
  }
});

test("a folder never takes the place of a Parquet record's own field", async () => {
  const root = project();
  const date = new Date("2024-01-31T09:30:00Z");
  const record = { date, hour: 9, country: "de", month: "01", big: 2n ** 62n };
  await write(
    root,
    "out",
    {
      format: "parquet",
      partitionByTime: { of: (own) => own.date, every: "hour" },
      partitionBy: ({ country, month, big }) => ({ country: country.toUpperCase(), month, big }),
    },
    [[[record]]],
  );
  expect(await inJob(root, "out")).toEqual([{ ...record, date_partition: "2024-01-31", country_partition: "DE" }]);
  await write(root, "alone", { format: "parquet", partitionBy: "city" }, [[[{ city: "Oslo" }]]]);
  expect(await inJob(root, "alone")).toEqual([{ city: "Oslo", city_partition: "Oslo" }]);
});

test("subtasks that disagree on a Parquet column's type fail ahead of the checkpoint", async () => {
  const work = write(project(), "out", { format: "parquet" }, [[[{ a: 1 }], [{ a: "x" }]]]);
  await expect(work).rejects.toThrow(/"a" has the type double in some files .* and string in others/);
});

const READERS = `
import glob, json, pandas, polars, pyarrow.parquet
def records(frame): return json.loads(frame.to_json(orient="records", date_format="iso"))
read = {}
for folder in ["plain", "by-city", "by-day"]:
    read["pandas " + folder] = records(pandas.read_parquet(folder))
    read["pyarrow " + folder] = pyarrow.parquet.read_table(folder).to_pylist()
    read["polars " + folder] = polars.read_parquet(folder).to_dicts()
read["pandas csv"] = records(pandas.concat(pandas.read_csv(name) for name in glob.glob("csv/*/*.csv")))
print(json.dumps(read, default=str))
`;

describeWith(["dataframes"], "in pandas, pyarrow and Polars", () => {
  test("every record comes back, though one subtask never saw a column's type", async () => {
    const root = project();
    const [first, second] = [
      { id: 1, city: "Bern é/", date: "2024-01-31T09:30:00Z", tip: null, never: null },
      { note: "late", tip: 2.5, id: 2, city: "Oslo", date: "2024-02-01T17:45:00Z", never: null },
    ];
    const apart = [[[first], [second]]];
    const partitionByTime = { of: ({ date }) => date, every: "day" };
    await write(root, "plain", { format: "parquet" }, apart);
    await write(root, "by-city", { format: "parquet", partitionBy: "city" }, apart);
    await write(root, "by-day", { format: "parquet", partitionByTime }, apart);
    await write(root, "csv", { format: "csv", partitionBy: "city" }, apart);

    const read = JSON.parse(execFileSync(DATAFRAMES_PYTHON, ["-c", READERS], { cwd: root, encoding: "utf8" }));
    expect(Object.keys(read)).toHaveLength(10);
    for (const [reader, rows] of Object.entries(read))
      expect(
        rows.sort((a, b) => a.id - b.id),
        reader,
      ).toMatchObject([{ ...first, note: null }, second]);
  });
});
