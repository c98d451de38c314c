import { afterAll, beforeAll, expect, test } from "vitest";
import { describeWith } from "../services/programs.ts";
import { startZooKeeper, type ZooKeeper } from "../services/zookeeper-server.ts";
import { startHaCluster } from "../support/ha.ts";
import { type Settings, until } from "../support/processes.ts";
import { ENDLESS, fileTable, rowsOf } from "./support.ts";

async function expectFailover(backend: Settings, recovery: boolean) {
  const cluster = await startHaCluster(
    { ...backend, "high-availability.enable-job-recovery": recovery },
    { supervisors: 1 },
  );
  const [client, idle, stateful] = [await cluster.connect(), await cluster.connect(), await cluster.connect()];
  await rowsOf(idle, `CREATE TABLE t (a INT) ${fileTable("t", "csv")}`);
  await rowsOf(idle, "INSERT INTO t VALUES (7)");
  await rowsOf(stateful, "CREATE TEMPORARY VIEW t AS SELECT 8 AS a");
  const running = rowsOf(client, ENDLESS).catch((error) => error);
  await until("the query runs", async () => (await client.list()).some(({ state }) => state === "RUNNING"));

  const leader = await cluster.leader();
  leader.kill();
  expect(await running).toMatchObject({ code: "SQL_QUERY_LOST", fix: expect.stringContaining("Submit it again") });
  expect(await rowsOf(client, "FROM t")).toEqual([{ a: 7 }]);
  expect(await rowsOf(idle, "FROM t")).toEqual([{ a: 7 }]);
  // Its `t` now means another table, which it must not read unawares.
  await expect(rowsOf(stateful, "FROM t")).rejects.toMatchObject({ code: "SQL_SESSION_LOST" });
  expect(await rowsOf(stateful, "FROM t")).toEqual([{ a: 7 }]);

  await rowsOf(idle, "CREATE VIEW twice AS SELECT 2 * a AS a FROM t");
  expect(await rowsOf(client, "FROM twice")).toEqual([{ a: 14 }]);
}

test.each([true, false])(
  "with job recovery %s, a change of leader says to submit again, and keeps permanent tables",
  (recovery) => expectFailover({ "high-availability.type": "local" }, recovery),
);

test("a continuous INSERT outlives its session and its leader", async () => {
  const cluster = await startHaCluster({ "high-availability.type": "local" }, { supervisors: 1 });
  const [client, other] = [await cluster.connect(), await cluster.connect()];
  await rowsOf(client, "CREATE TEMPORARY TABLE ticks (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '50')");
  await rowsOf(client, "CREATE TEMPORARY TABLE nowhere (n INT) WITH ('connector' = 'blackhole')");
  await rowsOf(client, "SET 'execution.checkpointing.interval' = '100 ms'");
  const [{ "job id": jobId }] = await rowsOf(client, "INSERT INTO nowhere FROM ticks");
  await client.close();
  (await cluster.leader()).kill();
  const before = (await other.status(jobId)).checkpoint?.id ?? 0;
  await until("it goes on", async () => (await other.status(jobId)).checkpoint?.id > before + 1);
  expect(await rowsOf(other, "SHOW JOBS")).toMatchObject([{ "job id": jobId, status: "RUNNING" }]);
});

test("a session's loss is told even if the first to hear of it was a page that nobody read", async () => {
  const cluster = await startHaCluster({ "high-availability.type": "local" }, { supervisors: 1 });
  const [client, other] = [await cluster.connect(), await cluster.connect()];
  await rowsOf(client, "CREATE VIEW t AS SELECT 7 AS a");
  await rowsOf(client, "CREATE TEMPORARY VIEW t AS SELECT 8 AS a");
  const leader = await cluster.leader();
  // The next page has been asked for when the first row comes.
  for await (const _ of client.sql("FROM range(1000000000)")) {
    leader.kill();
    await client.cluster();
    await rowsOf(other, "FROM t");
    break;
  }
  await expect(rowsOf(client, "FROM t")).rejects.toMatchObject({ code: "SQL_SESSION_LOST" });
  expect(await rowsOf(client, "FROM t")).toEqual([{ a: 7 }]);
});

describeWith(["zookeeper"], "on ZooKeeper", () => {
  let zk: ZooKeeper;
  beforeAll(async () => {
    zk = await startZooKeeper();
  });
  afterAll(() => zk?.stop());

  test("permanent tables outlive a leader, with job recovery off", () =>
    expectFailover({ "high-availability.type": "zookeeper", "high-availability.zookeeper.quorum": zk.quorum }, false));
});
