// Shows the parts that a checkpoint lists. Every step may be repeated, also by a replaced attempt at the same time.
import { randomUUID } from "node:crypto";
import type { Encoding } from "../../formats/encoding.ts";
import { OUTPUT_FORMATS } from "../../formats/registry.ts";
import { inLanes, MillraceError, type SinkContext } from "../kit/index.ts";
import { ColumnNotes } from "./column-notes.ts";
import { FILES_AT_ONCE, type Place, SMALL_FILE_BYTES } from "./disk.ts";
import { pendingName, segmentName } from "./part-names.ts";
import { folderNamesIn } from "./partitions.ts";
import { JOINABLE_BYTES, type PendingParts, type SegmentedPart, type Written } from "./pending.ts";

export interface Publishing extends Place {
  context: SinkContext;
  /** Called ahead of each part, with the path that is there while the part is hidden. */
  prepare(hidden: string): Promise<void>;
}

class SegmentGone extends Error {}

export async function publish(parts: SegmentedPart[], pending: PendingParts, publishing: Publishing): Promise<void> {
  const { disk, folder, prepare } = publishing;
  let agreeing: Promise<Agreed> | undefined;
  const publishOne = async (part: SegmentedPart): Promise<void> => {
    const [first, committed] = [`${folder}/${pendingName(part.path)}`, `${folder}/${part.path}`];
    await prepare(first);
    const asItIs = part.segments === 1 && !part.outdated;
    let renamed = false;
    let joins = false;
    if (!pending.written || (asItIs && !pending.written.shared)) renamed = await disk.rename(first, committed);
    else if (await disk.exists(committed)) joins = true;
    else {
      agreeing ??= agree(pending, publishing);
      const { encoding, grew } = await agreeing;
      joins = part.segments > 1 || ((grew || part.outdated) && part.bytes <= JOINABLE_BYTES);
      renamed = await (joins ? join(part, encoding, publishing) : disk.rename(first, committed));
    }
    if (!renamed && !(await disk.exists(committed))) throw lost(committed);
    if (joins) await inLanes(segmentsOf(part, folder), FILES_AT_ONCE, (path) => disk.remove(path));
  };
  const isSmall = ({ bytes }: SegmentedPart): boolean => bytes <= SMALL_FILE_BYTES;
  await inLanes(parts.filter(isSmall), FILES_AT_ONCE, publishOne);
  for (const part of parts) if (!isSmall(part)) await publishOne(part);
}

interface Agreed {
  encoding: Encoding;
  /** Whether other subtasks knew of columns or types that the parts' writer did not. */
  grew: boolean;
}

async function agree({ written, writer }: PendingParts, publishing: Publishing): Promise<Agreed> {
  const { format, compression, escapeFormulas, columns: known = [], shared } = written as Written;
  const encoding = await OUTPUT_FORMATS[format].encoding({ compression, escapeFormulas });
  const { columns } = encoding;
  columns?.adopt(known);
  const before = columns?.revision;
  if (shared && columns && writer)
    await new ColumnNotes(publishing, publishing.context).settle(columns, writer.attempt);
  return { encoding, grew: columns?.revision !== before };
}

/** False if a segment is gone. They are removed only once the whole part shows. */
async function join(part: SegmentedPart, encoding: Encoding, place: Place): Promise<boolean> {
  const { disk, folder } = place;
  // Named like a segment, so that a sweep takes it if this process dies.
  const joined = `${folder}/${pendingName(`${part.path}.${randomUUID()}`)}`;
  const file = await disk.create(joined);
  let whole = false;
  try {
    for await (const content of encoding.join(contentsOf(part, place), folderNamesIn(part.path)))
      if (content.length > 0) await file.append(content);
    whole = true;
  } catch (error) {
    if (!(error instanceof SegmentGone)) throw error;
  } finally {
    await file.close(whole);
    if (!whole) await disk.remove(joined);
  }
  return whole && disk.rename(joined, `${folder}/${part.path}`);
}

async function* contentsOf(part: SegmentedPart, { disk, folder }: Place): AsyncGenerator<Uint8Array> {
  const paths = segmentsOf(part, folder);
  const atOnce = part.bytes / part.segments <= SMALL_FILE_BYTES ? FILES_AT_ONCE : 1;
  for (let from = 0; from < paths.length; from += atOnce) {
    for (const content of await Promise.all(paths.slice(from, from + atOnce).map((path) => disk.read(path)))) {
      if (!content) throw new SegmentGone();
      yield content;
    }
  }
}

function segmentsOf({ path, segments }: SegmentedPart, folder: string): string[] {
  return Array.from({ length: segments }, (_, index) => `${folder}/${segmentName(path, index)}`);
}

function lost(committed: string): MillraceError {
  return new MillraceError("OUTPUT_LOST", {
    message: `${committed} belongs to a checkpoint, but is neither there nor pending.`,
    fix: "If you moved it away, put it back, or an empty file in its place. Every worker must see the same folder.",
  });
}
