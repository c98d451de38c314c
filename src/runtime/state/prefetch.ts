// Warms the processor's cache ahead of a loop over state.

/** A sum that is only there so that the compiler keeps the loops which write to it. */
export const prefetched = { sum: 0 };

/**
 * Brings objects and strings into the processor's cache. In a short loop it waits for several misses at once, and in a
 * long one for each in turn.
 */
export function prefetch(items: readonly unknown[]): void {
  if (typeof items[0] === "number") return;
  let sum = 0;
  for (let i = 0; i < items.length; i++) if (typeof items[i] === "object") sum++;
  prefetched.sum = sum;
}
