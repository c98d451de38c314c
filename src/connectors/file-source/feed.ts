// Gives a window a file's text as UTF-8, whatever its compression and encoding.
import { chunksOf } from "../../formats/bytes.ts";
import { unpack } from "../../formats/compression.ts";
import { NAME_THE_ENCODING } from "../../formats/errors.ts";
import type { Feed } from "../../formats/text-window.ts";
import { decoder } from "../kit/index.ts";
import { type InputFile, isSeekable } from "./input-file.ts";
import type { Handle } from "./store.ts";

export function feedOf(file: InputFile, handle: Handle, readBytes: number, onPadding?: () => void): Feed {
  const { size, markBytes, textEnd, packing, name } = file;
  if (isSeekable(file)) return { handle, from: markBytes, length: textEnd ?? size - markBytes };
  const chunks = chunksOf(handle, 0, size, readBytes);
  const packed = packing !== undefined && packing !== "parquet";
  const bytes = packed ? firstBytes(unpack(packing, chunks, name, onPadding), file.unpackedEnd) : chunks;
  return { text: firstBytes(toUtf8(bytes, file), textEnd), live: false };
}

async function* firstBytes(chunks: AsyncIterable<Buffer>, count = Number.POSITIVE_INFINITY): AsyncGenerator<Buffer> {
  let left = count;
  for await (const chunk of chunks) {
    yield chunk.subarray(0, left);
    left -= chunk.length;
    if (left <= 0) return;
  }
}

/** Drops the byte-order mark. UTF-8 is checked by the formats, which can name the record. */
export async function* toUtf8(chunks: AsyncIterable<Buffer>, file: InputFile): AsyncGenerator<Buffer> {
  const decode = file.encoding === "utf-8" ? undefined : decoder(file.encoding, file.name, NAME_THE_ENCODING);
  let markBytes = file.markBytes;
  for await (const chunk of chunks) {
    const bytes = chunk.subarray(markBytes);
    markBytes = Math.max(0, markBytes - chunk.length);
    yield decode ? Buffer.from(decode(bytes, false)) : bytes;
  }
  // A file that is being written may end within a character.
  if (decode && !file.growing) yield Buffer.from(decode(Buffer.alloc(0), true));
}
