// Lists a watched path. A listing is not atomic: it can miss a file that arrives or is renamed, and show a later one.
import { basename, dirname } from "node:path";
import { withoutCompressionSuffix } from "../../../formats/compression.ts";
import { expandBraces, nameMatcher } from "../glob.ts";
import type { Scan, Seen, Store } from "../store.ts";
import { compareNames, isGeneration, originsOf } from "./names.ts";
import type { Followed } from "./state.ts";

export interface Survey {
  files: Seen[];
  /** The paths that the folder or glob leaves out. Such a file matters only if it comes from one that it takes in. */
  outside: Set<string>;
  /** The paths that came so lately that an earlier file may be missing. */
  tooNew: Set<string>;
  folders: Scan["folders"];
  /** The paths inside, and those of the followed files and their logs. */
  names: Set<string>;
}

const MOST_SCANS = 4;

/** Scans until two scans agree. In a folder where they never do, what the last two have in common is sure. */
export async function survey(input: string, store: Store, followed: readonly Followed[]): Promise<Survey> {
  const folders = [...new Set(followed.map(({ path }) => dirname(path)))];
  const followedNames = followed.flatMap(({ path, lane }) => [path, lane]);
  let names = new Set<string>();
  let before = new Map<string, Before>(
    followed.filter(({ goneSinceMs }) => goneSinceMs === undefined).map((file) => [file.path, file]),
  );
  let anyName = false;
  /** Where rotation may have put a file that has left its place. */
  let subfolders = new Set<string>();
  const leftNames = new Set<string>();
  const globs = expandBraces(input).filter((choice) => /[*?]/.test(basename(choice)));
  const matchers = globs.map((choice) => nameMatcher(basename(choice)));

  for (let scans = 1; ; scans++) {
    const scan = await store.scan(input, [...folders, ...subfolders], (inside) => {
      names = new Set([...inside, ...followedNames]);
      return (path) => {
        if (subfolders.has(dirname(path))) return originsOf(basename(path)).some((name) => leftNames.has(name));
        // A file may have come and been packed since the last look.
        const unpacked = withoutCompressionSuffix(path);
        if (unpacked !== path && matchers.some((fits) => fits(basename(unpacked)))) names.add(unpacked);
        return anyName || isRelated(path, names);
      };
    });
    const identities = new Set(followed.map(identityOf));
    const beside = scan.beside.filter((file) => isRelated(file.path, names) || identities.has(identityOf(file)));
    const files = [...scan.inside, ...beside];
    const now = new Map(files.map((file) => [file.path, file]));
    const outside = new Set(beside.map(({ path }) => path));
    // No round keeps a file outside that is of no use, so such a file is no news either.
    const news = files.filter(({ path }) => !before.has(path) && (!outside.has(path) || isGeneration(path, names)));
    const left = [...before.values()].filter((file) => !isStill(file, now.get(file.path)));
    const moved = left.length > 0;
    if (news.length === 0 && !moved) return { files, outside, tooNew: new Set(), folders: scan.folders, names };
    if (scans === MOST_SCANS) {
      const tooNew = new Set(arrivedAfter([...before.values()] as Seen[], news).map(({ path }) => path));
      return { files, outside, tooNew, folders: scan.folders, names };
    }
    // A file that has left its place may have any name.
    anyName ||= moved;
    for (const { path } of left) leftNames.add(basename(path));
    const scanned = new Set([...folders, ...scan.inside.map(({ path }) => dirname(path))]);
    if (moved) subfolders = new Set(scan.subfolders.filter((path) => !scanned.has(path) && scanned.has(dirname(path))));
    before = now;
  }
}

/** What a rename keeps. */
export function identityOf({ identity, version }: Pick<Seen, "identity" | "version">): string {
  return identity ?? version;
}

type Before = Pick<Seen, "path" | "size" | "version" | "identity">;

function isRelated(path: string, names: ReadonlySet<string>): boolean {
  return names.has(path) || originsOf(path).some((origin) => names.has(origin));
}

function isStill(before: Before, now: Seen | undefined): boolean {
  return now !== undefined && identityOf(now) === identityOf(before) && now.size >= before.size;
}

/** What arrived ahead of a file of the earlier scan was there for all of the later scan, which cannot have missed it. */
function arrivedAfter(earlier: Seen[], news: Seen[]): Seen[] {
  const compare = (a: Seen, b: Seen): number => a.arrivedMs - b.arrivedMs || compareNames(a.path, b.path);
  if (earlier.length === 0) return news;
  const latest = earlier.reduce((a, b) => (compare(a, b) > 0 ? a : b));
  return news.filter((file) => compare(file, latest) > 0);
}
