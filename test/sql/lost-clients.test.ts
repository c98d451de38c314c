import { expect, test } from "vitest";
import { start, until } from "../support/processes.ts";
import { busySlots, ENDLESS, gateway, sqlCluster } from "./support.ts";

test("the slots of killed clients are freed, and clients that merely pause keep theirs", async () => {
  const timeouts = { "sql.fetch-timeout": "1h", "sql.query-timeout": "1h" };
  const { url, client } = await sqlCluster({}, { ...timeouts, "taskmanager.numberOfTaskSlots": 3 });
  const busy = (count: number) =>
    until(`${count} slots are busy`, async () => (await busySlots(client)) === count, 30_000);

  const paused = await gateway(url).open();
  const { nextResultUri } = await paused.page(`${await paused.submit("FROM range(1000000000000)")}/result/0`);

  // One waits for its first row. The other has rows that nobody takes from it, so it asks for no page.
  const waiting = start(["sql", "--url", url, ENDLESS]);
  const blocked = start(["sql", "--url", url, "--json", "FROM range(1000000000000)"]);
  await until("it prints", () => blocked.stdout);
  blocked.child.stdout.pause();
  await busy(3);
  waiting.kill();
  await busy(2);
  expect(blocked.child.exitCode).toBeNull();
  blocked.kill();
  blocked.child.stdout.resume();
  await busy(1);

  // As Flink's clients do, this one only fetches.
  const foreign = await gateway(url).open();
  const operation = await foreign.submit(ENDLESS);
  await busy(2);
  await fetch(`${url}${operation}/result/0`, { signal: AbortSignal.timeout(1_000) }).catch(() => {});
  await busy(1);
  expect((await foreign.page(`${operation}/result/0`)).errors[0]).toContain("connection to its client broke");

  expect(await paused.page(nextResultUri)).toMatchObject({ resultType: "PAYLOAD" });
});
