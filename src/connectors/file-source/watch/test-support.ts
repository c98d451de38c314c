// Plays the runtime's part for a watched source, one step at a time and on a clock that the test moves.
import { onTestFinished, vi } from "vitest";
import type { ReadContext, Source, Split } from "../../kit/contract.ts";

interface Progress {
  state: unknown;
  open: { split: Split; position: unknown }[];
  records: unknown[];
}

export class WatchedJob {
  holds = false;
  readonly #create: () => Source<unknown>;
  readonly #context: ReadContext;
  #source: Source<unknown>;
  #now: Progress = { state: undefined, open: [], records: [] };
  #stored: Progress = structuredClone(this.#now);
  #reading: AsyncIterator<{ records: unknown[]; position: unknown }> | undefined;

  constructor(create: () => Source<unknown>, context: ReadContext) {
    this.#create = create;
    this.#context = context;
    this.#source = create();
    vi.useFakeTimers({ toFake: ["Date"] });
    onTestFinished(async () => {
      vi.useRealTimers();
      await this.#reading?.return?.();
    });
  }

  get records(): unknown[] {
    return this.#now.records;
  }

  get state(): unknown {
    return this.#now.state;
  }

  async round(afterMs = 0): Promise<void> {
    vi.setSystemTime(Date.now() + afterMs);
    const { state, open } = this.#now;
    const round = { state, ended: [], open: open.map(({ split }) => split) };
    const before = JSON.stringify(state);
    const found = await this.#source.enumerator?.next(round, this.#context);
    if (JSON.stringify(state) !== before) throw new Error("The round changed the state that it was given.");
    this.#now.state = found?.state;
    this.holds = found?.holdsWatermark ?? false;
    open.push(...(found?.splits ?? []).map((split) => ({ split, position: undefined })));
  }

  async read(batches = Number.POSITIVE_INFINITY): Promise<void> {
    const { open, records } = this.#now;
    for (let count = 0; count < batches && open.length > 0; count++) {
      const [{ split, position }] = open;
      this.#reading ??= (this.#source.read(split, position, this.#context) as AsyncIterable<never>)[
        Symbol.asyncIterator
      ]();
      const { done, value } = await this.#reading.next();
      if (done) {
        this.#reading = undefined;
        open.shift();
      } else {
        records.push(...value.records);
        open[0].position = value.position;
      }
    }
  }

  /** Runs a round, reads all that is handed out, and gives the records that this added. */
  async step(afterMs = 0): Promise<unknown[]> {
    const from = this.records.length;
    await this.round(afterMs);
    await this.read();
    return this.records.slice(from);
  }

  checkpoint(): void {
    this.#stored = structuredClone(this.#now);
  }

  async crash(): Promise<void> {
    await this.#reading?.return?.();
    this.#reading = undefined;
    this.#now = structuredClone(this.#stored);
    this.#source = this.#create();
  }
}
