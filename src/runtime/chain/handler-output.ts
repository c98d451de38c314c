// Sends on what a keyed step's handlers return. One call may yield any number of outputs, so it can pause halfway.
import { copyValue } from "../codec/copy.ts";
import type { Emitter } from "../emitter.ts";
import { asIterable, explainUnstorable } from "../step.ts";

/** An array up to this length is sent on without a pause. */
export const SHORT_OUTPUT = 64;

/** Outputs are copies, so that later changes to state never alter an output, nor the next step's changes the state. */
export class HandlerOutput {
  readonly #emitter: Emitter;
  readonly #context: { readonly time: number };
  #rest: Iterator<unknown> | undefined;

  constructor(emitter: Emitter, context: { readonly time: number }) {
    this.#emitter = emitter;
    this.#context = context;
  }

  /**
   * Sends a handler's outputs on. False if it has paused after a full batch. The context must then stay as it is until
   * `resume` returns true.
   */
  emitAll(outputs: unknown): boolean {
    if (!Array.isArray(outputs) || outputs.length > SHORT_OUTPUT) {
      this.#rest = asIterable(outputs)[Symbol.iterator]();
      return this.resume();
    }
    for (let i = 0; i < outputs.length; i++) this.#emit(outputs[i]);
    return true;
  }

  resume(): boolean {
    const rest = this.#rest as Iterator<unknown>;
    for (let item = rest.next(); !item.done; item = rest.next()) if (this.#emit(item.value)) return false;
    this.#rest = undefined;
    return true;
  }

  #emit(output: unknown): boolean {
    try {
      return this.#emitter.emit(copyValue(output, false), this.#context.time);
    } catch (error) {
      throw explainUnstorable(error, "an output");
    }
  }
}
