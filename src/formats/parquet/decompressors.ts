// The codecs of Parquet's pages.
import { gunzipSync } from "node:zlib";
import type { Compressors } from "hyparquet";
import { isGzip } from "../gzip.ts";

/** The library's gzip checks no checksum, and fills a page that ends early with zeros. It is kept for bare deflate. */
export async function decompressors(): Promise<Compressors> {
  const { compressors } = await import("hyparquet-compressors");
  const inflate = compressors.GZIP as NonNullable<Compressors["GZIP"]>;
  return {
    ...compressors,
    GZIP: (page, length) =>
      isGzip(page) ? new Uint8Array(gunzipSync(page, { maxOutputLength: length || 1 })) : inflate(page, length),
  };
}
