// Reads Parquet files, a row group at a time.
import type { AsyncBuffer, FileMetaData } from "hyparquet";
import { isMillraceError, messageOf } from "../../base/errors.ts";
import { setField } from "../../base/set-field.ts";
import { readAt } from "../bytes.ts";
import { badRecord, damaged } from "../errors.ts";
import type { BinaryFormat, BinaryInput, BinaryReading, FormatOptions, RawBatch } from "../format.ts";
import { parseJson } from "../json/parse.ts";
import { decompressors } from "./decompressors.ts";
import { describe } from "./describe.ts";
import { converterFor, Unfit, withRawValues } from "./values.ts";
import { metadataOfWholeFile } from "./whole-file.ts";

const decoder = new TextDecoder();

export function parquetFormat({ timestamps }: FormatOptions): BinaryFormat {
  // A footer describes every row group, so reading it anew for each would take quadratic time.
  let last: { identity: string; metadata: FileMetaData } | undefined;
  let warned = false;

  async function metadataOf(file: BinaryInput): Promise<FileMetaData> {
    if (last?.identity === file.identity) return last.metadata;
    const metadata = await decoding(file, () => metadataOfWholeFile(bufferOf(file)));
    last = { identity: file.identity, metadata };
    return metadata;
  }

  async function* read(file: BinaryInput, from: number, to: number, context: BinaryReading): AsyncGenerator<RawBatch> {
    const { parquetSchema } = await import("hyparquet");
    const metadata = await metadataOf(file);
    const fields = parquetSchema(metadata).children.map((node) => {
      const { name } = node.element;
      const onRounding = (): void => {
        if (warned) return;
        warned = true;
        context.warn(
          `Column "${name}" of ${file.name} has times finer than a Date's milliseconds. To keep every digit, pass timestamps: "nanoseconds" to fileSource.`,
        );
      };
      return {
        name,
        convert: converterFor(node, { nanoseconds: timestamps === "nanoseconds", asText: context.exact, onRounding }),
      };
    });

    for (const { start, end, index } of rowGroups(metadata)) {
      if (end <= from || start >= to) continue;
      const names = fields.map(({ name }) => name);
      const columns = await decoding(file, () => readColumns(bufferOf(file), metadata, index, names, context));
      for (let row = Math.max(start, from); row < end; ) {
        const batch: RawBatch = { records: [], offsets: [], position: Math.min(end, row + context.batchSize) };
        for (; row < batch.position; row++) {
          const record: Record<string, unknown> = {};
          let at = 0;
          try {
            for (; at < fields.length; at++) setField(record, names[at], fields[at].convert(columns[at][row - start]));
          } catch (error) {
            if (!(error instanceof Unfit)) throw damaged(file.name, "Parquet", messageOf(error));
            const fix = "Replace the value with null, or read the file in SQL.";
            const problem = { cause: `has ${error.message} in the column "${names[at]}"`, excerpt: "", record, fix };
            if (!context.bad) throw badRecord(`${file.name}, row ${row + 1}`, problem);
            context.bad(row, problem);
            continue;
          }
          batch.records.push(record);
          batch.offsets.push(row);
        }
        yield batch;
      }
      // Otherwise this group could stay in memory while the next is decoded.
      columns.length = 0;
    }
  }

  return {
    describe: async (file) => describe(await metadataOf(file)),
    plan: async (file) => rowGroups(await metadataOf(file)).map(({ start, end }) => ({ start, end, layout: null })),
    read,
  };
}

function rowGroups(metadata: FileMetaData): { start: number; end: number; index: number }[] {
  let end = 0;
  return metadata.row_groups
    .map(({ num_rows }, index) => {
      const start = end;
      end += Number(num_rows);
      return { start, end, index };
    })
    .filter((group) => group.end > group.start);
}

async function readColumns(
  file: AsyncBuffer,
  whole: FileMetaData,
  index: number,
  names: string[],
  { signal }: BinaryReading,
): Promise<ArrayLike<unknown>[]> {
  const [{ parquetScan }, compressors] = await Promise.all([import("hyparquet"), decompressors()]);
  const group = whole.row_groups[index];
  const metadata = { ...whole, schema: withRawValues(whole.schema), row_groups: [group], num_rows: group.num_rows };
  const parsers = { jsonFromBytes: (bytes: Uint8Array) => bytes && parseJson(decoder.decode(bytes)) };
  const scan = await parquetScan({ file, metadata, compressors, parsers, utf8: false, useOffsetIndex: false });
  const rowEnd = Number(group.num_rows);
  const columns: ArrayLike<unknown>[] = [];
  for (const column of names) {
    signal.throwIfAborted();
    const values = await scan.readColumn({ column, rowStart: 0, rowEnd });
    if (values.length !== rowEnd) throw new Error(`column "${column}" has ${values.length} of ${rowEnd} values`);
    columns.push(values);
  }
  return columns;
}

function bufferOf({ size, bytes }: BinaryInput): AsyncBuffer {
  return {
    byteLength: size,
    async slice(start, end = size) {
      if (start < 0 || end > size) throw new Error("it refers to bytes past its end");
      return (await readAt(bytes, start, end - start)).buffer as ArrayBuffer;
    },
  };
}

async function decoding<T>({ name }: BinaryInput, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (isMillraceError(error) || (error as Error).name === "AbortError") throw error;
    const why = messageOf(error);
    throw damaged(name, "Parquet", why.includes("footer != PAR1") ? "it has no footer, as if cut short" : why);
  }
}
