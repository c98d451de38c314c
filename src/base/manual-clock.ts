// The clock of tests, and of jobs that run inside a test.

// Node's own timers, not the globals, which a test runner's fake timers replace.
import { setImmediate } from "node:timers";
import { Changes } from "./changes.ts";
import type { Clock, Stop } from "./clock.ts";
import type { Scope } from "./scope.ts";

/** A clock window ticks ten times a second, so a long advance has to end in strides. */
const EXACT_STEPS = 1_000;
const STRIDES = 500;

/** A clock that moves only when told to. All work is scheduled through it, so it also knows when there is none left. */
export class ManualClock implements Clock {
  readonly #timers = new Set<{ dueMs: number; action: () => void }>();
  readonly #changes = new Changes();
  #nowMs: number;
  #busy = 0;

  constructor(nowMs = 0) {
    this.#nowMs = nowMs;
  }

  get timerCount(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#nowMs;
  }

  monotonic(): number {
    return this.#nowMs;
  }

  after(delayMs: number, action: () => void): Stop {
    const timer = { dueMs: this.#nowMs + delayMs, action };
    this.#timers.add(timer);
    if (delayMs <= 0) this.soon(() => this.#timers.delete(timer) && action());
    return () => void this.#timers.delete(timer);
  }

  soon(action: () => void): void {
    this.#busy++;
    setImmediate(() => {
      action();
      this.#done();
    });
  }

  /** Makes `untilIdle` wait for work that happens outside the runtime. */
  waitFor<T>(work: PromiseLike<T>, scope: Scope): Promise<T> {
    this.#busy++;
    return scope.guard(work).finally(() => this.#done());
  }

  /** Resolves once nothing more can happen without new input or time. */
  async untilIdle(scope?: Scope): Promise<void> {
    do {
      if (scope) await this.#changes.until(scope, () => this.#busy === 0);
      // Promises that have just resolved may still schedule more.
      await new Promise((resolve) => setImmediate(resolve));
    } while (this.#busy > 0);
    scope?.throwIfClosed();
  }

  async advance(ms: number, scope?: Scope): Promise<void> {
    await this.untilIdle(scope);
    const endMs = this.#nowMs + ms;
    // A stride is whole seconds, so that ticks keep their phase.
    const strideMs = Math.floor(ms / STRIDES / 1_000) * 1_000;
    for (let step = 0; this.#nowMs < endMs; step++) {
      const dueMs = Math.min(...Array.from(this.#timers, (timer) => timer.dueMs));
      this.#nowMs = Math.min(endMs, Math.max(dueMs, this.#nowMs + (step < EXACT_STEPS ? 0 : strideMs)));
      for (const timer of [...this.#timers])
        if (timer.dueMs <= this.#nowMs && this.#timers.delete(timer)) timer.action();
      await this.untilIdle(scope);
    }
  }

  /** Time passes and no timer fires, as for a frozen process. */
  skip(ms: number): void {
    this.#nowMs += ms;
  }

  #done(): void {
    if (--this.#busy === 0) this.#changes.notify();
  }
}
