import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import {
  postgresLookup,
  postgresSink,
  postgresSource,
  postgresUpsertSink,
} from "../../src/connectors/postgres/index.ts";
import { defineJob, fromArray } from "../../src/index.ts";
import { checkSink, checkSource, runJob } from "../../src/testing/index.ts";
import { type Postgres, startPostgres } from "../services/postgres-server.ts";
import { describeWith } from "../services/programs.ts";
import { survivesKills } from "./kills.ts";
import { attemptOf, context, refusal, stage, write } from "./sinks.ts";

const SINKS = [postgresSink, postgresUpsertSink].map((sink) => ({ name: sink.name, sink }));

describeWith(["postgres"], "PostgreSQL", () => {
  let server: Postgres;
  let url: string;
  beforeAll(async () => {
    server = await startPostgres();
    url = server.url;
  });
  afterAll(() => server?.stop());

  test.for(SINKS)("$name does a sink's duties", async ({ sink }) => {
    await server.query(`CREATE TABLE "${sink.name}" (id int ${sink === postgresSink ? "" : "PRIMARY KEY"})`);
    await checkSink(sink({ url, table: sink.name }), {
      record: (id) => ({ id }),
      read: () => server.query(`SELECT * FROM "${sink.name}"`),
    });
  });

  test("commits that race insert once, and a batch that has lost a part is refused whole", async () => {
    await server.query("CREATE TABLE raced (id int, note text DEFAULT 'none')");
    const sink = postgresSink({ url, table: "raced" });
    const records = [{ id: 1 }, { id: 2, note: null }];
    const pending = await stage(sink, records);
    await Promise.all([1, 2, 3, 4].map(() => sink.commit(pending, attemptOf("run"))));
    const damaged = await stage(sink, [{ id: 3, note: "x".repeat(2 ** 20) }, { id: 4 }]);
    expect(damaged.parts).toBe(2);
    await server.query("DELETE FROM millrace_staged WHERE writer = $1 AND part = 1", [damaged.writer]);
    for (const _ of [1, 2]) await expect(sink.commit(damaged, context)).rejects.toMatchObject({ code: "OUTPUT_LOST" });
    expect(await server.query("SELECT * FROM raced ORDER BY id")).toEqual([{ id: 1, note: "none" }, records[1]]);
  });

  test("rows that break a constraint wait until it is mended", async () => {
    await server.query("CREATE TABLE taken (id int PRIMARY KEY); INSERT INTO taken VALUES (1)");
    const sink = postgresSink({ url, table: "taken" });
    const pending = await stage(sink, [{ id: 1 }, { id: 2 }]);
    await expect(sink.commit(pending, context)).rejects.toMatchObject(refusal("BAD_RECORD", "(id)=(1)"));
    await server.query("DELETE FROM taken");
    await sink.commit(pending, context);
    expect(await server.query("SELECT * FROM taken")).toHaveLength(2);
  });

  test.for(SINKS)("odd names and values survive $name and the source", async ({ sink }) => {
    const table = [`a "b".${sink.name}`, "t'; DROP TABLE x; -- $1"];
    const schema = `"a ""b"".${sink.name}"`;
    await server.query(`CREATE SCHEMA ${schema}; CREATE DOMAIN ${schema}.doc AS jsonb;
      CREATE TABLE ${schema}."${table[1]}" (size bigint PRIMARY KEY, "a""b $2" text, "__proto__" text, n numeric, f float8,
        at timestamptz, wall timestamp, day date, bytes bytea, j json, doc ${schema}.doc, words text[], grid bigint[],
        docs jsonb[], blobs bytea[], yes bool, code char(3))`);
    const full = {
      size: 2n ** 63n - 1n,
      'a"b $2': "'); -- \\ \" \n 🌊",
      ["__proto__"]: "",
      n: "12345678901234567890.123456789012345678900",
      f: 0.1 + 0.2,
      at: "2025-03-01T09:00:00.123456Z",
      wall: "2025-03-30T02:30:00.000001",
      day: "2025-03-01",
      bytes: new Uint8Array([0, 92, 255]),
      j: "a \0 string",
      doc: [1.5, { a: null, "1e999": 1e21 }],
      words: ["NULL", null, "", 'a,"b"\\', "{ }"],
      grid: [[1n], [-(2n ** 63n)]],
      docs: [{ a: '"' }, [1]],
      blobs: [new Uint8Array([1])],
      yes: false,
      code: "a  ",
    };
    const empty = { ...Object.fromEntries(Object.keys(full).map((name) => [name, null])), size: 0n };
    const converted = { size: 1n, at: 1, wall: new Date(2), doc: { id: 2n ** 63n + 1n }, f: Number.NaN, words: [] };
    await write(sink({ url, table }), [full, { size: 0 }, converted]);
    const read = {
      at: "1970-01-01T00:00:00.001Z",
      wall: "1970-01-01T00:00:00.002",
      doc: { id: "9223372036854775809" },
    };
    expect(await checkSource(postgresSource({ url, table }))).toEqual([
      empty,
      { ...empty, ...converted, ...read },
      full,
    ]);
    const sql = `SELECT doc->>'id' AS id, jsonb_typeof(doc) AS type FROM ${schema}."${table[1]}" WHERE size = 1`;
    expect(await server.query(sql)).toEqual([{ id: "9223372036854775809", type: "object" }]);
  });

  test("a value that would be damaged is refused before any commit, with its record", async () => {
    await server.query("CREATE TABLE strict (id bigint PRIMARY KEY, s varchar(3), t text, j jsonb, a varchar(1)[])");
    for (const [fields, text] of [
      [{ s: "four" }, "too long"],
      [{ a: ["ab"] }, "too long"],
      [{ t: "a\0" }, "NUL"],
      [{ t: "\ud800" }, "surrogate"],
      [{ t: {} }, "cannot hold"],
      [{ t: "x".repeat(2 ** 24) }, "16 MiB"],
      [{ j: "\0" }, "Unicode"],
      [{ j: [Number.NaN] }, "NaN"],
      [{ id: 2 ** 60 }, "too large"],
      [{ id: 1.5 }, "{ id: 1.5 }"],
      [{ id: null }, "needs a value"],
    ]) {
      for (const sink of [postgresSink, postgresUpsertSink]) {
        const staged = stage(sink({ url, table: "strict" }), [{ id: 1 }, { id: 2, ...fields }, { id: 3 }]);
        await expect(staged).rejects.toMatchObject(refusal("BAD_RECORD", text));
      }
    }
    expect(await server.query("SELECT * FROM strict")).toEqual([]);
  });

  test("a time before year 1 or after 9999 is kept", async () => {
    await server.query("CREATE TABLE eras (at timestamptz)");
    const times = [Date.parse("-000043-03-15T12:00Z"), Date.parse("+012000-01-01T00:00Z")];
    await write(
      postgresSink({ url, table: "eras" }),
      times.map((at) => ({ at })),
    );
    const rows = await server.query("SELECT extract(epoch FROM at) * 1000 AS ms FROM eras ORDER BY at");
    expect(rows.map(({ ms }) => Number(ms))).toEqual(times);
  });

  test("the last record of a key wins, and a field that is left out keeps its value", async () => {
    await server.query("CREATE TABLE excluded (k numeric UNIQUE, a int, b int)");
    const records = [{ k: 1, a: 1, b: 1 }, { k: "1.0", a: 2, b: 2 }, { k: 1, a: 3 }, { k: 2 }, { k: 2 }];
    await write(postgresUpsertSink({ url, table: "excluded", key: "k" }), records);
    expect(await server.query("SELECT k::int, a, b FROM excluded ORDER BY k")).toEqual([
      { k: 1, a: 3, b: 2 },
      { k: 2, a: null, b: null },
    ]);
  });

  test("the source divides a table by a key of several columns, and resumes", async () => {
    await server.query(`CREATE TABLE wide (n int, at timestamptz, word text, PRIMARY KEY (word, at));
      INSERT INTO wide SELECT n, now() + n * interval '1 microsecond', 'w' || n % 3 FROM generate_series(1, 25) n`);
    const source = postgresSource({ url, table: "wide", columns: ["n"], rowsPerSplit: 10 });
    expect(await source.splits(context)).toHaveLength(3);
    const numbers = (await checkSource(source)).map(({ n }) => n);
    expect(numbers.sort((a, b) => a - b)).toEqual(Array.from({ length: 25 }, (_, n) => n + 1));
  });

  test("a bad row stops the source with its key, or becomes a dead letter", async () => {
    await server.query(`CREATE TABLE mixed (id int PRIMARY KEY, t text);
      INSERT INTO mixed VALUES (1, 'good'), (2, NULL), (3, repeat('x', 17000000))`);
    const options = { url, table: "mixed", schema: z.object({ t: z.string() }) };
    await expect(checkSource(postgresSource(options))).rejects.toMatchObject(refusal("BAD_RECORD", "{ id: 2 }"));
    const job = defineJob("mixed", (job) => {
      const rows = job.read("rows", postgresSource({ ...options, onBadRecord: "skip" }));
      rows.write("good", postgresSink({ url, table: "unused" }));
      rows.deadLetters().write("bad", postgresSink({ url, table: "unused" }));
    });
    expect((await runJob(job)).outputs).toMatchObject({
      good: [{ t: "good" }],
      bad: [{ record: { id: 2, t: null } }, { reason: expect.stringContaining("{ id: 3 } is larger than 16 MiB") }],
    });
  });

  test("a lookup enriches a stream, and remembers the latest answers", async () => {
    await server.query(
      "CREATE TABLE people (id int PRIMARY KEY, name text); INSERT INTO people VALUES (1, 'a'), (2, 'a')",
    );
    const options = { url, table: "people", columns: ["name"] };
    const job = defineJob("enrich", (job) => {
      const people = job.resource(
        () => postgresLookup(options),
        (open) => open.close(),
      );
      job
        .read("ids", fromArray([1, 9, null]))
        .mapAsync("name", async (id) => ({ id, ...(await people.value.get(id)) }))
        .write("out", postgresSink({ url, table: "unused" }));
    });
    expect((await runJob(job)).outputs.out).toEqual([{ id: 1, name: "a" }, { id: 9 }, { id: null }]);

    const lookups = await Promise.all(
      [{ cacheSize: 1 }, { cacheFor: 0 }, { key: "name" }].map((own) => postgresLookup({ ...options, ...own })),
    );
    const [small, brief, byName] = lookups;
    await expect(byName.get("a")).rejects.toMatchObject(refusal("POSTGRES_NO_KEY", "several rows"));
    await Promise.all([small.get(1), brief.get(1)]);
    await server.query("UPDATE people SET name = 'b' WHERE id = 1");
    expect([await small.get(1), await brief.get(1), await byName.get("a")].map(({ name }) => name)).toEqual([
      "a",
      "b",
      "a",
    ]);
    await small.get(2);
    expect(await small.get(1)).toEqual({ name: "b" });
    await Promise.all(lookups.map((lookup) => lookup.close()));
  });

  test("what is missing is named, and no password is", async () => {
    await server.query(`CREATE TABLE open (id int); CREATE TABLE shut (id int); CREATE SCHEMA s; CREATE TABLE s.t (id int);
      CREATE ROLE guest LOGIN PASSWORD 'hunter2'; GRANT USAGE ON SCHEMA s TO guest; GRANT INSERT ON s.t TO guest`);
    const guest = `postgres://guest:hunter2@127.0.0.1:${server.port}/postgres`;
    for (const [options, code, text] of [
      [{ table: "Open" }, "POSTGRES_NOT_FOUND", '"Open"'],
      [{}, "POSTGRES_NOT_FOUND", 'no column "idd"'],
      [{ url: `${guest}x` }, "POSTGRES_NOT_FOUND", '"postgresx"'],
      [{ url: guest, table: "shut" }, "POSTGRES_DENIED", 'INSERT on table "public"."shut"'],
      [{ url: guest, table: ["s", "t"] }, "POSTGRES_DENIED", "millrace_staged"],
      [{ url: guest.replace("hunter2", "hunter22") }, "POSTGRES_LOGIN", '"guest"'],
      [{ url: guest.replace("hunter2", "1/hunter2") }, "BAD_ARGUMENT", "not a PostgreSQL URL"],
      [{ url: undefined }, "BAD_ARGUMENT", "undefined"],
      [{ table: "x".repeat(64) }, "BAD_ARGUMENT", "The table option"],
    ]) {
      const attempt = async () => write(postgresSink({ url, table: "open", ...options }), [{ idd: 1 }]);
      const error = await attempt().catch((caught) => caught);
      expect(error).toMatchObject({ ...refusal(code, text), retry: "never" });
      expect(`${error.stack}${error.fix}${error.cause}`).not.toMatch(new RegExp(`hunter2|${server.password}`));
    }
    const keyless = checkSource(postgresSource({ url, table: "open" }));
    await expect(keyless).rejects.toMatchObject(refusal("POSTGRES_NO_KEY", '"open"'));
  });

  test("each row arrives once through kills of a worker, the leader and the server, and a rescale", () =>
    survivesKills(server));
});
