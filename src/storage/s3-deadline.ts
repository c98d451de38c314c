// Bounds the time of a call to S3.
import { deferred } from "../base/deferred.ts";

/** The options of one call of the SDK. */
export type Sending = { abortSignal: AbortSignal };

/**
 * Gives up on `work` after `timeoutMs`, which `extend` starts anew, or once `signal` aborts. It rejects by itself, since
 * the SDK does not heed its signal while it backs off or looks for credentials.
 */
export async function withDeadline<T>(
  timeoutMs: number,
  work: (sending: Sending, extend: () => void) => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const outcome = deferred<T>();
  const giveUp = (reason: unknown): void => {
    outcome.reject(reason);
    controller.abort();
  };
  const stop = (): void => giveUp(signal?.reason);
  const timer = setTimeout(() => giveUp(new Error(`timed out after ${timeoutMs} ms`)), timeoutMs);
  signal?.addEventListener("abort", stop);
  try {
    work({ abortSignal: controller.signal }, () => timer.refresh()).then(outcome.resolve, outcome.reject);
    return await outcome.promise;
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", stop);
  }
}
