import assert from "node:assert/strict";
import fc from "fast-check";
import { expect, test } from "vitest";
import { addCounts } from "../../protocol/job.ts";
import { removeObsoleteFiles } from "../../storage/checkpoint-files.ts";
import { MemoryStorage } from "../../storage/memory.ts";
import { KeyedTable } from "./keyed-table.ts";
import { groupsOf, hashKey, ownerOf } from "./keys.ts";
import { DIRTY, NO_STATE } from "./slots.ts";
import { Snapshots } from "./snapshots.ts";

type Entry = [value: unknown, timer: number | undefined];

class FlakyStorage extends MemoryStorage {
  failing = false;
  writtenBytes = 0;
  override async write(location: string, bytes: Uint8Array): Promise<void> {
    if (this.failing) throw new Error("storage is down");
    this.writtenBytes += bytes.length;
    return super.write(location, bytes);
  }
}

/** One keyed step on all of its subtasks. */
class Step {
  readonly storage = new FlakyStorage();
  stored: Awaited<ReturnType<Snapshots["take"]>>[] = [];
  readonly #groups: number;
  #subtasks: { table: KeyedTable; snapshots: Snapshots }[] = [];
  #attempt = 0;
  #id = 0;

  constructor(groups = 128) {
    this.#groups = groups;
  }

  async start(parallelism: number): Promise<this> {
    this.#attempt++;
    this.#subtasks = Array.from({ length: parallelism }, (_, subtask) => {
      const table = new KeyedTable(groupsOf(subtask, parallelism, this.#groups));
      return { table, snapshots: new Snapshots(table, this.storage, "job") };
    });
    for (const { snapshots } of this.#subtasks) await snapshots.restore("job", this.stored);
    return this;
  }

  set(key: number, [value, timer]: Entry): void {
    const { table } = this.#subtasks[ownerOf(hashKey(key) % this.#groups, this.#subtasks.length, this.#groups)];
    const slot = table.slotOf(key);
    table.values[slot] = value;
    table.timers.set(slot, timer);
    table.flags[slot] |= DIRTY;
    table.freeIfEmpty(slot);
  }

  fill(keys: number): this {
    for (let key = 0; key < keys; key++) this.set(key, [key, undefined]);
    return this;
  }

  /** Only the first `reached` subtasks see the barrier. */
  take(reached?: number) {
    const prefix = `${this.#attempt}-${++this.#id}`;
    return Promise.all(this.#subtasks.slice(0, reached).map(({ snapshots }, n) => snapshots.take(`${prefix}-${n}`)));
  }

  async complete(): Promise<void> {
    this.stored = await this.take();
    await removeObsoleteFiles(this.storage, "job", {
      id: this.#id,
      attempt: this.#attempt,
      runId: "",
      keyGroups: this.#groups,
      records: addCounts([]),
      subtasks: this.stored.map((chain) => [["step", { kind: "keyed", signature: "", watermark: "0", ...chain }]]),
    });
  }

  entries(): Map<unknown, unknown> {
    return new Map(
      this.#subtasks.flatMap(({ table }) =>
        table.keys.flatMap((key, slot) =>
          table.flags[slot] ? [[key, [table.values[slot], table.timers.of(slot)]] as const] : [],
        ),
      ),
    );
  }
}

test("a restore at any parallelism gives the last completed checkpoint, whatever became of the others", async () => {
  const entry = fc.tuple(
    fc.constantFrom<unknown>(NO_STATE, NO_STATE, 1, undefined, { a: "b" }),
    fc.constantFrom(undefined, undefined, 5, 7),
  );
  const round = fc.tuple(
    fc.array(fc.tuple(fc.integer({ min: -30, max: 30 }), entry), { maxLength: 40, size: "max" }),
    fc.constantFrom("complete", "complete", "abandon", "fail", "restart", "rescale"),
    fc.integer({ min: 1, max: 3 }),
  );
  await fc.assert(
    fc.asyncProperty(
      fc.constantFrom(0, 3300, 3300),
      fc.array(round, { minLength: 15, maxLength: 25 }),
      async (size, rounds) => {
        let parallelism = 2;
        const step = (await new Step(16).start(parallelism)).fill(size);
        await step.complete();
        let model = step.entries();
        let completed = new Map(model);
        for (const [changes, action, n] of [...rounds, [[], "restart", 0] as const]) {
          for (const [key, changed] of changes) {
            step.set(key, changed);
            if (changed[0] === NO_STATE && changed[1] === undefined) model.delete(key);
            else model.set(key, changed);
          }
          step.storage.failing = action === "fail";
          if (action === "complete") {
            await step.complete();
            completed = new Map(model);
          } else if (action === "abandon" || action === "fail") await step.take(n).catch(() => {});
          else {
            if (action === "rescale") parallelism = n;
            await step.start(parallelism);
            assert.deepEqual(step.entries(), completed);
            model = new Map(completed);
          }
        }
      },
    ),
    { seed: 5, numRuns: 12 },
  );
});

test.each([
  ["never", false],
  ["after every checkpoint", true],
])("the files stay few if the job restarts %s", async (_, restarts) => {
  const step = (await new Step(16).start(1)).fill(1500);
  for (let round = 0; round < 100; round++) {
    step.set(round, [-round, undefined]);
    await step.complete();
    if (restarts) await step.start(1);
    expect(step.storage.files.size).toBeLessThanOrEqual(42);
  }
});

test.each([
  ["numbers", (n) => n],
  ["objects", (n) => ({ n, total: n / 3 })],
])("changing one key in a hundred writes under a twentieth of a state of %s", async (_, stateOf) => {
  const step = await new Step().start(1);
  for (let key = 0; key < 100_000; key++) step.set(key, [stateOf(key), undefined]);
  await step.complete();
  const wholeBytes = step.storage.writtenBytes;
  for (let round = 0; round < 10; round++) {
    step.storage.writtenBytes = 0;
    for (let key = round; key < 100_000; key += 100) step.set(key, [stateOf(round), undefined]);
    await step.complete();
    expect(step.storage.writtenBytes / wholeBytes).toBeLessThan(0.05);
  }
});

test("changing one key writes no more of a large state than of a small one", async () => {
  const bytesFor = async (keys) => {
    const step = (await new Step().start(1)).fill(keys);
    await step.complete();
    step.storage.writtenBytes = 0;
    for (let round = 0; round < 30; round++) {
      step.set(round, [-round, undefined]);
      await step.complete();
    }
    const [{ writtenBytes, files }, entries] = [step.storage, step.entries()];
    expect(files.size).toBeLessThan(4);
    assert.deepEqual((await step.start(1)).entries(), entries);
    return writtenBytes;
  };
  expect(await bytesFor(200_000)).toBeLessThanOrEqual(await bytesFor(40_000));
});

test.each<[string, string, (file: Buffer) => Buffer | undefined]>([
  ["missing", "CHECKPOINT_DAMAGED", () => undefined],
  ["cut short", "CHECKPOINT_DAMAGED", (file) => file.subarray(0, -1)],
  ["altered", "CHECKPOINT_DAMAGED", (file) => file.fill(file[30] ^ 1, 30, 31)],
  ["from a later release", "FORMAT_TOO_NEW", (file) => file.fill(99, 4, 5)],
])("a file that is %s is named", async (_, code, damage) => {
  const step = (await new Step().start(1)).fill(10);
  await step.complete();
  const [[path, bytes]] = step.storage.files;
  const damaged = damage(Buffer.from(bytes));
  if (damaged) step.storage.files.set(path, damaged);
  else step.storage.files.delete(path);
  await expect(step.start(2)).rejects.toMatchObject({ code, message: expect.stringContaining(path) });
});

test.each([128, 4])(
  "a large table of %i groups is written as it was at the barrier, while it changes",
  async (groups) => {
    const storage = new MemoryStorage();
    const range = groupsOf(0, 1, groups);
    const table = new KeyedTable(range);
    const snapshots = new Snapshots(table, storage, "job");
    const contents = (of: KeyedTable) =>
      new Map(
        of.keys.flatMap((key, slot) =>
          of.flags[slot] ? [[key, JSON.stringify([of.values[slot], of.timers.of(slot)])] as const] : [],
        ),
      );
    let round = 0;
    const change = (keys: number) => {
      round++;
      for (let n = 0; n < keys; n++) {
        const key = (n * 7919 + round * 31) % 150_000;
        const slot = table.slotOf(key);
        const value = table.values[slot] === NO_STATE ? { rounds: [] } : (table.values[slot] as { rounds: number[] });
        value.rounds.push(round);
        if (key % 3 === 0) table.timers.add(slot, round * 1000 + (key % 1000));
        table.put(slot, round > 1 && n % 5 === 0 ? NO_STATE : value);
      }
      for (let slot = table.takeDue(round * 100 + 900); slot >= 0; slot = table.takeDue(round * 100 + 900))
        table.put(slot, table.values[slot]);
    };
    change(140_000);

    const taken = [];
    for (const turns of [1, 40, 2, 1]) {
      taken.push({ expected: contents(table), chain: snapshots.take(`1-${round}`) });
      for (let turn = 0; turn < turns; turn++) {
        change(2_000);
        await new Promise(setImmediate);
      }
    }
    for (const { expected, chain } of taken) {
      const restored = new KeyedTable(range);
      await new Snapshots(restored, storage, "job").restore("job", [await chain]);
      const found = contents(restored);
      expect([found.size, [...expected].find(([key, entry]) => found.get(key) !== entry)]).toEqual([
        expected.size,
        undefined,
      ]);
    }
  },
);
