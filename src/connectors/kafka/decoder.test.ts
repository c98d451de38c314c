import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test, vi } from "vitest";
import { Decoder } from "./decoder.ts";

const batches = [
  { leaderEpoch: 0, records: [{ offset: 0, timestamp: 0, key: null, value: Buffer.from("1"), headers: [] }] },
];

test.each([
  ["hangs up", (request) => request.socket.destroy(), () => undefined],
  ["does not answer", () => {}, () => AbortSignal.timeout(20)],
])("no record is skipped because a codec's registry %s", async (_, serve, signal) => {
  const registry = createServer(serve).listen(0, "127.0.0.1");
  onTestFinished(() => registry.close().closeAllConnections());
  await once(registry, "listening");
  const decode = () => fetch(`http://127.0.0.1:${registry.address().port}`, { signal: signal() });
  const context = { batchSize: 10, skipped: vi.fn() };
  const decoder = new Decoder({ format: { decode }, onBadRecord: "skip" }, { topic: "t", partition: 0 }, context);
  await expect(decoder.batches(batches, 0, { offset: 1 }).next()).rejects.toThrow(/fetch failed|timeout/);
  expect(context.skipped).not.toHaveBeenCalled();
});
