import { isUtf8 } from "node:buffer";
import { CR, LF } from "../bytes.ts";
import { notUtf8 } from "../errors.ts";
import type { RawBatch, TextFormat } from "../format.ts";
import { lineRanges } from "../line-ranges.ts";
import type { TextWindow } from "../text-window.ts";

export const textFormat: TextFormat<null> = {
  plan: async (planning) => lineRanges(planning),
  texts: lineTexts,

  async *read(range, position, { window, batchSize, bad }) {
    const end = range.end ?? Number.POSITIVE_INFINITY;
    // Up to its first line end, what starts a byte early belongs to the range before.
    let foreign = position === undefined && range.start > 0;
    window.seek(foreign ? range.start - 1 : (position ?? 0));

    for (let index = 0; window.base + index < end; ) {
      await window.slide(index);
      const { base, ended } = window;
      const bytes = window.bytes.subarray(0, window.length);
      const complete = ended ? bytes.length : bytes.lastIndexOf(LF) + 1;
      const stop = Math.min(complete, end - base);
      index = foreign ? bytes.indexOf(LF) + 1 || bytes.length : 0;
      foreign &&= complete === 0;
      while (index < stop) {
        const batch: RawBatch = { records: [], offsets: [], position: 0 };
        for (const size = batchSize(); index < stop && batch.records.length < size; ) {
          const next = bytes.indexOf(LF, index) + 1 || bytes.length;
          const line = decodeLine(bytes, index, next);
          if (line.includes("\ufffd") && !isUtf8(bytes.subarray(index, next))) bad(base + index, notUtf8(line));
          else {
            batch.records.push(line);
            batch.offsets.push(base + index);
          }
          index = next;
        }
        batch.position = base + index;
        yield batch;
      }
      if (ended) return;
    }
  },
};

export async function lineTexts(_layout: null, window: TextWindow): Promise<(offset: number) => string> {
  return (offset) => {
    const [bytes, index] = [window.bytes.subarray(0, window.length), offset - window.base];
    return decodeLine(bytes, index, bytes.indexOf(LF, index) + 1 || bytes.length);
  };
}

function decodeLine(bytes: Buffer, start: number, next: number): string {
  let end = bytes[next - 1] === LF ? next - 1 : next;
  if (end > start && bytes[end - 1] === CR) end--;
  return bytes.toString("utf8", start, end);
}
