import fc from "fast-check";
import { expect, test } from "vitest";
import { generate } from "./generate.ts";
import type { ReadContext, SourceBatch, Split, SplitProgress } from "./kit/contract.ts";

test("each index is made once, through any changes of parallelism", async () => {
  const round = fc.tuple(
    fc.constantFrom(1, 2, 3, 7, 130),
    fc.integer({ min: 1, max: 40 }),
    fc.array(fc.nat(4), { minLength: 1 }),
  );
  await fc.assert(
    fc.asyncProperty(fc.nat(1000), fc.array(round), async (count, rounds) => {
      const source = generate((index) => index, { count });
      const made: number[] = [];
      let progress: SplitProgress<Split, unknown>[] | undefined;
      for (const [parallelism, batchSize, batches] of [...rounds, [2, 50, [Number.POSITIVE_INFINITY]] as const]) {
        const context = { parallelism, batchSize } as ReadContext;
        const splits = progress ? (source.resplit?.(progress, context) ?? []) : await source.splits(context);
        progress = splits.map((split, at) => {
          let position: unknown;
          for (let left = batches[at % batches.length]; left > 0; left--) {
            const [batch] = source.read(split, position, context) as Iterable<SourceBatch<number, unknown>>;
            if (!batch) return { split, position, done: true };
            made.push(...batch.records);
            position = batch.position;
          }
          return { split, position, done: false };
        });
      }
      expect(made.sort((a, b) => a - b)).toEqual([...new Array(count).keys()]);
    }),
    { seed: 6 },
  );
});

test.each([
  [10, 5],
  [3_000, 1_500],
  [1_000_000, 500_000],
])(
  "at %i a second, none is early or over 2 ms late, and a batch leaves once a millisecond at most",
  async (perSecond, count) => {
    let nowMs = 0;
    const context = {
      parallelism: 1,
      batchSize: 4096,
      now: () => nowMs,
      sleep: async (ms) => {
        nowMs += ms;
      },
    } as ReadContext;
    const source = generate((index) => nowMs - (index * 1000) / perSecond, { count, perSecond });
    const [split] = await source.splits(context);
    const batches = [];
    for await (const { records } of source.read(split, undefined, context)) {
      batches.push(records);
      nowMs += 0.01;
    }
    const delays = batches.flat();
    expect([delays.length, delays.find((ms) => ms < -1e-6 || ms > 2)]).toEqual([count, undefined]);
    expect(batches.length).toBeLessThanOrEqual(nowMs + 1);
  },
);
