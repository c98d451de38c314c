// Lifetimes, which own all timers and waits.
import { setMaxListeners } from "node:events";
import type { Clock, Stop } from "./clock.ts";
import { ignore } from "./deferred.ts";
import { MillraceError } from "./errors.ts";

const CLOSED = new MillraceError("CLOSED", { message: "The operation was stopped.", retry: "always" });

/**
 * A lifetime: of a process, a leader's term, a job or an attempt. Closing it cancels its timers, closes its children
 * and rejects everything that waits through it, so no work outlives its owner and no wait is left pending.
 */
export class Scope {
  readonly clock: Clock;
  #cleanups: Set<() => void> | undefined = new Set();
  #reason: unknown;
  #signal: AbortSignal | undefined;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  get closed(): boolean {
    return this.#cleanups === undefined;
  }

  /** How many timers, waits, children and clean-ups the scope holds. A leak shows here. */
  get attached(): number {
    return this.#cleanups?.size ?? 0;
  }

  /** What waits are rejected with, once closed. */
  get reason(): unknown {
    return this.#reason;
  }

  get signal(): AbortSignal {
    if (!this.#signal) {
      const controller = new AbortController();
      setMaxListeners(0, controller.signal);
      this.#signal = controller.signal;
      this.onClose(() => controller.abort(this.#reason));
    }
    return this.#signal;
  }

  /** Runs the clean-ups, newest first. */
  close(reason: unknown = CLOSED): void {
    const cleanups = this.#cleanups;
    if (!cleanups) return;
    this.#cleanups = undefined;
    this.#reason = reason;
    for (const cleanup of [...cleanups].reverse()) if (cleanups.has(cleanup)) cleanup();
  }

  /** Runs `cleanup` when the scope closes, or at once if it has closed. */
  onClose(cleanup: () => void): Stop {
    const cleanups = this.#cleanups;
    if (!cleanups) {
      cleanup();
      return ignore;
    }
    cleanups.add(cleanup);
    return () => void cleanups.delete(cleanup);
  }

  child(): Scope {
    const child = new Scope(this.clock);
    child.onClose(this.onClose(() => child.close(this.#reason)));
    return child;
  }

  throwIfClosed(): void {
    if (this.closed) throw this.#reason;
  }

  /** Settles as `work` does, unless the scope closes first. */
  guard<T>(work: PromiseLike<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      const forget = this.onClose(() => reject(this.#reason));
      work.then(
        (value) => {
          forget();
          resolve(value);
        },
        (error: unknown) => {
          forget();
          reject(error);
        },
      );
    });
  }

  /** As `guard`, and rejects with `timedOut()` after `timeoutMs`. The work itself goes on. */
  within<T>(timeoutMs: number, work: PromiseLike<T>, timedOut: () => unknown): Promise<T> {
    const wait = this.child();
    wait.after(timeoutMs, () => wait.close(timedOut()));
    return wait.guard(work).finally(() => wait.close());
  }

  after(delayMs: number, action: () => void): Stop {
    if (this.closed) return ignore;
    const cancel = this.clock.after(delayMs, () => {
      forget();
      action();
    });
    const forget = this.onClose(cancel);
    return () => {
      forget();
      cancel();
    };
  }

  every(intervalMs: number, action: () => void): void {
    this.after(intervalMs, () => {
      this.every(intervalMs, action);
      action();
    });
  }

  sleep(delayMs: number): Promise<void> {
    return this.guard(new Promise<void>((resolve) => this.after(delayMs, resolve)));
  }

  /** Runs `work` in the background. Its failure goes to `failed`, unless the scope has closed by then. */
  spawn(work: () => Promise<unknown>, failed: (error: unknown) => void): void {
    work().catch((error: unknown) => {
      if (!this.closed) failed(error);
    });
  }
}
