// Bounded concurrency for many small pieces of I/O.

/** Works on at most `lanes` items at a time. After a failure it starts no more, and rejects once none is under way. */
export async function inLanes<T>(
  items: readonly T[],
  lanes: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    try {
      while (next < items.length && failures.length === 0) await work(items[next++]);
    } catch (error) {
      failures.push(error);
    }
  };
  await Promise.all(Array.from({ length: Math.min(lanes, items.length) }, lane));
  if (failures.length > 0) throw failures[0];
}
