// Sources and runs that the tests of the builder share.
import type { Job, ReadOptions, Source, Stream } from "../index.ts";
import type { Deployment } from "../protocol/task.ts";
import { range, TestRun } from "../runtime/test-support.ts";

export const sorted = (records: unknown[]): string[] => records.map((record) => JSON.stringify(record)).sort();

export const ON_DISK: Partial<Deployment> = { disk: { cacheKeys: 3 } };

/** A seeded source of whole numbers below its argument. */
export type Dice = (below: number) => number;

export function dice(seed: number): Dice {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
}

/** A source that can be read again, and that a test fills while the job runs. */
export class Feed<T> implements Source<T, { id: string }, number> {
  readonly bounded: boolean;
  readonly #splits: T[][];
  readonly #waiting: (() => void)[] = [];
  #ended = false;

  constructor({ splits = 1, bounded = false } = {}) {
    this.#splits = range(splits).map(() => []);
    this.bounded = bounded;
  }

  /** Deals the records to all splits, unless one is named. */
  add(records: T[], split?: number): this {
    for (const [at, record] of records.entries()) this.#splits[split ?? at % this.#splits.length].push(record);
    for (const wake of this.#waiting.splice(0)) wake();
    return this;
  }

  end(): this {
    this.#ended = true;
    return this.add([]);
  }

  splits(): { id: string }[] {
    return this.#splits.map((_, index) => ({ id: String(index) }));
  }

  async *read({ id }: { id: string }, from: number | undefined, context: { batchSize: number; signal: AbortSignal }) {
    const all = this.#splits[Number(id)];
    let position = from ?? 0;
    context.signal.addEventListener("abort", () => this.add([]));
    while (!context.signal.aborted && (position < all.length || !this.#ended)) {
      const records = structuredClone(all.slice(position, position + context.batchSize));
      position += records.length;
      if (records.length > 0) yield { records, position };
      else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
  }
}

export interface Input<T> {
  records: T[];
  splits?: number;
  bounded?: boolean;
  options?: ReadOptions<T>;
}

/** Runs a job to its end through checkpoints and crashes, each time at another parallelism and with other state. */
export async function throughCrashes<T, Out>(
  roll: Dice,
  inputs: Input<T>[],
  build: (streams: Stream<T>[], job: Job) => Stream<Out>,
): Promise<TestRun<Out>> {
  const run = new TestRun<Out>();
  const feeds = inputs.map((input) => new Feed<T>(input));
  const left = inputs.map(({ records }) => [...records]);
  let [parallelism, onDisk, added] = [roll(3), roll(2) === 0, 0];
  const restart = (): Promise<void> => {
    parallelism = (parallelism + 1 + roll(2)) % 3;
    onDisk = !onDisk;
    const streams = (job: Job): Stream<T>[] => feeds.map((feed, at) => job.read(`in${at}`, feed, inputs[at].options));
    return run.start(parallelism + 1, (job) => build(streams(job), job), {
      ...(onDisk ? ON_DISK : {}),
      noCombining: roll(3) === 0,
    });
  };
  const addSome = (): Promise<void> => {
    for (const [at, feed] of feeds.entries()) {
      const some = left[at].splice(0, roll(inputs[at].records.length / 5));
      added += some.length;
      feed.add(some);
    }
    return run.untilRead(added - roll(10));
  };
  await restart();
  for (let crashes = 0; crashes < 2; crashes++) {
    for (let checkpoints = 0; checkpoints < 2; checkpoints++) {
      await addSome();
      await run.checkpoint({ commit: roll(2) === 0 });
    }
    await addSome();
    await restart();
  }
  for (const [at, feed] of feeds.entries()) feed.add(left[at]).end();
  await run.finish();
  return run;
}
