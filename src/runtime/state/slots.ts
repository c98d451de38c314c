// The flags that say which slots of a table a snapshot must write.

/** The value of a key that has no state. */
export const NO_STATE: unique symbol = Symbol("no state");

// A slot's flags.
export const LIVE = 1;
/** The slot has changed since the last snapshot. */
export const DIRTY = 2;
/** An earlier snapshot holds the key, so its removal must be recorded. */
export const STORED = 4;

// Flags are handled four at a time here, as a barrier waits for this over all keys.
const EACH = 0x01010101;

/** How many slots are dirty, and how many of those are stored. */
export function countDirty(flags: Uint8Array, slots: number): [dirty: number, stored: number] {
  const words = wordsOf(flags, slots);
  let dirty = 0;
  let stored = 0;
  for (let at = 0; at < words.length; at++) {
    const bits = (words[at] >> 1) & EACH;
    dirty += Math.imul(bits, EACH) >> 24;
    stored += Math.imul(bits & (words[at] >> 2), EACH) >> 24;
  }
  return [dirty, stored];
}

/** Turns DIRTY into STORED. */
export function markStored(flags: Uint8Array, slots: number): void {
  const words = wordsOf(flags, slots);
  for (let at = 0; at < words.length; at++)
    words[at] = (words[at] & ~(EACH * DIRTY)) | ((words[at] & (EACH * DIRTY)) << 1);
}

function wordsOf(flags: Uint8Array, slots: number): Int32Array {
  return new Int32Array(flags.buffer, 0, Math.ceil(slots / 4));
}
