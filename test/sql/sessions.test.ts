import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { startHaCluster } from "../support/ha.ts";
import { until } from "../support/processes.ts";
import { busySlots, fileTable, gateway, rowsOf, sqlCluster } from "./support.ts";

async function twoTablesOfOrders(client) {
  await rowsOf(client, `CREATE TABLE orders (id INT) ${fileTable("orders", "csv")}`);
  await rowsOf(client, "CREATE DATABASE staging");
  await rowsOf(client, `CREATE TABLE staging.orders (id INT) ${fileTable("staged", "csv")}`);
  await rowsOf(client, "USE staging");
}

async function expectOnlyStagingDropped(client, code: string) {
  const drop = () => rowsOf(client, "DROP TABLE orders").catch((error) => error.code);
  expect(await Promise.all([drop(), drop(), drop()])).toEqual([code, code, code]);
  expect(await drop()).toEqual([]);
  expect(await rowsOf(client, "SHOW TABLES FROM default_database")).toHaveLength(1);
  expect(await rowsOf(client, "SHOW TABLES FROM staging")).toEqual([]);
}

test("after its session has expired, a client never falls back to the default database", async () => {
  const settings = { "sql-gateway.session.idle-timeout": "2s", "sql-gateway.session.max-num": 1 };
  const { client, url } = await sqlCluster({}, settings);
  const { call } = gateway(url);
  await twoTablesOfOrders(client);
  const other = await until("there is room for a session", async () => (await call("POST", "/sessions")).sessionHandle);
  await call("DELETE", `/sessions/${other}`);
  await expectOnlyStagingDropped(client, "SQL_SESSION_NOT_FOUND");
});

test("after a change of leader, a client never falls back to the default database", async () => {
  const cluster = await startHaCluster({ "high-availability.type": "local" }, { supervisors: 1 });
  const client = await cluster.connect();
  await twoTablesOfOrders(client);
  const leader = await cluster.leader();
  leader.kill();
  await cluster.leader(leader);
  await (await cluster.connect()).cluster();
  await expectOnlyStagingDropped(client, "SQL_SESSION_LOST");
});

test("whenever a statement is cancelled, its answer agrees with what it changed", async () => {
  const { cwd, url, client, rows } = await sqlCluster();
  const { open, call } = gateway(url);
  const { submit, page } = await open();
  const succeeds = async (operation: string) => {
    await call("POST", `${operation}/cancel`);
    return (await page(`${operation}/result/0`)).http === 200;
  };
  const created = await succeeds(await submit(`CREATE TABLE first (id INT) ${fileTable("first", "csv")}`));
  await rows(`CREATE TABLE t (id INT) ${fileTable("t", "csv")}`);
  expect(await rows("SHOW TABLES LIKE 'first'")).toHaveLength(Number(created));

  const names = () => (existsSync(`${cwd}/t`) ? readdirSync(`${cwd}/t`) : []);
  let inserted = 0;
  for (let round = 0; round < 20; round++) {
    const before = new Set(names());
    const operation = await submit("INSERT INTO t VALUES (1)");
    // As soon as the hidden file is there, the cancellation races with its rename.
    while (names().every((name) => before.has(name))) await new Promise(setImmediate);
    if (await succeeds(operation)) inserted++;
    await expect.poll(() => busySlots(client)).toBe(0);
    expect(names().filter((name) => name.startsWith("part-"))).toHaveLength(inserted);
  }
});
