// Unpacks gzip to its last byte: zlib alone stops, without an error, at a zero byte behind a member.
import { createGunzip, type Gunzip } from "node:zlib";
import { ignore } from "../../base/deferred.ts";
import { codeOf, messageOf } from "../../base/errors.ts";
import { damaged } from "./errors.ts";

const CHUNK_BYTES = 2 ** 18;
const EMPTY: Buffer = Buffer.alloc(0);

export function isGzip(head: Uint8Array): boolean {
  return head[0] === 0x1f && head[1] === 0x8b;
}

/** Zeros between and behind members are padding, as tapes and preallocated files have it. `onPadding` may refuse them. */
export async function* gunzip(
  chunks: AsyncIterable<Buffer>,
  name: string,
  onPadding: () => void = ignore,
): AsyncGenerator<Buffer> {
  const input = chunks[Symbol.asyncIterator]();
  let inflater: Gunzip | undefined;
  try {
    for (let rest: Buffer | undefined = EMPTY; rest; rest = await skipZeros(rest, input)) {
      inflater = createGunzip({ chunkSize: CHUNK_BYTES });
      const fed = feed(inflater, rest, input);
      yield* inflater;
      rest = await fed;
      if (rest.length === 0) return;
      onPadding();
    }
  } catch (error) {
    if (!codeOf(error)?.startsWith("Z_")) throw error;
    throw damaged(name, "gzip", causeOf(error));
  } finally {
    inflater?.destroy();
    // Not awaited: a pipe may never give the chunk that is being waited for.
    input.return?.().catch(ignore);
  }
}

/** Resolves to the bytes of the last chunk that zlib left unread, which are none at the end of the input. */
async function feed(inflater: Gunzip, first: Buffer, input: AsyncIterator<Buffer>): Promise<Buffer> {
  try {
    for (let chunk = first, given = 0; ; ) {
      given += chunk.length;
      await new Promise((resolve) => inflater.write(chunk, resolve));
      if (inflater.bytesWritten < given) return chunk.subarray(inflater.bytesWritten - given);
      const next = await input.next();
      if (next.done) break;
      chunk = next.value;
    }
    inflater.end();
  } catch (error) {
    inflater.destroy(error as Error);
  }
  return EMPTY;
}

/** Gives what follows the zeros, or undefined if the input ends with them. */
async function skipZeros(first: Buffer, input: AsyncIterator<Buffer>): Promise<Buffer | undefined> {
  for (let chunk = first; ; ) {
    const start = chunk.findIndex((byte) => byte !== 0);
    if (start >= 0) return chunk.subarray(start);
    const next = await input.next();
    if (next.done) return undefined;
    chunk = next.value;
  }
}

function causeOf(error: unknown): string {
  if (codeOf(error) === "Z_BUF_ERROR") return "it is cut short";
  const said = messageOf(error);
  return said === "incorrect header check" ? "bytes that are not gzip follow its compressed data" : said;
}
