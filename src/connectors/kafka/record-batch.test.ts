import fc from "fast-check";
import { expect, test } from "vitest";
import { loadLibrary } from "./load-library.ts";
import { encodeBatch, recordsOf, splitBatches } from "./record-batch.ts";

const SEEDED = { seed: 2417, numRuns: 200 };
const library = await loadLibrary();
const bytes = fc.uint8Array({ maxLength: 200, size: "max" }).map((array) => Buffer.from(array));
const messages = fc.array(
  fc.record(
    {
      timestamp: fc.maxSafeNat(),
      key: fc.option(bytes),
      value: fc.option(bytes),
      headers: fc.array(fc.tuple(bytes, fc.option(bytes)), { maxLength: 2 }),
    },
    { noNullPrototype: true },
  ),
  { minLength: 1, maxLength: 5 },
);

test("a batch gives back its messages", () =>
  fc.assert(
    fc.asyncProperty(messages, fc.constantFrom("none", "gzip", "snappy", "lz4"), async (sent, compression) => {
      const { batches } = splitBatches(library, await encodeBatch(library, sent, compression));
      expect(recordsOf(library, batches[0])).toEqual(sent.map((message, offset) => ({ ...message, offset })));
    }),
    { ...SEEDED, numRuns: 60 },
  ));

test("a batch with a changed byte behind its leader epoch is damaged, and one that is cut short is left out", () =>
  fc.assert(
    fc.asyncProperty(messages, fc.nat(), fc.integer({ min: 1, max: 255 }), async (sent, place, change) => {
      const batch = await encodeBatch(library, sent);
      expect(splitBatches(library, batch.subarray(0, place % batch.length))).toEqual({ batches: [] });
      batch[16 + (place % (batch.length - 16))] ^= change;
      expect(splitBatches(library, batch)).toEqual({ batches: [], damage: expect.any(String) });
    }),
    SEEDED,
  ));
