// Tables that are kept by key, and files of the events that Debezium wrote.
import { describe, expect, test } from "vitest";
import { checkpoint, crash, runJob, sqlJob } from "../../src/testing/index.ts";
import { captured } from "../support/debezium.ts";
import { project } from "../support/files.ts";

const KEY = "PRIMARY KEY (id) NOT ENFORCED";
const LARGE =
  "id INT, n INT NOT NULL, note STRING, body STRING, blob BYTES, tags ARRAY<STRING>, counts ARRAY<INT>, doc STRING, codes ARRAY<STRING>";
const SIZES =
  "id, n, note, [length(body), octet_length(blob), length(tags[1]), len(counts), length(doc), len(codes)] AS sizes";
const NO_SIZES = new Array(6).fill(null);
const LAST_ROWS = [
  { id: 1, n: 11, note: "a", sizes: NO_SIZES },
  { id: 4, n: 20, note: "b", sizes: NO_SIZES },
  { id: 5, n: 51, note: null, sizes: [3000, 3000, 3000, 800, 3002, 200] },
];

const linesOf = (events) => events.map(({ value = "null" }) => `${value}\n`).join("");
const event = (op: string, row: object) => ({ value: JSON.stringify({ op, [op === "d" ? "before" : "after"]: row }) });

/** The rows that the changes leave, by id. It throws at a delete of a row that is not there. */
function rowsOf(changes) {
  const rows = [];
  for (const { kind, row } of changes) {
    if (kind === "insert") rows.push(row);
    else
      expect(
        rows.splice(
          rows.findIndex(({ id }) => id === row.id),
          1,
        ),
      ).toEqual([row]);
  }
  return rows.sort((a, b) => Number(a.id) - Number(b.id));
}

async function select(columns: string, events, list = "*", options = "") {
  const directory = project(Array.isArray(events) ? { "in/events.json": linesOf(events) } : events);
  const script = `CREATE TABLE t (${columns}) WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'debezium-json' ${options});
    SELECT ${list} FROM t`;
  return rowsOf((await runJob(sqlJob(script), { directory, parallelism: 3 })).outputs.result);
}

const SKIPPING = ", 'debezium-json.ignore-parse-errors' = 'true'";

/** A column, its type, its value as text, and whether only the schema tells that. */
const KINDS = [
  ["small", "SMALLINT", "-3"],
  ["flag", "BOOLEAN", "true"],
  ["single", "FLOAT", "1.1"],
  ["twice", "DOUBLE", "0.1"],
  ["price", "DECIMAL(10, 2)", "-1234.56", true],
  ["free", "DECIMAL(38, 9)", "12345678901234567890.123456789"],
  ["cash", "DECIMAL(19, 2)", "12.34", true],
  ["day", "DATE", "2026-01-31"],
  ["clock", "TIME(6)", "12:34:56.789012", true],
  ["clock3", "TIME(3)", "12:34:56.789", true],
  ["zoned_clock", "STRING", "10:34:56Z"],
  ["at", "TIMESTAMP(6)", "2026-01-31 12:34:56.789012", true],
  ["at3", "TIMESTAMP(3)", "1969-12-31 23:59:59.999", true],
  ["zoned", "TIMESTAMP_LTZ(6)", "2026-01-31 10:34:56.789012+00"],
  ["span", "BIGINT", "86402000000"],
  ["words", "STRING", 'größe "1"'],
  ["bytes", "BYTES", String.raw`\x00\xFF\x10`],
  ["doc", "STRING", '{"a": [1, 2]}'],
  ["code", "STRING", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
  ["feeling", "STRING", "calm"],
  ["numbers", "ARRAY<INT>", "[1, NULL, 3]"],
  ["texts", "ARRAY<STRING>", "[a, b c]"],
  ["prices", "ARRAY<DECIMAL(10, 2)>", "[1.50, -0.01]", true],
  ["days", "ARRAY<DATE>", "[2026-01-31]"],
  ["ats", "ARRAY<TIMESTAMP(6)>", "['2026-01-31 12:34:56.789012']", true],
];

describe.each(["with-schema", "without-schema"])("Debezium's events %s", (form) => {
  test("give each type's value from the snapshot and from the log", async () => {
    const kinds = KINDS.filter(([, , , needsSchema]) => form === "with-schema" || !needsSchema);
    const columns = `id BIGINT, ${kinds.map(([name, type]) => `\`${name}\` ${type}`)}, ${KEY}`;
    const list = `id::STRING AS id, ${kinds.map(([name]) => `"${name}"::STRING AS "${name}"`)}`;
    const row = Object.fromEntries(kinds.map(([name, , text]) => [name, text]));
    expect(await select(columns, captured("kinds", form), list)).toEqual([
      { id: "2", ...row },
      { id: "3", ...Object.fromEntries(kinds.map(([name]) => [name, null])) },
      { id: "9007199254740993", ...row },
    ]);
  });

  test("give the table under either replica identity, wherever a repetition starts", async () => {
    expect(await select(LARGE, captured("whole", form), SIZES)).toEqual(LAST_ROWS);
    for (const table of ["keyed", "whole"]) {
      const events = captured(table, form);
      const repeated = events.flatMap((_, from) => events.slice(from));
      expect(await select(`${LARGE}, ${KEY}`, repeated, SIZES)).toEqual(LAST_ROWS);
    }
  });

  test("empty the table at a TRUNCATE", async () => {
    expect(await select(`id INT, n INT, ${KEY}`, captured("emptied", form))).toEqual([
      { id: 2, n: 20 },
      { id: 5, n: 50 },
    ]);
  });

  test("fail where they do not tell the table, even if parse errors are ignored", async () => {
    const keyed = captured("keyed", form);
    const deletes = keyed.filter(({ value }) => value?.includes('"op":"d"'));
    for (const [columns, events, message] of [
      [LARGE, keyed, /json:4 has no whole "before" row/],
      [LARGE, deletes, /no more than its row's key/],
      ["id INT", captured("emptied", form), /TRUNCATE/],
      [`id INT, body STRING, ${KEY}`, captured("moved", form), /new key, but not its large value in body/],
      [`${LARGE}, ${KEY}`, keyed.slice(-1), /no earlier change has given that row/],
      ["note STRING PRIMARY KEY NOT ENFORCED", keyed, /delete without note/],
    ])
      await expect(select(columns, events, "*", SKIPPING)).rejects.toThrow(message);
    expect(await select(`id INT, ${KEY}`, captured("moved", form))).toEqual([{ id: 2 }]);
  });

  test("give no value for a time that no column holds", async () => {
    const columns = `id INT, twice DOUBLE, \`day\` DATE, zoned TIMESTAMP_LTZ(6), ${KEY}`;
    const times = form === "with-schema" ? ", `at` TIMESTAMP(6), clock TIME(6)" : "";
    const list = `id, concat(twice, "day", zoned${times && ', "at", clock'}) AS text`;
    const rows = await select(columns + times, captured("odd", form), list, SKIPPING);
    const last = times ? ["8 9999-12-31 23:59:59.999999"] : ["6 ", "7 ", "8 ", "10 "];
    expect(rows.map(({ id, text }) => `${id} ${text}`)).toEqual(["1 nan", "2 -inf", ...last, "11 "]);
  });
});

test("without a schema, a count of time and a decimal's bytes are never guessed", async () => {
  for (const [name, type] of KINDS.filter(([, , , needsSchema]) => needsSchema)) {
    const reading = select(`\`${name}\` ${type}`, captured("kinds", "without-schema"), "*", SKIPPING);
    await expect(reading).rejects.toMatchObject({ fix: expect.stringContaining("schemas.enable=true") });
  }
  await expect(select("id DECIMAL(9, 0)", [event("c", { id: "1234" })])).rejects.toThrow(/'1234' in id/);
});

test("a repeated update that leaves out a large value does not bring its deleted row back", async () => {
  const events = [...captured("keyed").slice(-2), event("d", { id: 5 })];
  expect(await select(`${LARGE}, ${KEY}`, [...events, ...events.slice(1)], "id")).toEqual([]);
});

test("a key's changes keep their order across files", async () => {
  const ids = [...new Array(20).keys()];
  const files = ids.map((n) => [`in/${n}.json`, linesOf(ids.slice(n).map((id) => event("u", { id, n })))]);
  const columns = `id INT, n INT, f STRING METADATA FROM 'file.name', ${KEY}`;
  expect(await select(columns, Object.fromEntries(files))).toEqual(ids.map((id) => ({ id, n: id, f: `${id}.json` })));
  const runs = ["a", "b"].map((run) => [`in/part-${run.repeat(12)}-00000000-0001-000-000001.jsonl`, files[0][1]]);
  await expect(select(columns, Object.fromEntries(runs))).rejects.toThrow(/different runs/);
});

test("upserts replace and delete by key, through a crash and a rescale", async () => {
  const script = `CREATE TABLE t (id INT, part STRING, n INT NOT NULL, body STRING NOT NULL, PRIMARY KEY (part, id) NOT ENFORCED)
    WITH ('connector' = 'upsert-kafka', 'topic' = 't', 'properties.bootstrap.servers' = 'localhost:9092', 'key.format' = 'json', 'value.format' = 'json');
    SELECT id, n, body FROM t`;
  const put = (id: number, n: number) => ({ kind: "insert", row: { id, part: "a", n, body: "b" } });
  const remove = (id: number) => ({ kind: "delete", row: { id, part: "a" } });
  const patch = (id: number, n: number) => ({ kind: "patch", row: { id, part: "a", n }, kept: ["body"] });
  const t = [
    ...[put(7, 1), put(8, 1), patch(8, 2), { kind: "clear" }],
    ...[put(1, 1), put(2, 1), put(3, 1), put(1, 2), patch(2, 2), patch(3, 2), remove(3), remove(9)],
    checkpoint(),
    crash({ parallelism: 3 }),
    ...[patch(3, 2), patch(2, 3), put(1, 2), put(4, 1), put(4, 2), remove(4), put(8, 5)],
  ];
  const { outputs } = await runJob(sqlJob(script), { inputs: { t }, parallelism: 2 });
  expect(rowsOf(outputs.result)).toEqual([
    { id: 1, n: 2, body: "b" },
    { id: 2, n: 3, body: "b" },
    { id: 8, n: 5, body: "b" },
  ]);
});

test.each([1, 3])("a key that moves between two INSERTs is deleted first, with %i subtasks", async (parallelism) => {
  const declared = (name: string) => `CREATE TABLE ${name} (id INT, n INT, ${KEY}) WITH ('connector' = 'upsert-kafka',
    'topic' = '${name}', 'properties.bootstrap.servers' = 'localhost:9092', 'key.format' = 'json', 'value.format' = 'json');`;
  const script = `${declared("t")} ${declared("copy")} INSERT INTO copy FROM t WHERE n = 0; INSERT INTO copy FROM t WHERE n = 1;`;
  const rows = (shift: number) => [0, 1, 2, 3].map((id) => ({ kind: "insert", row: { id, n: (id + shift) % 2 } }));
  const { outputs } = await runJob(sqlJob(script), {
    inputs: { t: [...rows(0), checkpoint(), ...rows(1)] },
    parallelism,
  });
  for (const id of [0, 1, 2, 3])
    expect(outputs.copy.filter(({ row }) => row.id === id).map(({ kind }) => kind)).toEqual([
      "insert",
      "delete",
      "insert",
    ]);
});
