// Shares a worker's thread between a subtask's pumps and the event loop.
import type { Scope } from "../base/scope.ts";
import type { Pump } from "./operator.ts";

// Between slices the event loop moves frames, credits and commands.
const SLICE_MS = 3;
const SLICE_ROUNDS = 64;

/** Runs a subtask's pumps in turn while any has work. */
export class Scheduler {
  readonly #scope: Scope;
  readonly #failed: (error: unknown) => void;
  #pumps: readonly Pump[] = [];
  #awake = false;
  #endMs = 0;
  #roundsLeft = 0;

  constructor(scope: Scope, failed: (error: unknown) => void) {
    this.#scope = scope;
    this.#failed = failed;
  }

  start(pumps: readonly Pump[]): void {
    this.#pumps = pumps;
    this.wake();
  }

  wake(): void {
    if (this.#awake) return;
    this.#awake = true;
    this.#scope.clock.soon(this.#startSlice);
  }

  /**
   * As `wake`, but goes on at once with a slice that has time left. Otherwise an async source would get one batch for each
   * turn of the event loop, however long the rest of that turn takes. No pump may call it.
   */
  resume(): void {
    if (this.#hasTimeLeft()) this.#run();
    else this.wake();
  }

  readonly #startSlice = (): void => {
    this.#awake = false;
    this.#endMs = this.#scope.clock.monotonic() + SLICE_MS;
    this.#roundsLeft = SLICE_ROUNDS;
    this.#run();
  };

  #hasTimeLeft(): boolean {
    return this.#roundsLeft > 0 && this.#scope.clock.monotonic() < this.#endMs;
  }

  #run(): void {
    try {
      do {
        let worked = false;
        this.#roundsLeft--;
        for (const pump of this.#pumps) worked = (!this.#scope.closed && pump.pump()) || worked;
        if (!worked) return;
      } while (this.#hasTimeLeft());
      this.wake();
    } catch (error) {
      this.#failed(error);
    }
  }
}
