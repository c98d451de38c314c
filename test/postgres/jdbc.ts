// The connector 'jdbc' in whole jobs.
import { renameSync, rmSync, writeFileSync } from "node:fs";
import pg from "pg";
import { expect, test } from "vitest";
import { jdbcTable } from "../../src/connectors/postgres/jdbc/table.ts";
import { planScript } from "../../src/sql/script/plan-script.ts";
import { explanationOf } from "../../src/sql/script/script-job.ts";
import type { Postgres } from "../services/postgres-server.ts";
import { parseLines, project } from "../support/files.ts";
import { millrace, start, until } from "../support/processes.ts";
import { context, refusal } from "./sinks.ts";

const ACCOUNTS = 200;

export function jdbcTests(serverOf: () => Postgres): void {
  const query = (sql: string) => serverOf().query(sql);
  const at = (table: string, more = "") => `WITH ('connector' = 'jdbc', 'table-name' = '${table}', ${more}
    'url' = 'jdbc:postgresql://127.0.0.1:${serverOf().port}/postgres', 'username' = 'millrace', 'password' = '\${secret:PW}')`;
  const env = () => ({ PW: serverOf().password, DATABASE_URL: serverOf().url });
  const run = async (file: string, text: string) => {
    const result = await millrace(["run", file, "-p", "2"], { cwd: project({ [file]: text }), env: env() });
    expect(result, result.stderr).toMatchObject({ code: 0 });
    return parseLines(result.stdout).map(({ row }) => row);
  };

  test("a reader sees one grand total through kills, an outage and a fresh start", async () => {
    await query("CREATE TABLE regions (region int PRIMARY KEY, cents bigint); CREATE TABLE total (cents numeric)");
    const accounts = Array.from({ length: ACCOUNTS }, (_, id) => ({ id, region: id % 50, cents: 1000 }));
    const lines = (changes) => changes.map((change) => `${JSON.stringify(change)}\n`).join("");
    // One message holds both sides of a transfer, so that no checkpoint falls between them.
    const paired = (id: number) => ({ ...accounts[id], other: (id * 7) % 50, rest: 1000 });
    const state = accounts.map(({ id }) => paired(id));
    const cwd = project({
      "in/0.json": lines(state.map((after) => ({ op: "c", after }))),
      "job.sql": `CREATE TABLE pairs (id INT, region INT, cents BIGINT, other INT, rest BIGINT) WITH ('connector' = 'filesystem',
          'path' = 'in', 'format' = 'debezium-json', 'source.monitor-interval' = '20 ms');
        CREATE TABLE regions (region INT, cents BIGINT, PRIMARY KEY (region) NOT ENFORCED) ${at("regions")};
        CREATE TABLE total (cents DECIMAL(38, 0)) ${at("public.total")};
        INSERT INTO regions SELECT region, sum(cents)
          FROM (SELECT region, cents FROM pairs UNION ALL SELECT other, rest FROM pairs) GROUP BY 1;
        INSERT INTO total SELECT sum(cents) FROM pairs;`,
    });
    const launch = (...flags: string[]) =>
      start(["run", "job.sql", "-p", "2", "-D", "execution.checkpointing.interval=50ms", ...flags], {
        cwd,
        env: env(),
      });
    const totals = new Set<string>();
    let round = 0;
    const transfer = () => {
      round++;
      const changes = state.map((before, id) => {
        const moved = (id * round) % 97;
        const region = (before.region + id * round) % 300;
        state[id] = { ...before, region, cents: before.cents - moved, rest: before.rest + moved };
        return { op: "u", before, after: state[id] };
      });
      writeFileSync(`${cwd}/next`, lines(changes));
      renameSync(`${cwd}/next`, `${cwd}/in/${round}.json`);
    };
    const catchesUp = () =>
      until("the tables hold the answer", async () => {
        const answer = new Map<number, number>();
        for (const { region, cents, other, rest } of state) {
          answer.set(region, (answer.get(region) ?? 0) + cents);
          answer.set(other, (answer.get(other) ?? 0) + rest);
        }
        const rows = await query("SELECT region, cents::int FROM regions");
        const total = await query("SELECT cents::int FROM total");
        if (round > 0) totals.add(String(rows.reduce((sum, { cents }) => sum + cents, 0)));
        return (
          rows.length === answer.size &&
          rows.every(({ region, cents }) => answer.get(region) === cents) &&
          total.length === 1 &&
          total[0].cents === state.reduce((sum, { cents }) => sum + cents, 0)
        );
      });

    let job = launch();
    await catchesUp();
    // The kill comes in the middle of a commit, which waits for a lock.
    const release = await hold("LOCK regions IN SHARE MODE");
    transfer();
    await until("a commit waits", async () => (await query("SELECT FROM pg_locks WHERE NOT granted")).length);
    job.kill();
    await job.done;
    job = launch();
    await release();
    await catchesUp();
    transfer();
    await serverOf().kill();
    await serverOf().start();
    await catchesUp();
    expect([...totals]).toEqual([String(ACCOUNTS * 2000)]);

    job.kill();
    await job.done;
    for (; round > 0; round--) rmSync(`${cwd}/in/${round}.json`);
    state.splice(0, ACCOUNTS, ...accounts.map(({ id }) => paired(id)));
    launch("--fresh");
    await catchesUp();
  });

  async function hold(statement: string) {
    const client = new pg.Client({ connectionString: serverOf().url });
    await client.connect();
    await client.query(`BEGIN; ${statement}`);
    return () => client.end();
  }

  test("every value is the same after it was read and written, with or without a primary key", async () => {
    const columns = `id bigint, n numeric(38, 10), f float8, r real, at timestamptz, wall timestamp(3), day date, clock time,
      bytes bytea, words text[], yes bool, doc jsonb, u uuid, code varchar(3)`;
    await query(`CREATE TABLE given (${columns}, PRIMARY KEY (id)); CREATE VIEW seen AS SELECT * FROM given;
      CREATE TABLE appended (${columns}); CREATE TABLE changed (${columns}, note text DEFAULT 'kept');
      INSERT INTO given VALUES (9223372036854775807, 1234567890123456789012345678.0123456789, 0.1::float8 + 0.2::float8, 0.1,
        '2025-03-01 12:00:00.000001+02', '1969-12-31 23:59:59.999', 'infinity', '23:59:59.999999', '\\x00ff5c',
        ARRAY['a"b', NULL, 'NULL', '', '\\ {🌊}'], true, '{"a": [12345678901234567890]}', gen_random_uuid(), 'é🌊 ');
      INSERT INTO given (id, f) VALUES (1, 'NaN'), (2, '-infinity'), (3, NULL)`);
    const declared = `(id BIGINT, n DECIMAL(38, 10), F DOUBLE, r FLOAT, \`at\` TIMESTAMP_LTZ(6), wall TIMESTAMP(3), \`day\` DATE,
      clock TIME(6), bytes BYTES, words ARRAY<STRING>, yes BOOLEAN, doc STRING, u STRING, code STRING)`;
    await run(
      "job.sql",
      `${["Given", "seen", "appended", "changed"].map((name) => `CREATE TABLE ${name} ${declared} ${at(name)};`).join("")}
      INSERT INTO appended SELECT * FROM seen;
      INSERT INTO changed SELECT * FROM given ORDER BY id LIMIT 10;`,
    );
    const texts = (table: string) =>
      query(
        `SELECT ROW(id, n, f, r, at, wall, day, clock, bytes, words, yes, doc, u, code)::text FROM ${table} ORDER BY id`,
      );
    for (const table of ["appended", "changed"]) expect(await texts(table)).toEqual(await texts("given"));
  });

  test("a job in TypeScript writes a table that changes", async () => {
    await query("CREATE TABLE counts (word text PRIMARY KEY, n bigint)");
    await run(
      "job.ts",
      `import { defineJob, fromArray, secret } from "millrace";
      import { postgresTableSink } from "millrace/postgres";
      export default defineJob("count", (job) => {
        const words = job.read("in", fromArray([..."aba"].map((word) => ({ word })))).toTable({ columns: { word: "STRING" } });
        job.sql("counts", "SELECT word, count(*) AS n FROM words GROUP BY 1", { tables: { words } })
          .write("out", postgresTableSink({ url: secret("DATABASE_URL"), table: "counts" }));
      });`,
    );
    expect(await query("SELECT word || n AS row FROM counts ORDER BY 1")).toEqual([{ row: "a2" }, { row: "b1" }]);
  });

  const tableOf = (name: string, columns: string, more = "") =>
    planScript(
      "job",
      `CREATE TABLE t (${columns}) ${at(name, more).replace(/\$\{secret:PW\}/, serverOf().password)}; SELECT 1`,
    ).tables[0];

  test("a table without a key resumes where it was, unless the rows that were read have changed", async () => {
    await query("CREATE TABLE bag AS SELECT n % 10 AS n FROM generate_series(1, 40) n");
    const { source } = jdbcTable.source(tableOf("bag", "n INT"));
    const [split] = await source.splits(context);
    const read = async (position, most = Infinity) => {
      const batches = [];
      for await (const batch of source.read(split, position, context)) if (batches.push(batch) === most) break;
      return batches;
    };
    const [first] = await read(undefined, 1);
    await query("INSERT INTO bag VALUES (9)");
    const all = [first, ...(await read(first.position))].flatMap(({ records }) => records.map(([, n]) => n));
    expect(all).toEqual((await query("SELECT n FROM bag ORDER BY 1")).map(({ n }) => n));
    await query("DELETE FROM bag WHERE n = 0");
    await expect(read(first.position)).rejects.toMatchObject(refusal("POSTGRES_NO_KEY", "have changed"));
  });

  const ORDERS = `CREATE TABLE orders (id BIGINT, proc_time AS PROCTIME()) WITH ('connector' = 'datagen',
    'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '3000');`;
  const dim = (more = "") =>
    `CREATE TABLE dim (id INT, name STRING, loud AS coalesce(upper(name), '?')) ${at("dim", more)};`;

  test("a lookup gives what PostgreSQL's own join gives", async () => {
    await query(
      `CREATE TABLE dim AS SELECT n % 700 AS id, nullif('n' || n, 'n5') AS name FROM generate_series(1, 900) n`,
    );
    const joins = (clause: string) =>
      ["JOIN", "LEFT JOIN"]
        .map(
          (join) => `SELECT '${join}' AS j, o.id::INT AS id, d.loud FROM orders o ${join} dim ${clause} d
          ON d.id = nullif(o.id % 1000, 7) AND d.name IS DISTINCT FROM 'n9' AND o.id + d.id <> 20`,
        )
        .join(" UNION ALL ");
    const found = await run(
      "job.sql",
      ORDERS + dim("'lookup.cache' = 'PARTIAL',") + joins("FOR SYSTEM_TIME AS OF o.proc_time"),
    );
    const expected = await query(`WITH orders AS (SELECT generate_series(1, 3000) AS id),
      dim AS (SELECT *, coalesce(upper(name), '?') AS loud FROM public.dim) ${joins("")}`);
    const sorted = (rows) => rows.map((row) => JSON.stringify(row)).sort();
    expect(sorted(found)).toEqual(sorted(expected));
  });

  test.for([
    ["", "new"],
    ["'lookup.cache' = 'PARTIAL',", "old"],
    ["'lookup.cache.max-rows' = '1',", "new"],
    ["'lookup.partial-cache.expire-after-write' = '0 s',", "new"],
  ])("with the options [%s], a second lookup gets the %s row", async ([options, name]) => {
    const id = "00000000-0000-0000-0000-00000000000a";
    await query(`CREATE TABLE dim AS SELECT '${id}'::uuid AS id, 'old' AS name`);
    const key = [{ index: 0, type: { id: "VARCHAR", sql: "VARCHAR" } }];
    const find = jdbcTable.lookup(tableOf("dim", "id STRING, name STRING", options))(key, [1]);
    expect(await find([[id], ["no uuid"]], context.signal)).toEqual([[["old"]], []]);
    await query("UPDATE dim SET name = 'new'");
    expect(await find([[id]], context.signal)).toEqual([[[name]]]);
  });

  test.for([
    [
      "(SELECT * FROM orders ORDER BY id LIMIT 3) o JOIN dim FOR SYSTEM_TIME AS OF o.proc_time d ON d.id = o.id",
      /rows that change/,
    ],
    ["orders o JOIN dim FOR SYSTEM_TIME AS OF o.proc_time d ON d.id > o.id", /without a key/],
    ["orders o JOIN dim FOR SYSTEM_TIME AS OF o.id d ON d.id = o.id", /AS PROCTIME/],
    ["orders o JOIN orders FOR SYSTEM_TIME AS OF o.proc_time d ON d.id = o.id", /only a 'jdbc' table/],
  ])("FROM %s is refused", ([from, reason]) => {
    expect(wordsOf(`${ORDERS}${dim()} SELECT o.id FROM ${from}`)).toMatch(reason);
  });

  test.for([
    ["jdbc:mysql://me:hunter2@db/shop", /does not start with jdbc:postgresql:/],
    ["jdbc:postgresql://db/shop?password=hunter2&sslfactory=x", /parameter sslfactory/],
    ["jdbc:postgresql://a,b/shop", /several hosts/],
  ])("the URL %s is refused", ([url, reason]) => {
    const words = wordsOf(
      `CREATE TABLE t (a INT) WITH ('connector' = 'jdbc', 'url' = '${url}', 'table-name' = 't'); SELECT 1`,
    );
    expect(words).toMatch(reason);
    expect(words).not.toContain("hunter2");
  });
}

function wordsOf(script: string): string {
  try {
    const plan = planScript("job", script);
    return explanationOf(plan, plan.statements[0]);
  } catch (error) {
    return `${error.message} ${error.fix}`;
  }
}
