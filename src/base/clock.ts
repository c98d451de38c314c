// Time and timers behind one interface.

/** Undoes a subscription or a timer. Calling it twice is harmless. */
export type Stop = () => void;

/** All time that the control plane and the runtime see, so that a simulation can replace it. */
export interface Clock {
  /** Epoch milliseconds. For people to read: it may jump. */
  now(): number;
  /** Milliseconds since an arbitrary moment. Leases and timeouts use this one. */
  monotonic(): number;
  after(delayMs: number, action: () => void): Stop;
  /** Runs `action` once pending I/O has had a turn. */
  soon(action: () => void): void;
}

// Node fires a longer timer at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, action) {
    const timer = setTimeout(action, Math.min(delayMs, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
  soon: (action) => void setImmediate(action),
};
