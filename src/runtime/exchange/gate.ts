// The receiving side of an exchange.
import { assert } from "../../base/assert.ts";
import type { Barrier, Operator, Pump } from "../operator.ts";
import type { Inlet } from "./channel.ts";
import { BARRIER, END, IDLE, readDataFrame, signalOf, TIMED_DATA, WATERMARK } from "./frames.ts";

/** Merges several channels into one chain: it takes the lowest watermark, and aligns barriers. */
export class Gate implements Pump {
  readonly #inlets: readonly Inlet[];
  readonly #next: Operator;
  readonly #barrierFor: (id: number) => Barrier;
  #watermark = Number.NEGATIVE_INFINITY;
  /** The checkpoint being aligned, if it is above `#lastEnded`. */
  #aligning = 0;
  /** The last checkpoint that passed or was given up. */
  #lastEnded = 0;
  /** The last checkpoint for which any channel had a provisional barrier. */
  #provisional = 0;
  #turn = 0;
  #idle = false;

  constructor(inlets: readonly Inlet[], next: Operator, barrierFor: (id: number) => Barrier) {
    this.#inlets = inlets;
    this.#next = next;
    this.#barrierFor = barrierFor;
  }

  pump(): boolean {
    const inlets = this.#inlets;
    let worked = false;
    // Signals go first, and go whether or not the chain has room.
    for (const inlet of inlets) {
      for (let frame = inlet.peek(); frame && frame[0] > TIMED_DATA; frame = inlet.peek()) {
        this.#signal(inlet, inlet.take());
        worked = true;
      }
    }
    for (let tried = 0; tried < inlets.length && this.#next.ready; tried++) {
      this.#turn = (this.#turn + 1) % inlets.length;
      const frame = inlets[this.#turn].peek();
      if (!frame || frame[0] > TIMED_DATA) continue;
      const { records, times } = readDataFrame(inlets[this.#turn].take());
      this.#inlets[this.#turn].idle = false;
      this.#idle = false;
      this.#next.push(records, times);
      worked = true;
    }
    return worked;
  }

  /** Ends the alignment of this checkpoint or an earlier one, and ignores their barriers from now on. */
  abandon(id: number): void {
    this.#lastEnded = Math.max(this.#lastEnded, id);
    if (this.#aligning <= id) for (const inlet of this.#inlets) inlet.blocked = false;
  }

  #signal(inlet: Inlet, frame: Buffer): void {
    if (frame[0] === WATERMARK) this.#advance(inlet, signalOf(frame));
    else if (frame[0] === BARRIER) this.#align(inlet, signalOf(frame));
    else if (frame[0] === IDLE) {
      inlet.idle = inlet.watermark < Number.POSITIVE_INFINITY;
      this.#combine();
    } else if (frame[0] === END) {
      inlet.ended = true;
      if (this.#inlets.every(({ ended }) => ended)) this.#next.end();
    }
  }

  #advance(inlet: Inlet, time: number): void {
    const mattered = inlet.idle || inlet.watermark <= this.#watermark || time === Number.POSITIVE_INFINITY;
    inlet.watermark = Math.max(inlet.watermark, time);
    inlet.idle = false;
    if (mattered) this.#combine();
  }

  /** With every channel idle or finished, the highest idle one counts, whichever fell silent last. */
  #combine(): void {
    let lowest = Number.POSITIVE_INFINITY;
    let highestIdle: number | undefined;
    for (const { idle, watermark } of this.#inlets) {
      if (idle) highestIdle = Math.max(highestIdle ?? watermark, watermark);
      else lowest = Math.min(lowest, watermark);
    }
    const idle = lowest === Number.POSITIVE_INFINITY && highestIdle !== undefined;
    const time = idle ? (highestIdle as number) : lowest;
    // A watermark is repeated to say that this input counts again.
    const told = time > this.#watermark || (this.#idle && !idle);
    this.#watermark = Math.max(this.#watermark, time);
    if (told) this.#next.watermark(this.#watermark);
    if (idle && (told || !this.#idle)) this.#next.idle();
    this.#idle = idle;
  }

  #align(inlet: Inlet, signal: number): void {
    const id = Math.abs(signal);
    if (id <= this.#lastEnded) return;
    if (signal < 0) this.#provisional = id;
    if (id > this.#aligning) this.abandon(id - 1);
    assert(id >= this.#aligning, "the barrier of an abandoned checkpoint is being aligned");
    assert(!inlet.blocked, "a channel was read while it waited at a barrier");
    this.#aligning = id;
    inlet.blocked = true;
    // The barrier is asked for at first sight, since that also starts the checkpoint at this subtask's own sources.
    const barrier = this.#barrierFor(id);
    if (!this.#inlets.every(({ blocked }) => blocked)) return;
    this.abandon(id);
    this.#next.barrier(this.#provisional === id ? barrier.provisionally() : barrier);
  }
}
