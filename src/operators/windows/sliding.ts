// Sliding windows whose aggregates can merge.
import type { KeyedLogic, LibraryContext } from "../../runtime/keyed-logic.ts";
import { atTheirEnds } from "./fixed.ts";
import type { Contribution, Folding } from "./folding.ts";
import { floorTo, type Span } from "./grid.ts";
import { type Slices, Slicing, slicesOf } from "./slices.ts";
import { always, dropUntil, first, pageOut, timelineOfChunks } from "./timeline.ts";

export interface Sliding {
  sizeMs: number;
  stepMs: number;
}

/** The longest span that no window starts or ends within. */
export function sliceMs({ sizeMs, stepMs }: Sliding): number {
  return stepMs === 0 ? sizeMs : sliceMs({ sizeMs: stepMs, stepMs: sizeMs % stepMs });
}

export function slidingWindowsOf({ sizeMs, stepMs }: Sliding, time: number): Span[] {
  const spans: Span[] = [];
  for (let start = floorTo(time - sizeMs, stepMs) + stepMs; start <= time; start += stepMs)
    spans.push([start, start + sizeMs]);
  return spans;
}

/** A record is added to one slice, and a window merges its slices when it is emitted. One window's timer sets the next's. */
export function slidingLogic(window: Sliding, latenessMs: number, folding: Folding): KeyedLogic {
  const { sizeMs, stepMs } = window;
  const slicing = new Slicing(sliceMs(window), sizeMs, folding);
  /** The start of the first window that ends after `time`. */
  const firstStart = (time: number): number => floorTo(time - sizeMs, stepMs) + stepMs;
  const expiry = (time: number): number => floorTo(time, stepMs) + sizeMs - 1 + latenessMs;
  const resultOf = (slices: Slices, start: number, context: LibraryContext): unknown[] => {
    const merged = slicing.merge(context.cells, slices, start, start + sizeMs);
    return merged ? [folding.result(context, start, start + sizeMs, merged)] : [];
  };

  return {
    state: (): Slices => slicesOf([]),
    migrate: (chunks) => slicesOf(timelineOfChunks(chunks as [number, unknown[]][][])),
    pageOut: (slices, cells) => pageOut(cells, (slices as Slices).all),
    onRecord(record, context) {
      const { time, watermark } = context;
      if (firstStart(time) > time) return undefined;
      if (expiry(time) <= watermark) return folding.late(record as Contribution, context);
      const slices = context.state as Slices;
      if (slicing.add(context.cells, slices, time, record as Contribution)) {
        const next = firstStart(Math.max(time, watermark + 1));
        context.setTimer(next <= time ? next + sizeMs - 1 : expiry(time));
      }
      if (latenessMs === 0 || time > watermark) return undefined;
      const updates: unknown[] = [];
      const lastEmitted = Math.min(time, watermark + 1 - sizeMs);
      for (let start = firstStart(Math.max(time, watermark + 1 - latenessMs)); start <= lastEmitted; start += stepMs)
        updates.push(...resultOf(slices, start, context));
      return atTheirEnds(updates, context);
    },
    onTimer(time, context) {
      const { cells } = context;
      const slices = context.state as Slices;
      const start = time + 1 - sizeMs;
      const outputs = start % stepMs === 0 ? resultOf(slices, start, context) : [];
      dropUntil(cells, slices.all, (slice) => expiry(slice[0]) > time);
      const next = firstStart(time + 1);
      const earliest = first(cells, slices.all, always);
      const waiting = first(cells, slices.all, (slice) => slice[0] >= next);
      if (waiting) context.setTimer(Math.max(next, firstStart(waiting[0])) + sizeMs - 1);
      else if (earliest) context.setTimer(expiry(earliest[0]));
      else context.clear();
      return outputs;
    },
  };
}
