// A real PgBouncer on loopback, which pools the transactions of a test's PostgreSQL.
import { chmodSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { onTestFinished } from "vitest";
import { freePort, startProgram, until } from "../support/processes.ts";
import { PGBOUNCER_ROOT } from "./install.ts";
import type { Postgres } from "./postgres-server.ts";

/** It ends with the test. Its waits for a server are short, so that an outage soon reaches its clients. */
export async function startPgBouncer(server: Postgres, users: Record<string, string> = {}) {
  const folder = mkdtempSync(`${tmpdir()}/millrace-pgbouncer-`);
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  chmodSync(folder, 0o755);
  const port = await freePort();
  const passwords = Object.entries({ millrace: server.password, ...users });
  const settings = `[databases]
postgres = host=127.0.0.1 port=${server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${folder}/users
pool_mode = transaction
query_wait_timeout = 2
server_login_retry = 0.5
`;
  writeFileSync(`${folder}/users`, passwords.map(([user, password]) => `"${user}" "${password}"\n`).join(""));
  writeFileSync(`${folder}/pgbouncer.ini`, settings);
  for (const file of readdirSync(folder)) chmodSync(`${folder}/${file}`, 0o644);
  const libraries = readdirSync(`${PGBOUNCER_ROOT}/usr/lib`).map((name) => `${PGBOUNCER_ROOT}/usr/lib/${name}`);
  // It refuses to run as root.
  const user = process.getuid?.() === 0 ? ["-u", "nobody"] : [];
  const bouncer = startProgram(`${PGBOUNCER_ROOT}/usr/sbin/pgbouncer`, [...user, `${folder}/pgbouncer.ini`], {
    env: { LD_LIBRARY_PATH: libraries.join(":") },
  });
  await until("PgBouncer is ready", () => bouncer.stderr.includes("process up") || bouncer.child.exitCode !== null);
  if (bouncer.child.exitCode !== null) throw new Error(`PgBouncer did not start: ${bouncer.stderr}`);
  return { port, url: server.url.replace(`:${server.port}/`, `:${port}/`) };
}
