// Change capture beside PostgreSQL's own programs, on the same server and the same log.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { here, importTypeScript, median, printTable, sandbox, spread } from "./harness.js";

const ROWS = Number(process.env.ROWS ?? 1_000_000);
const ROUNDS = Number(process.env.ROUNDS ?? 3);
const TRANSACTION_ROWS = 100;

export const capture = () => sandbox(measure);

async function measure({ folder: scratch }) {
  const { install, POSTGRES_BIN } = await importTypeScript("../test/services/install.ts", scratch);
  await install("postgres");
  const server = await (await importTypeScript("../test/services/postgres-server.ts", scratch)).startPostgres();
  const rates = { copy: [], snapshot: [], received: [], changes: [] };
  const timed = (program, ...args) => {
    const began = performance.now();
    execFileSync(`${POSTGRES_BIN}/${program}`, ["-d", server.url, ...args], { stdio: "ignore" });
    return ROWS / (performance.now() - began) / 1000;
  };
  try {
    await server.configure({ "postgresql.auto.conf": "wal_level = logical\nmax_wal_size = 8GB\nautovacuum = off" });
    for (let round = 0; round < ROUNDS; round++) {
      await server.query(`DROP TABLE IF EXISTS orders;
        CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, cents bigint, status text, placed timestamptz);
        INSERT INTO orders SELECT n, n % 1000, n % 9973, 'open', '2026-01-01'::timestamptz + n * interval '1.5 s' FROM generate_series(1, ${ROWS}) n`);
      await server.query("VACUUM ANALYZE orders");
      rates.copy.push(timed("psql", "-c", "COPY orders TO STDOUT"));
      await sandbox(async ({ folder }) => {
        const job = async (status) => ROWS / (await secondsOf(folder, server.url, status)) / 1e6;
        rates.snapshot.push(await job("open"));
        const [{ pubname }] = await server.query("SELECT pubname FROM pg_publication");
        await server.query("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')");
        await server.query(`DO $$ BEGIN FOR n IN 1..${ROWS} BY ${TRANSACTION_ROWS} LOOP
          UPDATE orders SET status = 'paid' WHERE id BETWEEN n AND n + ${TRANSACTION_ROWS - 1}; COMMIT; END LOOP; END $$`);
        const [{ end }] = await server.query("SELECT pg_logical_emit_message(true, 'end', '') AS end");
        const options = ["proto_version=1", `publication_names=${pubname}`].flatMap((option) => ["-o", option]);
        rates.received.push(
          timed("pg_recvlogical", "-S", "peer", "--start", "-E", end, "-F", "0", "-f", "/dev/null", ...options),
        );
        rates.changes.push(await job("paid"));
        await server.query(`SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots;
          SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots; DROP PUBLICATION ${pubname}`);
      });
    }
  } finally {
    await server.stop();
  }
  const line = (name, own, peer, theirs) => [
    name,
    spread(own, 2),
    peer,
    spread(theirs, 2),
    (median(own) / median(theirs)).toFixed(2),
  ];
  printTable(`Change capture of ${ROWS.toLocaleString("en-US")} rows. Million rows per second: median (range)`, [
    ["Work", "Millrace", "Peer", "Peer's rate", "Ratio"],
    line("Snapshot", rates.snapshot, "COPY", rates.copy),
    line("Updates from the log", rates.changes, "pg_recvlogical", rates.received),
  ]);
}

/** Runs the job until it has said how long its rows took, and stops it at a checkpoint that has them. */
async function secondsOf(folder, url, status) {
  const args = [
    "run",
    here("jobs/capture.ts"),
    "-p",
    "2",
    "--arg",
    `rows=${ROWS}`,
    "-D",
    "execution.checkpointing.interval=1s",
  ];
  const child = spawn(process.execPath, [here("../bin/millrace.js"), ...args], {
    cwd: folder,
    env: { ...process.env, SHOP_URL: url, AWAITED_STATUS: status },
    stdio: ["ignore", "pipe", "pipe"],
  });
  let errors = "";
  child.stderr.on("data", (text) => {
    errors += text;
  });
  let said;
  for await (const line of createInterface({ input: child.stdout })) {
    said = JSON.parse(line);
    break;
  }
  assert(said, errors);
  child.kill("SIGINT");
  await once(child, "close");
  return said;
}
