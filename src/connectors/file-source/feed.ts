import { gunzip } from "./gzip.ts";
import { type InputFile, isSeekable } from "./input-file.ts";
import { chunksOf, type Handle } from "./store.ts";
import { transcoderFor } from "./transcoder.ts";

/** Where a window gets its text: from any offset of a UTF-8 file, or else in order from the start. */
export type Feed =
  | { handle: Handle }
  | {
      text: AsyncIterator<Buffer>;
      /** Whether the next chunk may be long in coming. */
      live: boolean;
    };

export function feedOf(file: InputFile, handle: Handle, readBytes: number): Feed {
  if (isSeekable(file)) return { handle };
  const chunks = chunksOf(handle, 0, file.size, readBytes);
  const bytes = file.packing === "gzip" ? firstBytes(gunzip(chunks, file.name), file.unpackedEnd) : chunks;
  return { text: firstBytes(toUtf8(bytes, file), file.textEnd), live: false };
}

async function* firstBytes(chunks: AsyncIterable<Buffer>, count = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
  let left = count;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

/** Also drops the byte-order mark. */
export async function* toUtf8(chunks: AsyncIterable<Buffer>, file: InputFile): AsyncGenerator<Buffer> {
  const transcode = transcoderFor(file);
  let markBytes = file.markBytes;
  for await (const chunk of chunks) {
    const bytes = chunk.subarray(markBytes);
    markBytes = Math.max(0, markBytes - chunk.length);
    yield transcode ? transcode(bytes, false) : bytes;
  }
  if (transcode) yield transcode(Buffer.alloc(0), true);
}
