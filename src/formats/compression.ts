// The compressions of a whole input, which are known by its first bytes.
import { gunzip, isGzip } from "./gzip.ts";
import { isZstd, unzstd } from "./zstd.ts";

export type Compression = "gzip" | "zstd";

export function compressionOf(head: Buffer): Compression | undefined {
  return isGzip(head) ? "gzip" : isZstd(head) ? "zstd" : undefined;
}

/** `onPadding` hears of zeros behind compressed data, which other readers stop at. */
export function unpack(
  compression: Compression,
  chunks: AsyncIterable<Buffer>,
  name: string,
  onPadding?: () => void,
): AsyncGenerator<Buffer> {
  return compression === "gzip" ? gunzip(chunks, name, onPadding) : unzstd(chunks, name);
}

export function withoutCompressionSuffix(path: string): string {
  return path.replace(/\.(gz|gzip|zst)$/i, "");
}
