// A copy of a Parquet object that starts as its footer alone, and gains whole column chunks.
// Zeros are no valid header of a page, an index or a Bloom filter. So DuckDB fails on a missing chunk, and cannot misread it.
import type { FileMetaData } from "hyparquet";
import { type ByteRange, type Copy, fetchRanges } from "./copies.ts";

/** One column's part of a row group. */
export interface Chunk {
  copy: Copy;
  /** The top-level column that it belongs to. */
  column: string;
  /** Its pages, indexes and Bloom filter. Empty once they are fetched. */
  missing: ByteRange[];
}

export interface RowGroup {
  firstRow: number;
  endRow: number;
  chunks: Chunk[];
}

export interface SparseFile {
  path: string;
  /** Empty if the object was small enough to come whole. */
  groups: RowGroup[];
}

/** Holds most footers, so that one request is enough. */
const TAIL_BYTES = 64 * 1024;
/** The footer's length and the closing mark. */
const TRAILER_BYTES = 8;

export async function sparseFile(copy: Copy): Promise<SparseFile> {
  const { size } = copy.object;
  await copy.create();
  let tail = await copy.read([Math.max(0, size - TAIL_BYTES), size]);
  if (tail.length === size) {
    await copy.write(tail, 0);
    return { path: copy.path, groups: [] };
  }
  const footerStart = size - TRAILER_BYTES - tail.readUInt32LE(tail.length - TRAILER_BYTES);
  if (footerStart < size - tail.length)
    tail = Buffer.concat([await copy.read([footerStart, size - tail.length]), tail]);
  const footer = tail.subarray(footerStart - size);
  await copy.write(Buffer.from("PAR1"), 0);
  await copy.write(footer, footerStart);
  const { parquetMetadata } = await import("hyparquet");
  return { path: copy.path, groups: groupsOf(parquetMetadata(new Uint8Array(footer).buffer), footerStart, copy) };
}

/** Each part reaches to the start of the next, since some writers leave a length out or understate it. */
function groupsOf({ row_groups }: FileMetaData, footerStart: number, copy: Copy): RowGroup[] {
  let row = 0;
  const groups = row_groups.map(({ num_rows, columns }): RowGroup => {
    const chunks = columns.map(({ meta_data: meta, column_index_offset, offset_index_offset }): Chunk => {
      const starts = [
        meta?.dictionary_page_offset,
        meta?.data_page_offset,
        meta?.bloom_filter_offset,
        column_index_offset,
        offset_index_offset,
      ].map(Number);
      return {
        copy,
        column: meta?.path_in_schema[0] ?? "",
        missing: starts.filter((start) => start > 0 && start < footerStart).map((start) => [start, footerStart]),
      };
    });
    row += Number(num_rows);
    return { firstRow: row - Number(num_rows), endRow: row, chunks };
  });
  const ranges = groups.flatMap(({ chunks }) => chunks.flatMap(({ missing }) => missing)).sort(([a], [b]) => b - a);
  for (let at = 1; at < ranges.length; at++) {
    const [nextStart, nextEnd] = ranges[at - 1];
    ranges[at][1] = nextStart > ranges[at][0] ? nextStart : nextEnd;
  }
  return groups;
}

export function missingBytes(chunks: readonly Chunk[]): number {
  return chunks.flatMap(({ missing }) => missing).reduce((sum, [start, end]) => sum + end - start, 0);
}

export function fetchChunks(chunks: readonly Chunk[]): Promise<void> {
  const wanted = new Map<Copy, ByteRange[]>();
  for (const { copy, missing } of chunks) {
    if (!wanted.has(copy)) wanted.set(copy, []);
    wanted.get(copy)?.push(...missing.splice(0));
  }
  return fetchRanges(wanted);
}

/** Whether DuckDB may have met a chunk that is not there. A damaged file fails in the same words. */
export function isMiss(error: unknown): boolean {
  return /TProtocolException/.test(String(error));
}
