import type { Dirent, Stats } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { isAbsolute, join, parse, relative, resolve, sep } from "node:path";
import { notSupported } from "../../formats/errors.ts";
import { MillraceError, nearest } from "../kit/index.ts";
import { isAbsent, unreadable } from "./errors.ts";
import { expandBraces, hasWildcard, isGlob, isHidden, nameMatcher } from "./glob.ts";

/** The absolute paths of the files that `input` stands for, sorted. A watcher may find none, and see some vanish. */
export async function listFiles(input: string, directory: string, watching = false): Promise<string[]> {
  const path = resolve(directory, input);
  const files = new Set<string>();
  try {
    if (await statIfPresent(path)) await collect(path, files, watching);
    else if (!isGlob(input)) throw await missing(input, path);
    else {
      const matches: string[] = [];
      for (const pattern of expandBraces(input)) {
        // The client's directory is never a pattern, whatever characters its name holds.
        const { root } = parse(pattern);
        const parts = pattern.slice(root.length).split(sep === "/" ? "/" : /[\\/]/);
        await match(resolve(directory, root), parts.filter(Boolean), matches);
      }
      if (matches.length === 0 && !watching) throw noMatch(input, directory);
      for (const found of matches) await collect(found, files, watching);
    }
  } catch (error) {
    throw unreadable(input, error);
  }
  return [...files].sort();
}

/** How messages name a file: relative to the client's directory if it is inside it. */
export function shortName(path: string, directory: string): string {
  const name = relative(directory, path);
  return name.startsWith(`..${sep}`) || isAbsolute(name) ? path : name;
}

async function collect(path: string, files: Set<string>, watching: boolean, ancestors: string[] = []): Promise<void> {
  try {
    await collectPresent(path, files, watching, ancestors);
  } catch (error) {
    if (!watching || !isAbsent(error)) throw error;
  }
}

async function collectPresent(path: string, files: Set<string>, watching: boolean, ancestors: string[]): Promise<void> {
  const stats = await stat(path);
  if (stats.isFile()) return void files.add(path);
  if (!stats.isDirectory()) {
    throw notSupported(`Reading a pipe or device (${path})`, 'Give the path of a file, or "-" for standard input.');
  }
  const real = await realpath(path);
  if (ancestors.includes(real)) return; // A link back up the tree.
  for (const name of await readdir(path)) {
    if (!isHidden(name)) await collect(join(path, name), files, watching, [...ancestors, real]);
  }
}

async function match(path: string, parts: string[], matches: string[]): Promise<void> {
  const stats = await statIfPresent(path);
  if (stats && parts.length === 0) matches.push(path);
  if (!stats?.isDirectory() || parts.length === 0) return;

  const [part, ...rest] = parts;
  if (!hasWildcard(part)) return match(join(path, part), rest, matches);
  if (part === "**") await match(path, rest, matches);
  const fits = nameMatcher(part);
  for (const entry of await entriesIfPresent(path)) {
    if (!fits(entry.name)) continue;
    if (part !== "**") await match(join(path, entry.name), rest, matches);
    // As in a shell, `**` does not follow links, which could lead in a circle.
    else if (entry.isDirectory()) await match(join(path, entry.name), parts, matches);
  }
}

async function statIfPresent(path: string): Promise<Stats | undefined> {
  try {
    return await stat(path);
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
}

async function entriesIfPresent(path: string): Promise<Dirent[]> {
  try {
    return await readdir(path, { withFileTypes: true });
  } catch (error) {
    if (isAbsent(error)) return [];
    throw error;
  }
}

async function missing(input: string, path: string): Promise<MillraceError> {
  const { dir, base } = parse(path);
  const closest = nearest(base, await readdir(dir).catch(() => []));
  return new MillraceError("INPUT_NOT_FOUND", {
    message: `The input ${input} does not exist${input === path ? "" : `: there is nothing at ${path}`}.`,
    fix: `Check the path given to fileSource.${closest ? ` The closest name in that folder is ${closest}.` : ""}`,
  });
}

function noMatch(input: string, directory: string): MillraceError {
  return new MillraceError("INPUT_NOT_FOUND", {
    message: `No file matches ${input}${isAbsolute(input) ? "" : ` in ${directory}`}.`,
    fix: 'Check the glob given to fileSource. Wildcards leave out names that start with "." or "_".',
  });
}
