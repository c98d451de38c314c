// Feeds DuckDB the text files that it cannot read exactly: our reader checks each value, and writes it in a plain form.
import { type FileHandle, open } from "node:fs/promises";
import { ignore } from "../../../base/deferred.ts";
import { messageOf } from "../../../base/errors.ts";
import { reopen } from "../../../connectors/file-source/input-file.ts";
import type { FileSet } from "../../../connectors/file-source/plan-files.ts";
import type { CsvLayout } from "../../../formats/csv/csv.ts";
import { plainNumber as csvNumber } from "../../../formats/csv/values.ts";
import { plainNumber } from "../../../formats/declared-rows.ts";
import { badRecord, brokenFile, NAME_THE_ENCODING, type Problem } from "../../../formats/errors.ts";
import { type Converter, converterFor, fieldOf, isObject, Misfit, within } from "../../../schema/convert.ts";
import type { LogicalType } from "../../../schema/types.ts";
import { duckTypeText } from "../../syntax/data-types.ts";
import { quoteText } from "../../syntax/quoting.ts";
import { noRoom, type Scratch } from "../scratch.ts";
import type { FileColumns } from "./columns.ts";
import type { FileReading } from "./reading.ts";
import type { PlacedFile, Scan } from "./scan.ts";
import { OBJECT_BYTES } from "./text-scans.ts";

export interface Staging {
  set: FileSet;
  reading: FileReading;
  table: FileColumns;
  scratch: Scratch;
  /** Whether the query may ask for a row's file. */
  withFilename: boolean;
}

const BATCH_RECORDS = 2048;
const UTF8_BYTES = 3;

export async function stagedScan(files: PlacedFile[], staging: Staging): Promise<Scan> {
  const { table, scratch } = staging;
  const path = scratch.newPath();
  const failed = (error: unknown): never => {
    throw noRoom(`Cannot write to the temporary folder: ${messageOf(error)}.`);
  };
  const output: FileHandle = await open(path, "wx").catch(failed);
  let longest = 0;
  try {
    for (const file of files) {
      for await (const lines of linesOf(file, staging)) {
        for (const line of lines) longest = Math.max(longest, line.length);
        const bytes = Buffer.from(lines.join(""));
        scratch.reserve(bytes.length);
        await output.writeFile(bytes).catch(failed);
      }
    }
  } finally {
    await output.close();
  }
  const types = table.columns.map(
    ({ type }, at) => `c${at}: ${quoteText(type ? duckTypeText(withBytesAsText(type)) : "VARCHAR")}`,
  );
  const settings = `auto_detect = false, hive_partitioning = false, compression = 'none', format = 'newline_delimited', records = true`;
  return {
    from: `read_json(${quoteText(path)}, ${settings}, maximum_object_size = ${Math.max(longest * UTF8_BYTES, OBJECT_BYTES)}, columns = {${types}, f: 'VARCHAR'})`,
    values: table.columns.map(({ type }, at) => type && `CAST(c${at} AS ${duckTypeText(type)})`),
    filename: "f",
  };
}

/** DuckDB takes the bytes of a JSON string for a BLOB, where a cast reads its escapes. */
function withBytesAsText(type: LogicalType): LogicalType {
  return JSON.parse(JSON.stringify(type), (key, value) =>
    key === "type" && value === "VARBINARY" ? "VARCHAR" : value,
  );
}

async function* linesOf(placed: PlacedFile, staging: Staging): AsyncGenerator<string[]> {
  const { set, reading } = staging;
  const handle = placed.ranges.length > 0 && (await reopen(placed.file, set.store));
  if (!handle) return;
  const lineOf = lineMaker(placed, staging);
  const context = { batchSize: BATCH_RECORDS, signal: set.signal, warn: ignore };
  try {
    for (const range of placed.ranges) {
      const { input, close } = await set.reader.open(
        { file: placed.file, format: placed.format, ...range },
        handle,
        undefined,
        context,
        true,
      );
      let first: { offset: number; problem: Problem } | undefined;
      // A query has nowhere to count what it leaves out, so another encoding must not pass for some bad records.
      const bad = (offset: number, problem: Problem): void => {
        const skipped = reading.options.onBadRecord === "skip" && problem.fix !== NAME_THE_ENCODING;
        if (!skipped && offset < (first?.offset ?? Number.POSITIVE_INFINITY)) first = { offset, problem };
      };
      const report = async (): Promise<void> => {
        if (!first) return;
        await input.preparePlaces?.();
        const [place, { problem }] = [input.placeOf(first.offset), first];
        throw problem.fix === NAME_THE_ENCODING
          ? brokenFile(place, { ...problem, fix: problem.fix })
          : badRecord(place, problem);
      };
      try {
        for await (const { records, offsets } of input.batches(bad)) {
          const lines: string[] = [];
          for (const [at, record] of records.entries()) {
            const line = lineOf(record);
            if (typeof line === "string") lines.push(line);
            else bad(offsets[at], line);
          }
          await report();
          yield lines;
        }
        await report();
      } finally {
        await close();
      }
    }
  } finally {
    await handle.close();
  }
}

function lineMaker(
  placed: PlacedFile,
  { table, reading, withFilename }: Staging,
): (record: unknown) => string | Problem {
  const { columns = [] } = placed.format === "csv" ? (placed.ranges[0].layout as CsvLayout) : {};
  const decimals = new Map(columns.map(({ name, decimal }) => [name, decimal]));
  const parts = table.columns.flatMap(({ name, type, evidence: ofAll }, at) => {
    if (!type) return [];
    const { key, otherKeys = [], evidence, folder } = placed.origins[at];
    const keys = key === undefined ? [] : [key, ...otherKeys];
    const decimal = key === undefined ? undefined : decimals.get(key);
    const strict = converterFor(type, {
      evidence: ofAll ?? evidence,
      plainNumber: decimal ? (text) => csvNumber(text, decimal) ?? plainNumber(text) : plainNumber,
    });
    const convert = reading.nullsMisfits ? orNull(strict, type) : strict;
    const column: Converter = (record) => {
      const own = table.whole ? record : fieldOf(record as Record<string, unknown>, keys, name, type);
      return convert(own === undefined ? folder?.text : own);
    };
    return (record: unknown): string => `"c${at}":${within(name, column, record)}`;
  });
  const end = withFilename ? `,"f":${JSON.stringify(placed.file.name)}}\n` : "}\n";
  return (record) => {
    if (!table.whole && !isObject(record)) return { cause: "is not an object", excerpt: "" };
    try {
      return `{${parts.map((part) => part(record))}${end}`;
    } catch (error) {
      if (!(error instanceof Misfit)) throw error;
      const fix = error.hint ?? (table.declared ? "Correct the record or the column's type." : undefined);
      return { cause: error.cause, excerpt: "", fix };
    }
  };
}

function orNull(convert: Converter, { nullable }: LogicalType): Converter {
  return (value) => {
    try {
      return convert(value);
    } catch (error) {
      if (error instanceof Misfit && nullable) return "null";
      throw error;
    }
  };
}
