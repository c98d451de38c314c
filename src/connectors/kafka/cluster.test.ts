import { expect, onTestFinished, test, vi } from "vitest";
import { Cluster, protocolError } from "./cluster.ts";

const [UNKNOWN_TOPIC, NOT_LEADER] = [3, 6];

/** Each of the broker's refusals takes three seconds. */
function afterRefusals(codes: number[]) {
  let nowMs = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => nowMs);
  onTestFinished(() => clock.mockRestore());
  return new Cluster({ brokers: "127.0.0.1:1" }, new AbortController().signal).retrying("write", async () => {
    nowMs += 3_000;
    if (codes.length > 0) throw await protocolError(codes.shift());
    return "done";
  });
}

test.each([
  [[NOT_LEADER, UNKNOWN_TOPIC]],
  [[NOT_LEADER, NOT_LEADER, NOT_LEADER, UNKNOWN_TOPIC]],
  [[UNKNOWN_TOPIC, UNKNOWN_TOPIC, UNKNOWN_TOPIC]],
])("a broker that does not know a partition for a while is asked again: %j", async (codes) => {
  expect(await afterRefusals(codes)).toBe("done");
});

test("a partition that stays unknown restarts the job", async () => {
  const outcome = afterRefusals(Array(9).fill(UNKNOWN_TOPIC));
  await expect(outcome).rejects.toMatchObject({ code: "KAFKA_NO_TOPIC", retry: "limited" });
});
