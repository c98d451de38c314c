// A key's slices of a sliding window, and the partial merges that let each window cost a few merges, however long it is.
//
// Eight slices make a block of level 0, eight of those a block of level 1, and so on. A window is a few slices at each end
// around a core of whole blocks. That core is a few blocks at each end around a core of the next level. Blocks and cores
// are merged once and kept, and the core of each level changes an eighth as often as the one around it.

import { ownCopy } from "../../runtime/callbacks.ts";
import type { Cells } from "../../runtime/state/cells.ts";
import type { Contribution, Folding } from "./folding.ts";
import { floorTo } from "./grid.ts";
import { between, first, insert, isShort, type Timeline } from "./timeline.ts";

const PARTS_PER_BLOCK = 8;

/** Merged accumulators. Undefined where there are no records. */
type Merged = unknown[] | undefined;

/** The earliest slice of a block keeps the block's accumulators, by level, so that they expire with it. */
type Slice = [start: number, accumulators: unknown[], blocks?: Merged[]];

export interface Slices {
  all: Timeline<Slice>;
  /** The latest core of each level. */
  cores: ([start: number, end: number, accumulators: Merged] | undefined)[];
  /** No block or core reaches past this time. */
  mergedUpTo: number;
}

export function slicesOf(all: Timeline<Slice>): Slices {
  return { all, cores: [], mergedUpTo: Number.NEGATIVE_INFINITY };
}

/** Adds to any key's slices, and merges them. */
export class Slicing {
  readonly #sliceMs: number;
  readonly #folding: Folding;
  /** The length of a block, by level. */
  readonly #blockMs: number[] = [];

  constructor(sliceMs: number, windowMs: number, folding: Folding) {
    this.#sliceMs = sliceMs;
    this.#folding = folding;
    for (let ms = sliceMs * PARTS_PER_BLOCK; folding.condenses && ms * 2 <= windowMs; ms *= PARTS_PER_BLOCK)
      this.#blockMs.push(ms);
  }

  /** Adds a contribution to its slice. True if that slice is new. */
  add(cells: Cells, slices: Slices, time: number, contribution: Contribution): boolean {
    const from = floorTo(time, this.#sliceMs);
    if (from < slices.mergedUpTo) this.#forget(cells, slices, from);
    const reached = (slice: Slice): boolean => slice[0] >= from;
    const found = first(cells, slices.all, reached);
    const known = found?.[0] === from ? found[1] : undefined;
    const accumulators = this.#folding.add(known, contribution);
    if (!known) insert(cells, slices.all, reached, [from, accumulators]);
    return !known;
  }

  /** The accumulators of a window, which the caller may change. */
  merge(cells: Cells, slices: Slices, start: number, end: number): Merged {
    if (isShort(slices.all)) return this.#addParts(undefined, cells, slices, start, end, 0);
    slices.mergedUpTo = Math.max(slices.mergedUpTo, end);
    return this.#aroundCore(cells, slices, start, end, 0);
  }

  #aroundCore(cells: Cells, slices: Slices, start: number, end: number, level: number): Merged {
    const blockMs = this.#blockMs[level];
    if (blockMs === undefined) return this.#addParts(undefined, cells, slices, start, end, level);
    const [from, to] = [floorTo(start + blockMs - 1, blockMs), floorTo(end, blockMs)];
    if (from >= to) return this.#addParts(undefined, cells, slices, start, end, level);
    let core = slices.cores[level];
    if (core?.[0] !== from || core[1] !== to) {
      core = [from, to, this.#aroundCore(cells, slices, from, to, level + 1)];
      slices.cores[level] = core;
    }
    const head = this.#addParts(undefined, cells, slices, start, from, level);
    return this.#addParts(this.#withCopyOf(head, core[2]), cells, slices, to, end, level);
  }

  /** Adds what blocks of `level` are made of, from `start` up to `end`: slices, or blocks of the level below. */
  #addParts(to: Merged, cells: Cells, slices: Slices, start: number, end: number, level: number): Merged {
    const firstFrom = (time: number): Slice | undefined => first(cells, slices.all, (slice) => slice[0] >= time);
    let merged = to;
    if (level === 0) {
      const within = between(
        cells,
        slices.all,
        (slice) => slice[0] >= start,
        (slice) => slice[0] >= end,
      );
      for (const slice of within) merged = this.#withCopyOf(merged, slice[1]);
      return merged;
    }
    const blockMs = this.#blockMs[level - 1];
    for (let slice = firstFrom(start); slice && slice[0] < end; ) {
      const blockEnd = floorTo(slice[0], blockMs) + blockMs;
      let block = slice[2]?.[level - 1];
      // A block of a single slice would only be a copy of it.
      if (!block && (firstFrom(slice[0] + 1)?.[0] ?? blockEnd) < blockEnd) {
        block = this.#addParts(undefined, cells, slices, blockEnd - blockMs, blockEnd, level - 1);
        slice[2] ??= [];
        slice[2][level - 1] = block;
      }
      merged = this.#withCopyOf(merged, block ?? slice[1]);
      slice = blockEnd < end ? firstFrom(blockEnd) : undefined;
    }
    return merged;
  }

  /** An aggregate's `merge` may change both of its arguments. */
  #withCopyOf(merged: Merged, kept: Merged): Merged {
    if (!kept) return merged;
    return merged ? this.#folding.merge(merged, ownCopy(kept)) : ownCopy(kept);
  }

  /** Drops the blocks and cores that lack a record which has come after them. */
  #forget(cells: Cells, slices: Slices, time: number): void {
    for (const [level, blockMs] of this.#blockMs.entries()) {
      const blocks = first(cells, slices.all, (slice) => slice[0] >= floorTo(time, blockMs))?.[2];
      if (blocks?.[level]) blocks[level] = undefined;
      const core = slices.cores[level];
      if (core && core[0] <= time && time < core[1]) slices.cores[level] = undefined;
    }
  }
}
