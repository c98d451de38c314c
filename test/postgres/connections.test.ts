// How the connectors reach a server: with which encryption, and through a pooler.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { postgresLookup, postgresUpsertSink } from "../../src/connectors/postgres/index.ts";
import { startPgBouncer } from "../services/pgbouncer-server.ts";
import { type Postgres, startPostgres } from "../services/postgres-server.ts";
import { describeWith } from "../services/programs.ts";
import { authority } from "../support/certificates.ts";
import { project } from "../support/files.ts";
import { start, until } from "../support/processes.ts";
import { GATED_JOB, openGate } from "./gated-job.ts";
import { context, refusal } from "./sinks.ts";

describeWith(["postgres", "pgbouncer", "openssl"], "connections to PostgreSQL", () => {
  let server: Postgres;
  beforeAll(async () => {
    server = await startPostgres();
    await server.query("CREATE VIEW own AS SELECT 1 AS id, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()");
  });
  afterAll(() => server?.stop());

  async function isEncrypted(url: string): Promise<boolean> {
    const lookup = await postgresLookup({ url, table: "own", key: "id" });
    return (await lookup.get(1).finally(() => lookup.close())).ssl;
  }
  const withParameters = (parameters: string) => isEncrypted(`${server.url}${parameters && `?${parameters}`}`);

  test("a job waits out an outage behind PgBouncer, and writes each row once", async () => {
    await server.query("CREATE TABLE numbers (n int); CREATE TABLE latest (id int PRIMARY KEY, n int)");
    const { url } = await startPgBouncer(server);
    const cwd = project({ "job.ts": GATED_JOB });
    const strict = ["-D", "restart-strategy.type=fixed-delay", "-D", "restart-strategy.fixed-delay.attempts=0"];
    const quick = ["-D", "restart-strategy.fixed-delay.delay=100ms", "-D", "execution.checkpointing.interval=100ms"];
    const job = start(["run", "job.ts", "--arg", `dir=${cwd}`, ...strict, ...quick], {
      cwd,
      env: { DATABASE_URL: url },
    });
    await until("rows are committed", async () => (await server.query("SELECT FROM numbers")).length > 0);

    await server.shutDown();
    const fromPooler = /query_wait_timeout|cannot connect to server|server login has been failing/;
    openGate(cwd);
    await until("PgBouncer has told of the outage", () => fromPooler.test(job.stderr) || job.child.exitCode !== null);
    await server.start();
    expect((await job.done).code).toBe(0);
    expect(job.stderr).toMatch(fromPooler);
    expect(await server.query("SELECT count(*)::int AS rows, count(DISTINCT n)::int FROM numbers")).toEqual([
      { rows: 100, count: 100 },
    ]);
    expect(await server.query("SELECT n FROM latest")).toEqual([{ n: 99 }]);
  });

  test("what PgBouncer will always refuse is not waited for", async () => {
    await server.query(`CREATE ROLE tenant LOGIN PASSWORD 'secret'; CREATE SCHEMA rented;
      CREATE TABLE rented.t (id int PRIMARY KEY); GRANT USAGE ON SCHEMA rented TO tenant; GRANT ALL ON rented.t TO tenant`);
    const { url } = await startPgBouncer(server, { tenant: "secret" });
    for (const [wrong, code] of [
      [url.replace(server.password, "wrong"), "POSTGRES_LOGIN"],
      [url.replace("millrace:", "nobody:"), "POSTGRES_LOGIN"],
      [`${url}x`, "POSTGRES_NOT_FOUND"],
      [`${url}?options=-cwork_mem%3D1MB`, "POSTGRES_FAILED"],
    ])
      await expect(isEncrypted(wrong)).rejects.toMatchObject({ code, retry: expect.not.stringMatching("always") });

    const tenant = url.replace(`millrace:${server.password}`, "tenant:secret");
    const unfenced = postgresUpsertSink({ url: tenant, table: ["rented", "t"] }).open(context);
    await expect(unfenced).rejects.toMatchObject(refusal("POSTGRES_DENIED", "millrace_writers"));
  });

  test("a server without TLS is used, unless the URL asks for encryption", async () => {
    for (const parameters of ["", "sslmode=prefer", "sslmode=allow", "sslmode=disable", "application_name=a#b"])
      expect(await withParameters(parameters)).toBe(false);
    for (const parameters of ["sslmode=require", "sslmode=no-verify", "ssl=true", "sslrootcert=system"])
      await expect(withParameters(parameters)).rejects.toMatchObject(refusal("POSTGRES_TLS", "does not support"));
    await expect(withParameters("sslmode=requires")).rejects.toMatchObject(refusal("BAD_ARGUMENT", "requires"));
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("PGSSLMODE", "require");
    await expect(withParameters("")).rejects.toMatchObject({ code: "POSTGRES_TLS" });
  });

  test("a server with a private certificate is encrypted to by default, and verified on request", async () => {
    const cwd = project();
    const issue = authority(cwd, "private");
    const { pem, paths } = issue("server", "IP:127.0.0.1");
    const stranger = authority(cwd, "stranger")("other").paths.ca;
    await server.query("CREATE ROLE plain LOGIN PASSWORD 'secret'; CREATE ROLE secure LOGIN PASSWORD 'secret'");
    await server.query("GRANT SELECT ON own TO plain, secure");
    const rules = ["hostnossl all plain", "hostssl all secure", "host all millrace"];
    await server.configure({
      "server.crt": pem.cert,
      "server.key": pem.key,
      "postgresql.auto.conf": "ssl = on",
      "pg_hba.conf": rules.map((rule) => `${rule} 127.0.0.1/32 scram-sha-256\n`).join(""),
    });
    const trusting = `sslrootcert=${paths.ca}`;
    for (const parameters of ["", "sslmode=prefer", "sslmode=no-verify", trusting, `sslmode=require&${trusting}`])
      expect(await withParameters(parameters)).toBe(true);
    for (const parameters of ["sslmode=disable", "sslmode=allow"]) expect(await withParameters(parameters)).toBe(false);
    const untrusted = { code: "POSTGRES_TLS", fix: expect.stringMatching(/sslrootcert.*no-verify/) };
    for (const parameters of ["sslmode=require", "sslmode=verify-ca", `sslrootcert=${stranger}`])
      await expect(withParameters(parameters)).rejects.toMatchObject(untrusted);
    await expect(withParameters(`sslrootcert=${cwd}/none`)).rejects.toMatchObject(refusal("POSTGRES_TLS", "/none"));

    const as = (user: string) => server.url.replace(`millrace:${server.password}`, user);
    expect(await isEncrypted(as("plain:secret"))).toBe(false);
    expect(await isEncrypted(`${as("secure:secret")}?sslmode=allow`)).toBe(true);
    for (const user of ["plain:wrong", "secure:wrong"])
      await expect(isEncrypted(as(user))).rejects.toMatchObject(refusal("POSTGRES_LOGIN", "password"));

    const misnamed = issue("misnamed").pem;
    await server.configure({ "server.crt": misnamed.cert, "server.key": misnamed.key });
    expect(await withParameters(`sslmode=verify-ca&${trusting}`)).toBe(true);
    for (const mode of ["require", "verify-full"])
      await expect(withParameters(`sslmode=${mode}&${trusting}`)).rejects.toMatchObject(untrusted);
  });
});
