// Repeats failed work with back-off.
import type { Scope } from "./scope.ts";

export interface RetryOptions {
  firstDelayMs?: number;
  maxDelayMs?: number;
  /** Hears of each failure, counted from 1. It may throw to give up. */
  failed?(error: unknown, failures: number): void;
}

/** Repeats `work` with a growing delay until it succeeds or `scope` closes. */
export async function retry<T>(scope: Scope, work: () => Promise<T>, options: RetryOptions = {}): Promise<T> {
  const { firstDelayMs = 20, maxDelayMs = 1_000 } = options;
  for (let failures = 1; ; failures++) {
    scope.throwIfClosed();
    try {
      return await scope.guard(work());
    } catch (error) {
      scope.throwIfClosed();
      options.failed?.(error, failures);
    }
    await scope.sleep(Math.min(maxDelayMs, firstDelayMs * 2 ** (failures - 1)));
  }
}
