// Lists and reads files on a local or mounted disk.
import type { Stats } from "node:fs";
import { open, readdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { codeOf } from "../kit/index.ts";
import { fileChanged, isAbsent, unreadable } from "./errors.ts";
import { listFiles, shortName } from "./listing.ts";
import type { Handle, Listed, PickBeside, Scan, Seen, Store } from "./store.ts";

const LOOKS_AT_ONCE = 64;

export function diskStore(directory: string): Store {
  async function list(input: string, watching: boolean): Promise<Seen[]> {
    const files: Seen[] = [];
    for (const path of await listFiles(input, directory, watching)) {
      const name = shortName(path, directory);
      const file = await look({ path, name });
      if (file) files.push(file);
      else if (!watching) throw fileChanged(name, "has been deleted");
    }
    return files;
  }

  async function scan(input: string, known: string[], pick: PickBeside): Promise<Scan> {
    const inside = await listFiles(input, directory, true).catch((error: unknown) => {
      if (codeOf(error) === "INPUT_NOT_FOUND") return [];
      throw error;
    });
    const [listed, wanted] = [new Set(inside), pick(inside)];
    const folders = new Map<string, string>();
    const beside: string[] = [];
    const subfolders: string[] = [];
    for (const folder of new Set([...known, ...inside.map(dirname)])) {
      try {
        folders.set(folder, identityOf(await stat(folder)));
        for (const entry of await readdir(folder, { withFileTypes: true })) {
          const path = join(folder, entry.name);
          if (entry.isDirectory()) subfolders.push(path);
          else if (!listed.has(path) && wanted(path)) beside.push(path);
        }
      } catch (error) {
        if (!isAbsent(error) && codeOf(error) !== "EACCES") throw unreadable(shortName(folder, directory), error);
      }
    }
    return { inside: await lookAll(inside, look), beside: await lookAll(beside, lookIfAble), folders, subfolders };
  }

  async function lookAll(paths: string[], lookAt: typeof look): Promise<Seen[]> {
    const files: Seen[] = [];
    for (let from = 0; from < paths.length; from += LOOKS_AT_ONCE) {
      const some = paths.slice(from, from + LOOKS_AT_ONCE);
      const found = await Promise.all(some.map((path) => lookAt({ path, name: shortName(path, directory) })));
      files.push(...found.filter((file) => file !== undefined));
    }
    return files;
  }

  return { list, scan, look, open: openFile };
}

async function look({ path, name }: Pick<Listed, "path" | "name">): Promise<Seen | undefined> {
  try {
    const stats = await stat(path);
    if (!stats.isFile()) return undefined;
    const { size, mtimeMs: writtenMs, ctimeMs: arrivedMs } = stats;
    return { path, name, size, version: `${size}@${writtenMs}`, identity: identityOf(stats), writtenMs, arrivedMs };
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw unreadable(name, error);
  }
}

/** A broken link beside the input is no fault of the input. */
function lookIfAble(file: Pick<Listed, "path" | "name">): Promise<Seen | undefined> {
  return look(file).catch((error: { retry: string }) => (error.retry === "never" ? undefined : Promise.reject(error)));
}

/** A freed inode is soon used again, hence its birth. The device is left out, as its number differs between mounts. */
function identityOf({ ino, birthtimeMs }: Stats): string {
  return `${ino}@${birthtimeMs}`;
}

async function openFile({ path, name, identity }: Listed & Pick<Seen, "identity">): Promise<Handle> {
  const fail = (error: unknown): never => {
    throw isAbsent(error) ? fileChanged(name, "has been deleted") : unreadable(name, error);
  };
  const handle = await open(path).catch(fail);
  try {
    // Only the inode: where a file system keeps no time of birth, Node gives the time of the last change for it.
    if (identity && !identity.startsWith(`${(await handle.stat()).ino}@`)) throw fileChanged(name, "has been replaced");
  } catch (error) {
    await handle.close();
    fail(error);
  }
  return {
    async read(target, index, length, position) {
      const { bytesRead } = await handle.read(target, index, length, position).catch(fail);
      if (bytesRead === 0) throw fileChanged(name, "has shrunk");
      return bytesRead;
    },
    close: () => handle.close(),
  };
}
