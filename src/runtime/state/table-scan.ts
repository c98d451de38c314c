// Snapshots a table in turns with the records.
import { assert } from "../../base/assert.ts";
import { copyValue } from "../codec/copy.ts";
import type { GroupRange, Key } from "./keys.ts";
import { prefetch } from "./prefetch.ts";
import { DIRTY, markStored, NO_STATE } from "./slots.ts";
import type { StateBlock, StateFileWriter } from "./state-file.ts";
import type { Timers } from "./timers.ts";

export const BLOCK_KEYS = 1024;
/** In place of a slot's flags: its object went into a block as it is. */
const LENT = 0x80;

/** What a scan reads of a keyed table: its parallel arrays, indexed by slot. */
export interface ScannedTable {
  readonly range: GroupRange;
  readonly keys: readonly Key[];
  readonly values: readonly unknown[];
  readonly timers: Timers;
  readonly flags: Uint8Array;
  readonly groups: Uint16Array;
}

/**
 * Writes a table as it was when this was made: what had changed, and all of the key groups flagged in `whole`. The table
 * may be used meanwhile, if `preserve` is called before a slot is touched.
 */
export class TableScan {
  readonly writer: StateFileWriter;
  readonly #table: ScannedTable;
  readonly #whole: Uint8Array;
  /** The slots' flags as they were, and 0 once a slot has been dealt with. */
  readonly #flags: Uint8Array;
  readonly #timed: boolean;
  /**
   * One block for each group's keys with state, and one for those without. The table is then read in the order of its
   * memory.
   */
  readonly #blocks: StateBlock[];
  /** How far each block is filled. Its arrays are used again, as V8 would come to make new ones in its old space. */
  readonly #filled: Int32Array;
  /** For each block: objects of lower slots have been encoded. */
  readonly #lentFrom: Int32Array;
  #next = 0;

  constructor(
    table: ScannedTable,
    whole: Uint8Array,
    removed: readonly Key[],
    groupOf: (key: Key) => number,
    writer: StateFileWriter,
  ) {
    const { range, flags, keys, timers } = table;
    assert(whole.length === range.end - range.first, "a scan needs one flag for each key group of its table");
    this.writer = writer;
    this.#table = table;
    this.#whole = whole;
    this.#flags = flags.slice(0, keys.length);
    this.#timed = timers.count > 0;
    this.#blocks = Array.from({ length: whole.length * 2 }, (_, index) => ({
      group: range.first + (index >> 1),
      keys: [],
      values: [],
      timers: [],
    }));
    this.#filled = new Int32Array(this.#blocks.length);
    this.#lentFrom = new Int32Array(this.#blocks.length);
    markStored(flags, keys.length);

    const removals: Key[][] = Array.from(whole, () => []);
    for (const key of removed) removals[groupOf(key) - range.first].push(key);
    for (const [index, gone] of removals.entries()) {
      for (let at = 0; !whole[index] && at < gone.length; at += BLOCK_KEYS) {
        writer.add({ group: range.first + index, keys: gone.slice(at, at + BLOCK_KEYS), values: [], timers: [] });
      }
    }
  }

  preserve(slot: number): void {
    if (slot < 0 || slot >= this.#flags.length) return;
    if (slot >= this.#next) this.#take(slot, true);
    else if (this.#flags[slot] === LENT) this.#takeBack(slot);
  }

  /** Goes on for this many slots. True once all have been written. */
  advance(slots: number): boolean {
    const end = Math.min(this.#flags.length, this.#next + slots);
    while (this.#next < end) this.#take(this.#next++, false);
    const done = end === this.#flags.length;
    if (done) for (let index = 0; index < this.#blocks.length; index++) this.#write(index);
    return done;
  }

  /** A handler is about to get the slot's object, so a block that has not been encoded yet gets a copy. */
  #takeBack(slot: number): void {
    const { groups, values, range } = this.#table;
    const index = (groups[slot] - range.first) * 2;
    this.#flags[slot] = 0;
    if (slot < this.#lentFrom[index]) return;
    const held = this.#blocks[index].values;
    const at = held.indexOf(values[slot]);
    if (at >= 0) held[at] = copyValue(held[at], false);
  }

  #take(slot: number, copy: boolean): void {
    const flags = this.#flags[slot];
    if (flags === 0) return;
    this.#flags[slot] = 0;
    const { groups, keys, values, timers, range } = this.#table;
    const group = groups[slot] - range.first;
    if ((flags & DIRTY) === 0 && this.#whole[group] === 0) return;

    const value = values[slot];
    const index = group * 2 + (value === NO_STATE ? 1 : 0);
    const block = this.#blocks[index];
    const at = this.#filled[index]++;
    if (typeof value === "object") {
      if (!copy) this.#flags[slot] = LENT;
      block.values[at] = copy ? copyValue(value, false) : value;
    } else if (value !== NO_STATE) block.values[at] = value;
    if (this.#timed) block.timers[at] = timers.of(slot);
    block.keys[at] = keys[slot];
    if (at + 1 === BLOCK_KEYS) this.#write(index);
  }

  #write(index: number): void {
    const block = this.#blocks[index];
    const filled = this.#filled[index];
    if (filled === 0) return;
    this.#filled[index] = 0;
    this.#lentFrom[index] = this.#next;
    for (const column of [block.keys, block.values, block.timers]) if (column.length > filled) column.length = filled;
    prefetch(block.keys);
    prefetch(block.values);
    this.writer.add(block);
  }
}
