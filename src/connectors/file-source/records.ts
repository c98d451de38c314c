import type { ReadContext, SourceBatch, StandardSchema } from "../../api/connector.ts";
import { csvFormat } from "./csv/csv.ts";
import { rowCutter } from "./csv/rows.ts";
import { badRecord, describeProblem } from "./errors.ts";
import type { Format, Problem, Range, RawBatch } from "./format.ts";
import { jsonFormat } from "./json.ts";
import { jsonLinesFormat } from "./jsonl/jsonl.ts";
import type { FileSourceOptions, FormatName } from "./options.ts";
import type { Places } from "./places.ts";
import type { Handle } from "./store.ts";
import { lineAt, textFormat } from "./text.ts";
import type { TextWindow } from "./text-window.ts";
import { validateBatch } from "./validate.ts";

export type TextFormatName = Exclude<FormatName, "parquet">;
export type TextFormats = Record<TextFormatName, Format>;

type Bad = (offset: number, problem: Problem) => void;

/** A split that is open. */
export interface Input {
  schema: StandardSchema | undefined;
  batches(bad: Bad): AsyncIterable<RawBatch>;
  placeOf(offset: number): string;
  /** Awaited before bad records are placed. */
  preparePlaces?(): Promise<void>;
  /** For the dead letter of a record that the schema refuses. */
  textOf(offset: number, record: unknown): unknown;
}

/** Unwinds a format at its first bad record. */
const STOP = Symbol("stop");

export function textFormats(): TextFormats {
  return { jsonl: jsonLinesFormat(), json: jsonFormat, csv: csvFormat, text: textFormat };
}

/** Applies `schema` and `onBadRecord`. */
export async function* checkedBatches<T>(
  input: Input,
  { onBadRecord = "fail" }: FileSourceOptions,
  context: ReadContext,
): AsyncGenerator<SourceBatch<T, number>> {
  const { schema, placeOf, textOf } = input;
  const problems: { offset: number; problem: Problem }[] = [];
  const bad: Bad = (offset, problem) => {
    problems.push({ offset, problem });
    if (onBadRecord === "fail") throw STOP;
  };
  async function report(): Promise<void> {
    await input.preparePlaces?.();
    for (const { offset, problem } of problems.splice(0).sort((a, b) => a.offset - b.offset)) {
      if (onBadRecord === "fail") throw badRecord(placeOf(offset), problem);
      context.skipped(
        describeProblem(placeOf(offset), problem),
        "record" in problem ? problem.record : problem.excerpt,
        placeOf(offset),
      );
    }
  }

  try {
    for await (const raw of input.batches(bad)) {
      const { records, offsets } = schema ? await validateBatch(raw, schema, bad, textOf) : raw;
      if (problems.length > 0) await report();
      yield { records: records as T[], position: raw.position, locate: (index) => placeOf(offsets[index]) };
    }
  } catch (error) {
    if (error !== STOP) throw error;
  }
  if (problems.length > 0) await report();
}

export interface OpenText {
  name: TextFormatName;
  format: Format;
  range: Range<unknown>;
  position: number | undefined;
  window: TextWindow;
  places: Places;
  handle?: Handle;
}

export async function textInput(text: OpenText, options: FileSourceOptions, context: ReadContext): Promise<Input> {
  const { name, format, range, position, window, places, handle } = text;
  const schema = options.schema && ((await format.adapt?.(options.schema, range.layout)) ?? options.schema);
  const cutRows = name === "csv" && (await rowCutter((range.layout as { delimiter: string }).delimiter));
  const reading = { window, places, hasSchema: schema !== undefined, batchSize: () => context.batchSize };
  return {
    schema,
    batches: (bad) => format.read(range, position, { ...reading, bad }),
    placeOf: (offset) => places.at(offset),
    preparePlaces: handle && (() => places.catchUp(handle)),
    textOf(offset, record) {
      if (cutRows) return cutRows(window, offset - window.base, 1)[0].text;
      return name === "json" ? JSON.stringify(record) : lineAt(window, offset - window.base);
    },
  };
}
