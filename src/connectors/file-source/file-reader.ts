// Plans and reads one open file, in whichever format it has.
import { extname } from "node:path";
import { MillraceError, type ReadContext, type SourceBatch, type Split } from "../../api/connector.ts";
import { ambiguous } from "./errors.ts";
import { feedOf } from "./feed.ts";
import type { Limits, Planning, Problem, Range } from "./format.ts";
import type { InputFile } from "./input-file.ts";
import { holdsJsonLines } from "./json.ts";
import type { FileSourceOptions, FormatName } from "./options.ts";
import { type ParquetReader, parquetReader } from "./parquet/parquet.ts";
import { Places } from "./places.ts";
import { checkedBatches, type Input, textFormats, textInput } from "./records.ts";
import type { Handle } from "./store.ts";
import { TextWindow } from "./text-window.ts";

export interface FileSplit extends Split, Range<unknown> {
  file: InputFile;
  format: FormatName;
  /** A bad record just ahead of the range, which is reported with it. */
  problem?: Problem & { offset: number };
}

export interface OpenFile {
  file: InputFile;
  handle: Handle;
  signal: AbortSignal;
}

const EXTENSIONS: Record<string, FormatName | undefined> = {
  ".jsonl": "jsonl",
  ".ndjson": "jsonl",
  ".json": "json",
  ".csv": "csv",
  ".tsv": "csv",
  ".txt": "text",
  ".log": "text",
  ".parquet": "parquet",
};

export function withoutGzipSuffix(path: string): string {
  return path.replace(/\.gz(ip)?$/i, "");
}

export function formatNamedBy(path: string): FormatName | undefined {
  return EXTENSIONS[extname(withoutGzipSuffix(path)).toLowerCase()];
}

export class FileReader<T = unknown> {
  readonly options: FileSourceOptions<T>;
  readonly formats = textFormats();
  readonly #limits: Limits;
  readonly #parquet: ParquetReader;
  #lastPlaces: Places | undefined;

  constructor(options: FileSourceOptions<T>, limits: Limits) {
    this.options = options;
    this.#limits = limits;
    this.#parquet = parquetReader(options);
  }

  /** `path` is the name that tells the format, if neither the option nor the content does. */
  async formatOf(open: OpenFile, path: string): Promise<FormatName> {
    const { name, packing } = open.file;
    const { format: given } = this.options;
    if (packing === "parquet") {
      if ((given ?? "parquet") === "parquet") return "parquet";
      throw ambiguous(
        `${name} is Parquet, but the format option is "${given}".`,
        "Leave the option out, or use a glob that leaves the file out.",
      );
    }
    const format = given ?? formatNamedBy(path);
    if (format === "json" && (await this.withText(open, ({ window }) => holdsJsonLines(window)))) return "jsonl";
    if (format) return format;
    throw new MillraceError("UNKNOWN_FORMAT", {
      message: `The name of ${name} does not tell its format.`,
      fix: 'Pass format: "jsonl", "json", "csv" or "text" to fileSource. If the file is not data, use a glob that leaves it out.',
    });
  }

  plan(open: OpenFile, format: FormatName, how: Partial<Planning>): Promise<Range<unknown>[]> {
    if (format === "parquet") return this.#parquet.plan(open.file, open.handle);
    return this.withText(open, (planning) => this.formats[format].plan({ ...planning, ...how }));
  }

  /** Lends an unread window on the file's text. */
  async withText<R>({ file, handle, signal }: OpenFile, use: (planning: Planning) => Promise<R>): Promise<R> {
    const places = new Places(file);
    const window = new TextWindow(feedOf(file, handle, this.#limits.readBytes), places, this.#limits, signal);
    try {
      return await use({ window, places, options: this.options, splitBytes: Number.POSITIVE_INFINITY });
    } finally {
      await window.close();
    }
  }

  async *read(
    split: FileSplit,
    handle: Handle,
    position: number | undefined,
    context: ReadContext,
  ): AsyncGenerator<SourceBatch<T, number>> {
    const { file, format: name } = split;
    if (name === "parquet") {
      yield* checkedBatches(this.#parquet.input(file, handle, split, position, context), this.options, context);
      return;
    }
    const places = new Places(file, this.#lastPlaces);
    this.#lastPlaces = places;
    const window = new TextWindow(feedOf(file, handle, this.#limits.readBytes), places, this.#limits, context.signal);
    try {
      // A watched file's range starts where a record does, so no format has to search for one.
      const from = position ?? (file.textEnd === undefined ? undefined : split.start);
      const text = { name, format: this.formats[name], range: split, position: from, window, places, handle };
      const input = await textInput(text, this.options, context);
      yield* checkedBatches(position === undefined ? withProblemOf(split, input) : input, this.options, context);
    } finally {
      await window.close();
    }
  }
}

function withProblemOf({ problem, start }: FileSplit, input: Input): Input {
  if (!problem) return input;
  return {
    ...input,
    async *batches(bad) {
      bad(problem.offset, problem);
      yield { records: [], offsets: [], position: start };
      yield* input.batches(bad);
    },
  };
}
