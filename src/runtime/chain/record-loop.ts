// The hot loop of a keyed step.
import type { Emitter } from "../emitter.ts";
import type { KeyedLogic } from "../keyed-logic.ts";
import type { Times } from "../operator.ts";
import type { KeyOf } from "../plan.ts";
import type { KeyedTable } from "../state/keyed-table.ts";
import type { Key } from "../state/keys.ts";
import type { NO_STATE } from "../state/slots.ts";
import type { HandlerOutput } from "./handler-output.ts";
import type { KeyContext } from "./key-context.ts";

export interface LoopParts {
  table: KeyedTable;
  context: KeyContext;
  keyOf: KeyOf;
  logic: KeyedLogic;
  emitter: Emitter;
  output: HandlerOutput;
  shortOutput: number;
  /** Slots that may have become empty. They are freed after the batch, which may still use them. */
  emptied: number[];
  fail(error: unknown, record: unknown): unknown;
  noState: typeof NO_STATE;
  dirty: number;
  /** The record whose outputs are only partly out, or -1. */
  pausedAt: number;
  /** A sum that is only there so that the compiler keeps the loop which brings state into the cache. */
  touched: number;
}

/** Runs a batch. False if it has paused: the same loop is then called again with the same batch. */
export type RecordLoop = (records: unknown[], times: Times) => boolean;

/** Runs `onRecord` over a batch. It is copied from its text, so it uses no import. */
export function recordLoop(parts: LoopParts): RecordLoop {
  const { table, context, keyOf, logic, emitter, output, shortOutput, emptied, fail, noState, dirty } = parts;
  const keepsOutputs = logic.keepsOutputs === true;
  let slots = new Int32Array(16);
  return (records, times) => {
    if (slots.length < records.length) slots = new Int32Array(records.length * 2);
    let i = parts.pausedAt;
    try {
      if (i < 0) {
        const keys = new Array<Key>(records.length);
        for (i = 0; i < records.length; i++) keys[i] = keyOf(records[i]);
        table.slotsOfMost(keys, slots);
        for (i = 0; i < records.length; i++) if (slots[i] < 0) slots[i] = table.slotOf(keys[i]);
        const { values, flags } = table;
        // In a short loop, the processor waits for several cache misses at once. Below, it would wait for each.
        let touched = 0;
        for (i = 0; i < records.length; i++) if (typeof values[slots[i]] === "object") touched++;
        parts.touched = touched;
        for (i = 0; i < records.length; i++) flags[slots[i]] |= dirty;
        i = 0;
      } else {
        if (!output.resume()) return false;
        table.values[slots[i]] = context.held;
        if (context.held === noState) emptied.push(slots[i]);
        parts.pausedAt = -1;
        i++;
      }
      const { values } = table;
      for (; i < records.length; i++) {
        const slot = slots[i];
        context.slot = slot;
        const held = values[slot];
        context.held = held;
        context.time = times === undefined ? Number.NaN : times[i];
        const outputs = logic.onRecord(records[i], context);
        if (outputs !== undefined && outputs !== null) {
          // State that is no object cannot be part of an output, which then needs no copy.
          const shared = keepsOutputs || typeof context.held === "object";
          if (!shared && Array.isArray(outputs) && outputs.length <= shortOutput)
            for (let j = 0; j < outputs.length; j++) emitter.emit(outputs[j], context.time);
          else if (!output.emitAll(outputs)) {
            parts.pausedAt = i;
            return false;
          }
        }
        if (typeof held !== "object" || held !== context.held) values[slot] = context.held;
        if (context.held === noState) emptied.push(slot);
      }
      return true;
    } catch (error) {
      throw fail(error, records[i]);
    }
  };
}
