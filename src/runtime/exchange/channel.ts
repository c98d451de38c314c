// The two ends of a channel between subtasks, and their flow control.
import type { Clock } from "../../base/clock.ts";
import { WATERMARK, weightOf } from "./frames.ts";

// Credits count records. The receiver sizes the window to what it gets through in about BUFFERED_MS, so a fast job
// never waits for credit, and behind a slow one a barrier has little to queue behind.
const FIRST_WINDOW = 256;
const LEAST_WINDOW = 16;
const GATE_WINDOW = 1 << 17;
const BUFFERED_MS = 100;

/** The sending end. A frame is never held back: the chain stops before the next batch instead. */
export class Outlet {
  readonly #deliver: (frame: Buffer) => void;
  credit = FIRST_WINDOW;

  constructor(deliver: (frame: Buffer) => void) {
    this.#deliver = deliver;
  }

  send(frame: Buffer): void {
    this.credit -= weightOf(frame);
    this.#deliver(frame);
  }
}

/** The receiving end. */
export class Inlet {
  watermark = Number.NEGATIVE_INFINITY;
  ended = false;
  idle = false;
  /** The inlet has delivered the barrier that its gate is aligning. */
  blocked = false;
  readonly #clock: Clock;
  readonly #grant: (credit: number) => void;
  readonly #maxWindow: number;
  readonly #queue: Buffer[] = [];
  #window = FIRST_WINDOW;
  #consumed = 0;
  #grantedAtMs: number;

  /** `siblings` is the number of inlets that share the gate's memory. */
  constructor(clock: Clock, siblings: number, grant: (credit: number) => void) {
    this.#clock = clock;
    this.#grant = grant;
    this.#maxWindow = Math.max(FIRST_WINDOW * 8, Math.floor(GATE_WINDOW / siblings));
    this.#grantedAtMs = clock.monotonic();
  }

  add(frame: Buffer): void {
    const last = this.#queue.length - 1;
    if (frame[0] === WATERMARK && last >= 0 && this.#queue[last][0] === WATERMARK) {
      this.#queue[last] = frame;
      this.#consume(1);
    } else this.#queue.push(frame);
  }

  peek(): Buffer | undefined {
    return this.blocked ? undefined : this.#queue[0];
  }

  take(): Buffer {
    const frame = this.#queue.shift() as Buffer;
    this.#consume(weightOf(frame));
    return frame;
  }

  #consume(weight: number): void {
    this.#consumed += weight;
    if (this.#consumed * 4 < this.#window) return;
    const nowMs = this.#clock.monotonic();
    const fitting = (this.#consumed * BUFFERED_MS) / Math.max(nowMs - this.#grantedAtMs, 0.001);
    // With nothing waiting, a low rate is the sender's, and no reason to shrink.
    const least = this.#queue.length === 0 ? this.#window : Math.max(LEAST_WINDOW, this.#window / 2);
    const window = Math.ceil(Math.max(least, Math.min(fitting, this.#window * 2, this.#maxWindow)));
    const credit = this.#consumed + window - this.#window;
    this.#window = window;
    this.#consumed = 0;
    this.#grantedAtMs = nowMs;
    this.#grant(credit);
  }
}
