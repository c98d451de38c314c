import type { Planning, Range } from "./format.ts";

/** Cuts a text blindly. A line belongs to the range that holds its first byte, and every position is a line's start. */
export function lineRanges({ window: { textBytes: size = 1 }, splitBytes }: Planning): Range<null>[] {
  const ranges: Range<null>[] = [];
  for (let start = 0; start < size; start += splitBytes) {
    ranges.push({ start, end: start + splitBytes < size ? start + splitBytes : null, layout: null });
  }
  return ranges;
}
