// Reads a part of a watched file, from wherever its bytes are by now.
import { dirname } from "node:path";
import { codeOf, MillraceError, type ReadContext, type SourceBatch } from "../../kit/index.ts";
import { fileChanged, isFileChanged } from "../errors.ts";
import type { FileReader } from "../file-reader.ts";
import { asListed, type Seen, type Store } from "../store.ts";
import { Content } from "./content.ts";
import { isAway } from "./matching.ts";
import { isGeneration, isRotation } from "./names.ts";
import type { Part } from "./state.ts";
import { identityOf } from "./survey.ts";

export interface PartReading<T> {
  input: string;
  store: Store;
  reader: FileReader<T>;
  context: ReadContext;
}

/** A search can miss a file that is renamed meanwhile. */
const MOST_SEARCHES = 5;

export async function* readPart<T>(
  part: Part,
  from: number | undefined,
  reading: PartReading<T>,
): AsyncGenerator<SourceBatch<T, number>> {
  let position = from;
  for (let searches = 1; position === undefined || position !== part.file.textEnd; searches++) {
    const content = await find(part, reading);
    if (!content && searches >= MOST_SEARCHES) return giveUp(part, reading);
    if (!content) continue;
    try {
      const packing = part.format === "parquet" ? part.file.packing : content.compression;
      const size = content.compression ? content.file.size : part.print.bytes;
      const file = { ...part.file, ...asListed(content.file), size, packing, unpackedEnd: part.print.bytes };
      for await (const batch of reading.reader.read({ ...part, file }, content.handle, position, reading.context)) {
        position = batch.position;
        searches = 0;
        yield batch;
      }
      return;
    } catch (error) {
      if (!isFileChanged(error) || searches >= MOST_SEARCHES) throw error;
    } finally {
      await content.handle.close();
    }
  }
}

async function find(part: Part, reading: PartReading<unknown>): Promise<Content | undefined> {
  const { input, store } = reading;
  const { path, version } = part.file;
  const inPlace = await store.look(part.file);
  const content = inPlace && (await openIfHolding(inPlace, part, reading));
  if (content) return content;

  const { inside, beside } = await store.scan(input, [dirname(path)], () => () => true);
  const identity = part.identity ?? version;
  const all = [...inside, ...beside];
  const likely = [
    ...all.filter((file) => identityOf(file) === identity),
    ...all.filter((file) => isRotation(path, file.path)),
  ];
  const names = new Set(inside.map((file) => file.path));
  const generations = beside.filter((file) => isGeneration(file.path, names));
  const latestFirst = [...inside, ...generations].sort((a, b) => b.arrivedMs - a.arrivedMs);
  for (const file of new Set([...likely, ...latestFirst])) {
    const found = await openIfHolding(file, part, reading);
    if (found) return found;
  }
  return undefined;
}

async function openIfHolding(
  file: Seen,
  part: Part,
  { store, context }: PartReading<unknown>,
): Promise<Content | undefined> {
  if (file.size === 0) return undefined;
  let content: Content | undefined;
  try {
    content = await Content.open(file, store, context.signal);
    const same = file.identity === part.identity;
    if (same && file.version === part.file.version) return content;
    const grown = same && file.identity !== undefined && file.size > part.file.size;
    if (await content.startsWith(part.print, !grown && !isRotation(part.file.path, file.path))) return content;
  } catch (error) {
    if (!isFileChanged(error) && codeOf(error) !== "FILE_DAMAGED") {
      await content?.handle.close();
      throw error;
    }
  }
  await content?.handle.close();
  return undefined;
}

/** An empty file in its place is how a user gets a job past one that is lost. */
async function giveUp(part: Part, { input, store, context }: PartReading<unknown>): Promise<void> {
  const { path, name } = part.file;
  const inPlace = await store.look(part.file);
  if (inPlace?.size === 0) return context.warn(`${name} was emptied before all of it had been read. The rest is lost.`);
  if (inPlace) throw fileChanged(name, "has been rewritten");
  const { inside, folders } = await store.scan(input, [dirname(path)], () => () => false);
  if (inside.length > 0 || !isAway({ path, folder: part.folder }, { folders }))
    throw fileChanged(name, "has been deleted, or is not on this machine,");
  throw new MillraceError("FILE_UNREADABLE", {
    message: `Cannot read ${name}: its folder is missing or not mounted.`,
    fix: "The job will try again. Bring the folder back, or put an empty file in this one's place to go on without the rest of it.",
    retry: "always",
  });
}
