// The file source: it cuts the files that exist into splits, or leaves a watched path to its enumerator.
import type { ReadContext, Source, SourceBatch, SourceContext } from "../../api/connector.ts";
import { isS3Location } from "../../storage/s3-location.ts";
import { diskStore } from "./disk-store.ts";
import { FileReader, type FileSplit } from "./file-reader.ts";
import { LIMITS, type Limits } from "./format.ts";
import { describeFile, isSeekable, reopen } from "./input-file.ts";
import type { FileSourceOptions } from "./options.ts";
import { s3Store, withoutRetryOfMistakes } from "./s3-store.ts";
import type { Listed, Store } from "./store.ts";
import { readPart } from "./watch/read-part.ts";
import { asPart } from "./watch/state.ts";
import { checkWatchedPath, watcher } from "./watch/watcher.ts";

export function createFileSource<T>(
  input: string,
  options: FileSourceOptions<T>,
  limits: Limits = LIMITS,
): Source<T, FileSplit, number> {
  const reader = new FileReader(options, limits);
  const { watch = false } = options;

  const storeOf = (context: SourceContext): Store =>
    isS3Location(input) ? s3Store(context) : diskStore(context.directory);

  async function splits(context: SourceContext): Promise<FileSplit[]> {
    try {
      if (watch === false) return await splitAll(context);
      await checkWatchedPath(input, storeOf(context), context);
      return [];
    } catch (error) {
      throw withoutRetryOfMistakes(error);
    }
  }

  async function splitAll(context: SourceContext): Promise<FileSplit[]> {
    const store = storeOf(context);
    const perFile: FileSplit[][] = [];
    for (const file of await store.list(input, false)) perFile.push(await splitFile(file, store, context.signal));
    const all = perFile.flat();
    for (const [name, format] of Object.entries(reader.formats)) {
      format.reconcile?.(all.filter((split) => split.format === name).map((split) => split.layout));
    }
    return all;
  }

  async function splitFile(listed: Listed, store: Store, signal: AbortSignal): Promise<FileSplit[]> {
    if (listed.size === 0) return [];
    const handle = await store.open(listed);
    try {
      const file = await describeFile(listed, handle, options.encoding);
      const format = await reader.formatOf({ file, handle, signal }, file.path);
      const splitBytes = isSeekable(file) ? limits.splitBytes : Number.POSITIVE_INFINITY;
      const ranges = await reader.plan({ file, handle, signal }, format, { splitBytes });
      return ranges.map((range) => ({ id: `${file.name}@${range.start}`, file, format, ...range }));
    } finally {
      await handle.close();
    }
  }

  async function* read(
    split: FileSplit,
    position: number | undefined,
    context: ReadContext,
  ): AsyncGenerator<SourceBatch<T, number>> {
    const store = storeOf(context);
    const part = watch === false ? undefined : asPart(split);
    if (part) return yield* readPart(part, position, { input, store, reader, context });
    const handle = await reopen(split.file, store);
    if (!handle) return;
    try {
      yield* reader.read(split, handle, position, context);
    } finally {
      await handle.close();
    }
  }

  if (watch === false) return { bounded: true, splits, read };
  return { bounded: false, splitsEnd: true, splits, read, enumerator: watcher(input, watch, reader, storeOf) };
}
