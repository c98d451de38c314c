// Cuts time into even spans, or into the days of a time zone.

const DAY_MS = 86_400_000;
/** No zone has ever been this far from UTC. */
const FARTHEST_MS = 16 * 3_600_000;
const CACHED_DAYS = 10_000;

export type Span = readonly [start: number, end: number];

/** Cuts time into spans that follow each other, and gives the one that a time is in. */
export type Grid = (time: number) => Span;

export function floorTo(time: number, sizeMs: number): number {
  return Math.floor(time / sizeMs) * sizeMs + 0;
}

export function evenGrid(sizeMs: number): Grid {
  return (time) => [floorTo(time, sizeMs), floorTo(time, sizeMs) + sizeMs];
}

export function dayGrid(timeZone: string): Grid {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  const starts = new Map<number, number>();
  const dayAt = (time: number): number => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(time)) ?? [];
    return Math.floor((time + (sign === "-" ? -1000 : 1000) * (+hours * 3600 + +minutes * 60 + +seconds)) / DAY_MS);
  };
  // A day's start is found by search, since midnight may be skipped or come twice.
  const startOf = (day: number): number => {
    let low = starts.get(day);
    if (low !== undefined) return low;
    low = day * DAY_MS - FARTHEST_MS;
    for (let high = low + 2 * FARTHEST_MS; low < high; ) {
      const middle: number = Math.floor((low + high) / 2);
      if (dayAt(middle) >= day) high = middle;
      else low = middle + 1;
    }
    if (starts.size === CACHED_DAYS) starts.clear();
    starts.set(day, low);
    return low;
  };
  return (time) => {
    let day = Math.floor(time / DAY_MS) + 1;
    while (startOf(day) > time) day--;
    return [startOf(day), startOf(day + 1)];
  };
}
