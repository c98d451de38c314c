import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chownSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import pg from "pg";
import { freePort, isAlive, until } from "../support/processes.ts";
import { POSTGRES_BIN } from "./install.ts";

const NOBODY = 65_534;

export type Postgres = Awaited<ReturnType<typeof startPostgres>>;

/** A PostgreSQL on loopback, with default settings and a password. */
export async function startPostgres() {
  const folder = mkdtempSync(join(tmpdir(), "millrace-postgres-"));
  const [port, password, data] = [await freePort(), randomUUID(), join(folder, "data")];
  const url = `postgres://millrace:${password}@127.0.0.1:${port}/postgres`;
  const isRoot = process.getuid?.() === 0;
  const bin = isRoot ? lendToNobody(folder) : POSTGRES_BIN;
  const options = { cwd: folder, env: { PATH: process.env.PATH }, ...(isRoot && { uid: NOBODY, gid: NOBODY }) };
  writeFileSync(join(folder, "password"), password, { mode: 0o644 });
  const setUp = ["-U", "millrace", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--locale=C", "--no-sync"];
  execFileSync(`${bin}/initdb`, ["-D", data, ...setUp], { ...options, stdio: "pipe", timeout: 60_000 });
  let pids = (): number[] => [];

  /** Runs SQL on a connection of its own, and gives the rows. */
  async function query(sql: string, values?: unknown[]) {
    const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 }).on("error", () => {});
    await client.connect();
    return (await client.query(sql, values).finally(() => client.end())).rows;
  }

  async function start(): Promise<void> {
    const settings = ["-D", data, "-p", `${port}`, "-h", "127.0.0.1", "-k", ""];
    const child = spawn(`${bin}/postgres`, settings, { ...options, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    child.stderr.on("data", (text) => {
      log = `${log}${text}`.slice(-4_000);
    });
    const hasEnded = () => child.exitCode !== null || child.signalCode !== null;
    // Each backend has a process group of its own. The server is stopped first, so that it starts no more.
    pids = () => {
      if (hasEnded()) return [];
      child.kill("SIGSTOP");
      const table = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" });
      const all = table.split("\n").map((line) => line.trim().split(/\s+/).map(Number));
      return [...all.filter(([, parent]) => parent === child.pid).map(([pid]) => pid), child.pid as number];
    };
    ended = new Promise((resolve) => child.on("exit", resolve));
    await until("PostgreSQL is ready", () => hasEnded() || query("SELECT 1"));
    if (hasEnded()) throw new Error(`PostgreSQL did not start: ${log}`);
  }

  function signalAll(): number[] {
    const all = pids();
    for (const pid of all) process.kill(pid, "SIGKILL");
    return all;
  }

  /** `kill -9` of the server and all its backends. `start` brings it back, with its data. */
  async function kill(): Promise<void> {
    const all = signalAll();
    await ended;
    await until("PostgreSQL has ended", () => !all.some(isAlive));
  }

  /** A fast shutdown, which unlike a kill frees the shared memory. */
  async function shutDown(): Promise<void> {
    const server = pids().at(-1);
    if (server) for (const signal of ["SIGINT", "SIGCONT"]) process.kill(server, signal);
    await ended;
  }

  async function stop(): Promise<void> {
    process.off("exit", signalAll);
    await shutDown();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Writes files into the data folder, such as `pg_hba.conf`, and restarts the server to read them. */
  async function configure(files: Record<string, string>): Promise<void> {
    await shutDown();
    for (const [name, text] of Object.entries(files)) {
      writeFileSync(join(data, name), text, { mode: 0o600 });
      if (isRoot) chownSync(join(data, name), NOBODY, NOBODY);
    }
    await start();
  }

  let ended: Promise<unknown> | undefined;
  process.once("exit", signalAll);
  await start();
  return { url, port, password, query, start, kill, shutDown, configure, stop };
}

/** The server refuses to run as root, and no other user can reach root's cache. Gives the folder of a copy's programs. */
function lendToNobody(folder: string): string {
  const copy = join(folder, "install");
  try {
    execFileSync("cp", ["-al", dirname(POSTGRES_BIN), copy], { stdio: "pipe" });
  } catch {
    rmSync(copy, { recursive: true, force: true });
    execFileSync("cp", ["-a", dirname(POSTGRES_BIN), copy]);
  }
  // These have the install's path built in. Conda leaves room after each such string, to relocate it in this way.
  const prefix = dirname(POSTGRES_BIN);
  for (const program of ["initdb", "postgres"]) {
    const path = join(copy, "bin", program);
    const bytes = readFileSync(path);
    for (let at = bytes.indexOf(prefix); at >= 0; at = bytes.indexOf(prefix, at + 1)) {
      const end = bytes.indexOf(0, at);
      const moved = bytes.toString("utf8", at, end).replaceAll(prefix, copy);
      bytes.fill(0, at, end).write(moved, at);
    }
    // It may be a hard link to the original.
    rmSync(path);
    writeFileSync(path, bytes, { mode: 0o755 });
  }
  chownSync(folder, NOBODY, NOBODY);
  return join(copy, "bin");
}
