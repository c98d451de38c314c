// Jobs over captured tables, in real processes.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { postgresCdc } from "../../src/connectors/postgres/index.ts";
import { defineJob, secret } from "../../src/index.ts";
import { runJob } from "../../src/testing/index.ts";
import type { Postgres } from "../services/postgres-server.ts";
import { applied, seeded } from "../streaming-sql/oracle.ts";
import { parseLines, project } from "../support/files.ts";
import { defines, millrace, ROOT, start, until } from "../support/processes.ts";

const ACCOUNTS = 30_000;
const QUERY = `SELECT r.name, count(*)::INT AS accounts, sum(a.cents)::INT AS cents, sum(length(a.notes))::INT AS notes
  FROM accounts a JOIN regions r ON r.id = a.region GROUP BY 1`;
/** It logs each checkpoint's changes as one line. */
const JOB = `import { appendFileSync } from "node:fs";
import { randomUUID } from "node:crypto";
import { defineJob, secret } from "millrace";
import { postgresCdc } from "millrace/postgres";
export default defineJob("bank", (job) => {
  const url = secret("BANK_URL");
  const accounts = job.table("accounts", postgresCdc({ url, table: "accounts", columns: { region: "INT", cents: "INT", notes: "STRING" } }));
  const regions = job.table("regions", postgresCdc({ url, table: "regions", columns: { id: "INT", name: "STRING" } }));
  job.sql("totals", ${JSON.stringify(QUERY)}, { tables: { accounts, regions } }).changes().write("out", {
    open() {
      const changes = [];
      return { write: (some) => void changes.push(...some), flush: () => (changes.length > 0 ? { id: randomUUID(), changes: changes.splice(0) } : undefined) };
    },
    committer: { commit: (pending, { directory }) => appendFileSync(directory + "/commits", JSON.stringify(pending) + "\\n") },
  });
});`;

/** The result after each commit. A commit may be repeated. */
function answersIn(cwd: string) {
  const text = existsSync(join(cwd, "commits")) ? readFileSync(join(cwd, "commits"), "utf8") : "";
  const parts = new Map();
  return parseLines(text.slice(0, text.lastIndexOf("\n") + 1)).map((pending) => {
    for (const { id, changes } of pending) parts.set(id, changes);
    const counts = new Map();
    for (const { kind, row } of [...parts.values()].flat())
      counts.set(JSON.stringify(row), (counts.get(JSON.stringify(row)) ?? 0) + (kind === "insert" ? 1 : -1));
    return [...counts].flatMap(([row, count]) => new Array(count).fill(row)).sort();
  });
}

export function captureJobTests(serverOf: () => Postgres) {
  const slots = async () =>
    (await serverOf().query("SELECT slot_name FROM pg_replication_slots")).map(({ slot_name }) => slot_name);

  test("every commit has the same totals while rows move, through kills, rescales and a crash of the server", async () => {
    const server = serverOf();
    await server.query(`CREATE TABLE regions (id int PRIMARY KEY DEFERRABLE, name text); ALTER TABLE regions REPLICA IDENTITY FULL; CREATE TABLE accounts (id int PRIMARY KEY, region int, cents int, notes text);
      ALTER TABLE accounts ALTER notes SET STORAGE EXTERNAL; INSERT INTO regions SELECT n, 'r' || n FROM generate_series(0, 3) n;
      INSERT INTO accounts SELECT n, n % 4, 100, repeat('x', CASE WHEN n % 1000 = 0 THEN 3000 ELSE 20 END) FROM generate_series(1, ${ACCOUNTS}) n`);
    const totalsOf = (rows) =>
      ["accounts", "cents", "notes"].map((name) => rows.reduce((sum, row) => sum + JSON.parse(row)[name], 0));
    const answer = async () => (await server.query(QUERY)).map((row) => JSON.stringify(row)).sort();
    const totals = totalsOf(await answer());

    const pool = new pg.Pool({ connectionString: server.url, max: 1 }).on("error", () => {});
    const { pick } = seeded(1);
    let [moving, moves] = [true, 0];
    const mover = (async () => {
      for (; moving; moves++) {
        const [large, small] = [1000 * (1 + (moves % 30)), pick(1, 2, 3, 14_001, 29_001)];
        const statement = pick(
          `UPDATE accounts SET cents = cents + CASE id WHEN ${small} THEN 7 ELSE -7 END WHERE id IN (${small}, ${small + 5})`,
          `UPDATE accounts SET region = (region + 1) % 4 WHERE id IN (${large}, -${large})`,
          "UPDATE regions SET id = (id + 1) % 4",
          `UPDATE accounts SET id = -id WHERE id IN (${large}, -${large})`,
          "CREATE TEMP TABLE kept ON COMMIT DROP AS SELECT * FROM regions; TRUNCATE regions; INSERT INTO regions SELECT * FROM kept",
        );
        // The server is killed on purpose.
        await pool.query(`${statement}; SELECT pg_sleep(0.005)`).catch(() => {});
      }
    })();
    onTestFinished(async () => {
      moving = false;
      await mover;
      await pool.end();
    });

    const cwd = project({ "job.ts": JOB });
    const env = { BANK_URL: server.url };
    const run = (parallelism, settings = {}) =>
      start(
        [
          "run",
          "job.ts",
          "-p",
          `${parallelism}`,
          ...defines({ "execution.checkpointing.interval": "100ms", ...settings }),
        ],
        { cwd, env },
      );
    const whileRunning = (running, what, probe) =>
      until(what, () => (running.child.exitCode === null ? probe() : "ended")).then(() =>
        expect(running.child.exitCode).toBe(null),
      );
    const commits = (running, more) => {
      const wanted = answersIn(cwd).length + more;
      return whileRunning(running, "the job commits", () => answersIn(cwd).length >= wanted);
    };

    let running = run(2);
    await whileRunning(
      running,
      "the snapshot has begun",
      async () =>
        (await server.query("SELECT FROM pg_stat_activity WHERE query LIKE 'COPY (%'")).length > 0 ||
        answersIn(cwd).length > 0,
    );
    running.kill();
    await running.done;
    running = run(3, { "state.backend.type": "disk", "state.backend.disk.cache-keys": 5000 });
    await commits(running, 5);
    await server.kill();
    await server.start();
    await commits(running, 5);
    running.kill();
    await running.done;
    running = run(2);
    await commits(running, 5);
    moving = false;
    await mover;
    await server.query(
      "CREATE TEMP TABLE kept AS SELECT * FROM accounts; TRUNCATE accounts; INSERT INTO accounts SELECT id, 0, cents, notes FROM kept",
    );
    const last = await answer();
    await whileRunning(running, "the result is the server's", () => `${answersIn(cwd).at(-1)}` === `${last}`);
    expect(new Set(answersIn(cwd).map((rows) => `${totalsOf(rows)}`))).toEqual(new Set([`${totals}`]));

    running.kill("SIGINT");
    const [kept] = await slots();
    expect((await running.done).stderr).toContain(`millrace postgres clear ${kept}`);
    const listed = await millrace(["postgres", "list", "--url", server.url]);
    expect(listed.stdout).toMatch(new RegExp(`slot +${kept} +interrupted .* MiB of log`));
    expect((await millrace(["postgres", "clear", kept, "--url", server.url])).code).toBe(0);
    expect([await slots(), await server.query("SELECT FROM pg_publication")]).toEqual([[], []]);
  });

  test("a script's slot is dropped at --fresh, and when its input ends", async () => {
    const server = serverOf();
    await server.query(
      "CREATE TABLE visits (id int PRIMARY KEY, page text); INSERT INTO visits VALUES (1, 'a'), (2, 'a')",
    );
    const script = (
      mode,
    ) => `CREATE TABLE visits (id INT, page STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ('connector' = 'postgres-cdc', 'hostname' = '127.0.0.1',
      'port' = '${server.port}', 'database-name' = 'postgres', 'table-name' = 'visits', 'username' = 'millrace', 'password' = '\${secret:PG}', 'scan.startup.mode' = '${mode}');
      SELECT count(*) AS n FROM visits`;
    const cwd = project({ "a/job.sql": script("initial"), "b/job.sql": script("snapshot") });
    const options = { cwd, env: { PG: server.password } };
    const endless = start(["run", "a/job.sql"], options);
    await until("it prints", () => endless.stdout || endless.child.exitCode !== null);
    endless.kill();
    expect(parseLines((await endless.done).stdout)).toEqual([{ kind: "insert", row: { n: 2 } }]);
    expect(await slots()).toHaveLength(1);
    const { code, stdout } = await millrace(["run", "b/job.sql", "--fresh"], options);
    expect([code, parseLines(stdout), await slots()]).toEqual([0, [{ kind: "insert", row: { n: 2 } }], []]);
  });

  /** The statements that declare a new table `name` with two rows, and `result`, which does not exist yet. */
  async function declared(name: string) {
    const { port, password, query } = serverOf();
    await query(`CREATE TABLE ${name} (id int PRIMARY KEY); INSERT INTO ${name} VALUES (1), (2)`);
    const login = `'username' = 'millrace', 'password' = '${password}'`;
    return `CREATE TEMPORARY TABLE t (id INT) WITH ('connector' = 'postgres-cdc', 'hostname' = '127.0.0.1', 'port' = '${port}',
      'database-name' = 'postgres', 'table-name' = '${name}', 'slot.name' = '${name}', ${login});
      CREATE TEMPORARY TABLE totals (n BIGINT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://127.0.0.1:${port}/postgres',
      'table-name' = '${name}_totals', ${login});`;
  }
  const publications = () => serverOf().query("SELECT pubname FROM pg_publication");

  test("a SELECT at the prompt leaves no slot, whether it is killed or cancelled", async () => {
    const script = `${await declared("peeked")} SELECT count(*) AS n FROM t`;
    for (const signal of ["SIGKILL", "SIGINT"]) {
      const running = start(["sql", "--json", script], { cwd: project() });
      await until("it prints", () => running.stdout || running.child.exitCode !== null);
      expect(await slots()).toEqual([expect.stringMatching(/^millrace_/)]);
      running.kill(signal);
      expect(parseLines((await running.done).stdout)).toEqual([{ kind: "insert", row: { n: 2 } }]);
      await until("the slot is gone", async () => (await slots()).length === 0);
    }
    expect(await publications()).toEqual([]);
  });

  test("a run with --fresh that fails at its sink drops the old slot, and the next run still replaces the old rows", async () => {
    const { query } = serverOf();
    const script = `${await declared("redone")} INSERT INTO totals SELECT count(*) FROM t`;
    await query("CREATE TABLE redone_totals (n bigint)");
    const cwd = project({ "job.sql": script });
    const runUntil = async (total: number, signal: string) => {
      const running = start(["run", "job.sql", ...defines({ "execution.checkpointing.interval": "100ms" })], { cwd });
      const isThere = async () => (await query("SELECT FROM redone_totals WHERE n = $1", [total])).length > 0;
      await until("the total is written", () => running.child.exitCode !== null || isThere());
      expect(running.child.exitCode).toBe(null);
      running.kill(signal);
      await running.done;
    };
    await runUntil(2, "SIGKILL");
    await query("ALTER TABLE redone_totals RENAME TO redone_away; INSERT INTO redone VALUES (3)");
    expect((await millrace(["run", "job.sql", "--fresh"], { cwd })).code).toBe(1);
    expect(await slots()).toEqual([]);
    await query("ALTER TABLE redone_away RENAME TO redone_totals");
    await runUntil(3, "SIGINT");
    await query("SELECT pg_drop_replication_slot('redone')");
    await query("DROP PUBLICATION redone");
  });

  test("the example runs against a URL", async () => {
    const server = serverOf();
    const running = start(["run", `${ROOT}examples/postgres-revenue.ts`], {
      cwd: project(),
      env: { SHOP_URL: server.url },
    });
    await until("it prints", () => running.stdout || running.child.exitCode !== null);
    running.kill();
    expect((await running.done).stdout).toMatch(/insert.*country.*cents/);
  });

  test("a test gives a captured table its changes, and needs no server", async () => {
    const job = defineJob("j", (job) => {
      const orders = job.table(
        "orders",
        postgresCdc({ url: secret("NOT_SET"), table: "orders", columns: { cents: "INT" } }),
      );
      job
        .sql("total", "SELECT sum(cents) AS cents FROM orders", { tables: { orders } })
        .changes()
        .write("out", { open: () => ({ write() {} }) });
    });
    const orders = [5, 7, -5].map((cents) => ({
      kind: cents > 0 ? "insert" : "delete",
      row: { cents: Math.abs(cents) },
    }));
    const { outputs } = await runJob(job, { inputs: { orders } });
    expect(applied(outputs.out)).toEqual(applied([{ kind: "insert", row: { cents: 7 } }]));
  });
}
