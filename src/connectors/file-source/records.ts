// Takes a format's records through the schema, and deals with the bad ones as `onBadRecord` says.
import { badRecord, describeProblem, type Problem } from "../../formats/errors.ts";
import type { Range, RawBatch, Shortcut, TextFormat } from "../../formats/format.ts";
import type { TextWindow } from "../../formats/text-window.ts";
import type { ReadContext, SourceBatch, StandardSchema } from "../kit/index.ts";
import type { FileSourceOptions } from "./options.ts";
import type { FilePlaces } from "./places.ts";
import type { Handle } from "./store.ts";
import { validateBatch } from "./validate.ts";

type Bad = (offset: number, problem: Problem) => void;

/** A split that is open. */
export interface Input {
  schema: StandardSchema | undefined;
  batches(bad: Bad, shortcut?: Shortcut): AsyncIterable<RawBatch>;
  placeOf(offset: number): string;
  /** Awaited before bad records are placed. */
  preparePlaces?(): Promise<void>;
  /** For the dead letter of a record that the schema refuses. */
  textOf(offset: number, record: unknown): unknown;
}

/** Unwinds a format at its first bad record. */
const STOP = Symbol("stop");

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
  format: TextFormat;
  range: Range<unknown>;
  position: number | undefined;
  window: TextWindow;
  places: FilePlaces;
  handle?: Handle;
  /** Whether values are wanted as they are written, for a table that types them itself. */
  exact?: boolean;
}

export async function textInput(
  { format, range, position, window, places, handle, exact }: OpenText,
  options: FileSourceOptions,
  context: Pick<ReadContext, "batchSize">,
): Promise<Input> {
  const schema = options.schema && ((await format.adapt?.(options.schema, range.layout)) ?? options.schema);
  const values = exact ? "exact" : schema ? "schema" : "typed";
  return {
    schema,
    batches: (bad, shortcut) =>
      format.read(range, position, { window, places, values, batchSize: () => context.batchSize, bad, shortcut }),
    placeOf: (offset) => places.at(offset),
    preparePlaces: handle && (() => places.catchUp(handle)),
    textOf: await format.texts(range.layout, window),
  };
}
