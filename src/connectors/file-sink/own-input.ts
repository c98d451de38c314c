// Keeps `ifExists: "overwrite"` from deleting what the same job reads.
import { realpath, stat } from "node:fs/promises";
import { basename, dirname, join, parse, resolve, sep } from "node:path";
import { expandBraces, hasWildcard, keyMatches } from "../file-source/glob.ts";
import { listFiles } from "../file-source/listing.ts";
import {
  formatS3Location,
  isMillraceError,
  isS3Location,
  MillraceError,
  parseS3Location,
  type SinkContext,
} from "../kit/index.ts";

/** A source's path, divided at its slashes: a start without links or wildcards, and the glob below that. */
interface Pattern {
  start: string[];
  glob: string[];
}

/** `doomed` has the files below `folder` that are about to be deleted. */
export async function assertNoInputAmong(doomed: string[], folder: string, context: SinkContext): Promise<void> {
  if (doomed.length === 0) return;
  for (const input of inputsBeside(folder, context)) {
    const name = isS3Location(folder)
      ? await firstMatch(doomed, folder, input, context)
      : await firstListed(doomed, folder, input, context);
    if (name !== undefined) throw ownInput(`would delete ${folder}/${name}, which`, input);
  }
}

/** With nothing to delete yet, a watched source still loses what arrives first, and any other fails on its next run. */
export async function assertOutputUnread(part: string, folder: string, context: SinkContext): Promise<void> {
  for (const input of inputsBeside(folder, context)) {
    const names = await namesOf(folder);
    const partitions = (await patternsOf(input, context.directory))
      .filter(({ start }) => startsWith(start, names))
      .map(({ start }) => start.slice(names.length))
      .filter((below) => below.every((name) => name.includes("=")));
    const candidates = [part, ...partitions.map((below) => [...below, part].join("/"))];
    if ((await firstMatch(candidates, folder, input, context)) !== undefined)
      throw ownInput(`replaces the files in ${folder}, which`, input);
  }
}

function inputsBeside(folder: string, { inputFiles = [] }: SinkContext): string[] {
  return inputFiles.filter((input) => isS3Location(input) === isS3Location(folder));
}

async function firstMatch(
  names: string[],
  folder: string,
  input: string,
  { directory }: SinkContext,
): Promise<string | undefined> {
  const [patterns, base] = [await patternsOf(input, directory), await namesOf(folder)];
  return names.find((name) => {
    const path = [...base, ...name.split("/")];
    return patterns.some(({ start, glob }) => startsWith(path, start) && keyMatches(glob, path.slice(start.length)));
  });
}

/** By the source's own listing, since a link anywhere below its folder may lead here. */
async function firstListed(
  names: string[],
  folder: string,
  input: string,
  { directory }: SinkContext,
): Promise<string | undefined> {
  const folderIds = new Map<string, string>();
  // Not the file's own inode: a hard link elsewhere keeps the content, and is a sound way to read a copy.
  const entryOf = async (path: string): Promise<string> => {
    const parent = dirname(path);
    if (!folderIds.has(parent)) {
      const stats = await stat(parent, { bigint: true }).catch(() => undefined);
      folderIds.set(parent, stats?.ino ? `${stats.dev} ${stats.ino}` : await withoutLinks(parent));
    }
    return `${folderIds.get(parent)}/${basename(path)}`;
  };
  const byEntry = new Map<string, string>();
  for (const name of names) byEntry.set(await entryOf(`${folder}/${name}`), name);
  // A resumed job may have read all of an input that has since gone.
  const files = await listFiles(input, directory, true).catch((error: unknown) =>
    isMillraceError(error, "INPUT_NOT_FOUND") ? [] : Promise.reject(error),
  );
  for (const file of files) {
    const name = byEntry.get(await entryOf(file)) ?? byEntry.get(await entryOf(await withoutLinks(file)));
    if (name !== undefined) return name;
  }
  return undefined;
}

async function patternsOf(input: string, directory: string): Promise<Pattern[]> {
  const remote = isS3Location(input);
  const whole = remote ? formatS3Location(parseS3Location(input)) : input;
  const patterns: Pattern[] = [{ start: await namesOf(remote ? whole : resolve(directory, whole)), glob: [] }];
  for (const choice of expandBraces(whole)) {
    const root = remote ? "s3://" : parse(choice).root;
    const parts = choice
      .slice(root.length)
      .split(remote || sep === "/" ? "/" : /[\\/]/)
      .filter(Boolean);
    const wildcard = parts.findIndex(hasWildcard);
    const fixed = wildcard < 0 ? parts : parts.slice(0, wildcard);
    const start = await namesOf(remote ? root + fixed.join("/") : resolve(directory, root, ...fixed));
    patterns.push({ start, glob: parts.slice(fixed.length) });
  }
  return patterns;
}

async function namesOf(location: string): Promise<string[]> {
  return (isS3Location(location) ? location.split("/") : (await withoutLinks(location)).split(sep)).filter(Boolean);
}

/** A path with its links resolved, as far as it exists. */
async function withoutLinks(path: string): Promise<string> {
  return realpath(path).catch(async () =>
    dirname(path) === path ? path : join(await withoutLinks(dirname(path)), basename(path)),
  );
}

function startsWith(names: string[], start: string[]): boolean {
  return start.every((name, at) => names[at] === name);
}

function ownInput(harm: string, input: string): MillraceError {
  return new MillraceError("OUTPUT_IS_INPUT", {
    message: `fileSink with ifExists: "overwrite" ${harm} this job reads with fileSource(${JSON.stringify(input)}).`,
    fix: "Write to a folder that the source does not read. To replace the input, swap the folders once the job has finished.",
  });
}
