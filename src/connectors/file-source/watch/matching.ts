// Finds out which of the files that a round sees are the ones that it follows, wherever they are now.
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { withoutCompressionSuffix } from "../../../formats/compression.ts";
import { codeOf, isS3Location } from "../../kit/index.ts";
import type { Seen, Store } from "../store.ts";
import { ALL, Content, HEAD_BYTES, type Print } from "./content.ts";
import { isGeneration, isRotation } from "./names.ts";
import type { Followed, Progress } from "./state.ts";
import { identityOf, type Survey } from "./survey.ts";

type Begun = Followed & { read: Progress };

export interface Looking {
  store: Store;
  signal: AbortSignal;
}

/** A followed file that the result lacks is gone. It fails with `FILE_CHANGED` if the survey is out of date. */
export async function matchFiles(
  followed: readonly Followed[],
  survey: Survey,
  looking: Looking,
): Promise<Map<Followed, Seen>> {
  const byPath = new Map(survey.files.map((file) => [file.path, file]));
  const free = new Set(survey.files);
  const matches = new Map<Followed, Seen>();
  const unmatched = (): Followed[] => followed.filter((known) => !matches.has(known));
  const begun = (): Begun[] => unmatched().filter((known): known is Begun => known.read !== undefined);
  const freeAt = ({ path }: Followed): Seen | undefined => [byPath.get(path)].find((file) => file && free.has(file));
  const match = (known: Followed, file: Seen): void => {
    matches.set(known, file);
    free.delete(file);
  };

  for (const known of followed) {
    const file = freeAt(known);
    if (file && known.read && isUntouched(known, file)) match(known, file);
  }
  const byIdentity = groupBy([...free], (file) => file.identity);
  for (const known of begun()) {
    const same = (byIdentity.get(known.identity) ?? []).filter((file) => free.has(file));
    const file = same.find(({ path }) => path === known.path) ?? same[0];
    // A file that has only grown is judged by the ends of what was read, or each round would read all of it again.
    if (file && (isUntouched(known, file) || (await holds(file, known.read.print, file.size <= known.size, looking))))
      match(known, file);
  }
  for (const known of begun()) {
    const file = freeAt(known);
    if (!file || (file.identity && file.identity === known.identity) || isRedelivery(known, file, survey)) continue;
    if (await holds(file, known.read.print, true, looking)) match(known, file);
  }

  const lost = new LostFiles(begun());
  for (const rotated of [true, false]) {
    for (const file of lost.size > 0 ? [...free] : []) {
      const fits = (known: Followed): boolean =>
        !matches.has(known) &&
        (rotated ? isRotation(known.path, file.path) : mayHaveMoved(known, file, survey, byPath));
      const known = await lost.findIn(file, fits, survey.outside.has(file.path), looking);
      if (known) match(known, file);
    }
  }

  // Nothing has been read of the rest, so all that a match keeps is how long they have waited.
  for (const known of unmatched().filter(({ read }) => !read)) {
    const file = byIdentity.get(known.identity)?.find((same) => free.has(same)) ?? freeAt(known);
    if (file && !(file.identity !== known.identity && known.passOver === "always")) match(known, file);
  }
  return matches;
}

/** Whether `copy` holds the start of `original` and nothing else, as it does while a log is rotated or compressed. */
export async function isCopyOf(
  copy: Seen,
  original: Seen,
  read: Print | undefined,
  looking: Looking,
): Promise<boolean> {
  const { store, signal } = looking;
  // The original was looked at earlier than the copy may have been, and is opened at its present size.
  const now = await store.look(original);
  if (!now || now.identity !== original.identity) return true;
  return Content.with(now, store, signal, async (content) => {
    const copied = await Content.with(copy, store, signal, async (other) => {
      const head = await other.head();
      if (!head.equals((await content.head()).subarray(0, head.length))) return false;
      return content.startsWith(await other.ends(ALL), false);
    });
    // If the original has just been emptied, the next round tells whether the copy continues it.
    return copied || (read !== undefined && !content.compression && !(await content.startsWith(read, false)));
  });
}

/** Whether the folder that held a file is missing, or is another one, as the mount point of a missing disk is. */
export function isAway(
  { path, folder }: Pick<Followed, "path" | "folder">,
  { folders }: Pick<Survey, "folders">,
): boolean {
  const now = folders.get(dirname(path));
  return !isS3Location(path) && (now === undefined || (folder !== undefined && now !== folder));
}

export function groupBy<V>(values: V[], keyOf: (value: V) => string | undefined): Map<string | undefined, V[]> {
  const groups = new Map<string | undefined, V[]>();
  for (const value of values) {
    const key = keyOf(value);
    if (key !== undefined) (groups.get(key) ?? groups.set(key, []).get(key))?.push(value);
  }
  return groups;
}

export function isUntouched(known: Followed, file: Seen): boolean {
  return known.version === file.version && known.identity === file.identity && known.writtenMs === file.writtenMs;
}

/** Another file at a known path counts by itself, unless it may be a longer version, or the same one restored. */
function isRedelivery(known: Followed, file: Seen, survey: Survey): boolean {
  if (known.size < 0 || isAway(known, survey) || (known.writtenMs === file.writtenMs && known.version === file.version))
    return false;
  if (known.goneSinceMs !== undefined) return true;
  // A log that is uploaded again and again has not always grown in between.
  return (
    file.size === known.size && !(known.grew && (known.read?.print.sum !== undefined || known.version === file.version))
  );
}

/** For a name that tells nothing. A new file of the same size, where the old one was just deleted, is a second delivery. */
function mayHaveMoved(known: Followed, file: Seen, survey: Survey, byPath: Map<string, Seen>): boolean {
  if (known.path === file.path) return false;
  if (file.identity && known.version === file.version) return true;
  if (known.goneSinceMs !== undefined) return false;
  if (isGeneration(file.path, survey.names) && !isGeneration(known.path, survey.names)) return true;
  if (survey.outside.has(file.path) && identityOf(file) !== identityOf(known)) return false;
  const packed =
    withoutCompressionSuffix(file.path) !== file.path && withoutCompressionSuffix(known.path) === known.path;
  return !file.identity || file.size !== known.size || packed || byPath.has(known.path);
}

async function holds(file: Seen, print: Print, thorough: boolean, { store, signal }: Looking): Promise<boolean> {
  try {
    return await Content.with(file, store, signal, (content) => content.startsWith(print, thorough));
  } catch (error) {
    // The content is cut short ahead of the print's end.
    if (codeOf(error) === "FILE_DAMAGED") return false;
    throw error;
  }
}

/** The followed files that are not where they were, by their first bytes. */
class LostFiles {
  readonly size: number;
  readonly #all: Begun[];
  readonly #byHead: Map<string | undefined, Begun[]>;
  readonly #headLengths: number[];

  constructor(lost: Begun[]) {
    const lengthOf = ({ read: { print } }: Begun): number =>
      print.head === undefined ? 0 : Math.min(print.bytes, HEAD_BYTES);
    this.size = lost.length;
    this.#all = lost;
    this.#byHead = groupBy(lost, (known) => `${lengthOf(known)}:${known.read.print.head ?? 0}`);
    this.#headLengths = [...new Set(lost.map(lengthOf))];
  }

  /** The one that `file` continues, among those that fit. */
  async findIn(
    file: Seen,
    fits: (known: Followed) => boolean,
    outside: boolean,
    { store, signal }: Looking,
  ): Promise<Followed | undefined> {
    if (file.size === 0 || (outside && !this.#all.some(fits))) return undefined;
    try {
      return await Content.with(file, store, signal, async (content) => {
        const head = await content.head();
        const alike = this.#headLengths
          .flatMap((length) => this.#byHead.get(`${length}:${crc32(head.subarray(0, length))}`) ?? [])
          .filter((known) => fits(known) && !(known.passOver === "always" && !outside));
        if (alike.length === 0) return undefined;
        const print = await content.longestOf(
          alike.map(({ read }) => read.print),
          true,
        );
        return alike.find(({ read }) => read.print === print);
      });
    } catch (error) {
      if (codeOf(error) === "FILE_DAMAGED") return undefined;
      throw error;
    }
  }
}
