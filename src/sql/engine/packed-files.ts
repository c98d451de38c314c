// Refuses the damage that DuckDB reads past in silence: a Zstandard file that is cut short, a gzip file whose checksum
// is wrong, and Parquet files that were joined.
import { type FileHandle, open, stat } from "node:fs/promises";
import { isMillraceError, MillraceError, messageOf } from "../../base/errors.ts";
import { gunzip, isGzip } from "../../connectors/file-source/gzip.ts";
import { JoinedFiles, metadataOfWholeFile } from "../../connectors/file-source/parquet/whole-file.ts";

/** A checksum takes unpacking, which a query with a LIMIT must not wait long for. DuckDB finds other damage to gzip. */
const CHECKED_GZIP_BYTES = 256 * 1024 * 1024;
const MAX_REMEMBERED = 100_000;
const ZSTD_FRAME = 0xfd2fb528;
const ZSTD_SKIPPABLE_FRAME = 0x184d2a5;

/** The files that have passed, each as it was then, with the bytes that its check unpacked. */
const sound = new Map<string, number>();

export function hasPackedName(path: string): boolean {
  return /\.(gz|zst|parquet)$/i.test(path);
}

/** A file that cannot be opened is left to the query, which words that. */
export async function assertWhole(files: readonly string[]): Promise<void> {
  let gzipBytes = CHECKED_GZIP_BYTES;
  for (const file of files) {
    const stats = await stat(file, { bigint: true }).catch(() => undefined);
    if (!stats?.isFile()) continue;
    const version = `${stats.ino} ${stats.size} ${stats.ctimeNs} ${file}`;
    const unpacked = sound.get(version) ?? (await check(file, Number(stats.size), gzipBytes));
    if (unpacked === undefined) continue;
    if (sound.size >= MAX_REMEMBERED) sound.clear();
    // A check that was broken off counts only if no other query would get further.
    if (unpacked <= gzipBytes || gzipBytes === CHECKED_GZIP_BYTES) sound.set(version, unpacked);
    gzipBytes = Math.max(0, gzipBytes - unpacked);
  }
}

/** Resolves to the bytes that it unpacked, or to undefined if it did not look. */
async function check(file: string, size: number, gzipBytes: number): Promise<number | undefined> {
  const handle = await open(file).catch(() => undefined);
  if (!handle) return undefined;
  try {
    const head = await bytesAt(handle, 0, 4);
    if (isGzip(head)) return gzipBytes > 0 ? await unpackGzip(handle, file, gzipBytes) : undefined;
    if (head.length === 4 && isZstd(head.readUInt32LE())) await walkZstd(handle, size);
    else if (head.toString("latin1") === "PAR1") await checkParquet(handle, size);
    return 0;
  } catch (error) {
    throw new MillraceError("SQL_BAD_FILE", {
      message: isMillraceError(error) ? error.message : `Cannot read ${file}: ${messageOf(error)}.`,
      fix: "Check that it was written and copied to its end, and that nothing was added to it. Then replace it.",
    });
  } finally {
    await handle.close();
  }
}

async function unpackGzip(handle: FileHandle, file: string, limit: number): Promise<number> {
  const refusePadding = (): never => {
    throw new Error("zero bytes follow its compressed data");
  };
  let unpacked = 0;
  for await (const chunk of gunzip(handle.createReadStream({ start: 0, autoClose: false }), file, refusePadding)) {
    unpacked += chunk.length;
    if (unpacked > limit) break;
  }
  return unpacked;
}

function isZstd(magic: number): boolean {
  return magic === ZSTD_FRAME || magic >>> 4 === ZSTD_SKIPPABLE_FRAME;
}

/** Follows the lengths of frames and blocks (RFC 8878, section 3.1), which must lead to the file's very end. */
async function walkZstd(handle: FileHandle, size: number): Promise<void> {
  let position = 0;
  const skip = (length: number): void => {
    position += length;
    if (position > size) throw new Error("its Zstandard data is cut short");
  };
  const number = async (length: number): Promise<number> => {
    skip(length);
    return (await bytesAt(handle, position - length, length)).readUIntLE(0, length);
  };
  while (position < size) {
    const magic = await number(4);
    if (!isZstd(magic)) throw new Error("bytes that are not Zstandard follow its compressed data");
    if (magic !== ZSTD_FRAME) {
      skip(await number(4));
      continue;
    }
    const flags = await number(1);
    const singleSegment = (flags >> 5) & 1;
    const [windowBytes, dictionaryBytes] = [1 - singleSegment, [0, 1, 2, 4][flags & 3]];
    skip(windowBytes + dictionaryBytes + [singleSegment, 2, 4, 8][flags >> 6]);
    for (let last = false; !last; ) {
      const header = await number(3);
      const repeatsOneByte = ((header >> 1) & 3) === 1;
      skip(repeatsOneByte ? 1 : header >> 3);
      last = (header & 1) === 1;
    }
    const hasChecksum = (flags & 4) !== 0;
    if (hasChecksum) skip(4);
  }
}

async function checkParquet(handle: FileHandle, size: number): Promise<void> {
  const slice = async (start: number, end = size): Promise<ArrayBuffer> =>
    new Uint8Array(await bytesAt(handle, start, end - start)).buffer;
  await metadataOfWholeFile({ byteLength: size, slice }).catch((error: unknown) => {
    // DuckDB judges the footer itself, and knows more kinds of them.
    if (error instanceof JoinedFiles) throw error;
  });
}

async function bytesAt(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}
