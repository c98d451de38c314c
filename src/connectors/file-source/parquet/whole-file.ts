// Tells a Parquet file from several that were joined, whose last footer would be taken to describe the first one's pages.
import type { AsyncBuffer, FileMetaData } from "hyparquet";

/** The footer's length and the closing mark. */
const TRAILER_BYTES = 8;
/** One file's closing mark, and the next one's opening mark. */
const SEAM = "PAR1PAR1";

export class JoinedFiles extends Error {
  override readonly message = "it is several Parquet files joined into one";
}

/** Reads the footer. Its errors are for the caller to word. */
export async function metadataOfWholeFile(file: AsyncBuffer): Promise<FileMetaData> {
  const { parquetMetadataAsync } = await import("hyparquet");
  const metadata = await parquetMetadataAsync(file);
  // Whatever the footer does not account for has the length of the files ahead of its own.
  const ahead = file.byteLength - TRAILER_BYTES - metadata.metadata_length - describedBytes(metadata);
  if (ahead >= SEAM.length && Buffer.from(await file.slice(ahead - 4, ahead + 4)).toString("latin1") === SEAM)
    throw new JoinedFiles();
  return metadata;
}

/** Where the last page, index or filter ends. */
function describedBytes({ row_groups }: FileMetaData): number {
  let end = 4;
  const reach = (offset: bigint | undefined, length: bigint | number | undefined): void => {
    end = Math.max(end, Number(offset ?? 0) + Number(length ?? 0));
  };
  for (const chunk of row_groups.flatMap(({ columns }) => columns)) {
    const column = chunk.meta_data;
    reach(column?.dictionary_page_offset || column?.data_page_offset, column?.total_compressed_size);
    reach(column?.bloom_filter_offset, column?.bloom_filter_length);
    reach(chunk.column_index_offset, chunk.column_index_length);
    reach(chunk.offset_index_offset, chunk.offset_index_length);
  }
  return end;
}
