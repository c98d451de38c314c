import { type FileHandle, lstat, open, readdir, readFile, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf, ignore, MillraceError, makeFolder, messageOf, syncFolder } from "../kit/index.ts";

/** How many files are written, renamed or removed at a time. One by one, each would wait for its own sync. */
export const FILES_AT_ONCE = 16;
/** Larger files are closed and joined one at a time, which bounds the memory that this takes. */
export const SMALL_FILE_BYTES = 1024 * 1024;

export interface Place {
  disk: Disk;
  folder: string;
}

/** What the file sink needs of a file system. The simulation gives it a faulty one. */
export interface Disk {
  /** Creates the file's folder too. */
  create(path: string): Promise<OpenFile>;
  /** Atomic and durable. It creates the folder of `to`. False if `from` does not exist. */
  rename(from: string, to: string): Promise<boolean>;
  exists(path: string): Promise<boolean>;
  /** Undefined if the file does not exist. */
  read(path: string): Promise<Uint8Array | undefined>;
  /** Empty if the folder does not exist. */
  list(folder: string): Promise<string[]>;
  /** The files in subfolders such as `date=2001-01-31`, at any depth, each with its subfolder. */
  listPartitions(folder: string): Promise<string[]>;
  /** Succeeds if the file is already gone. */
  remove(path: string): Promise<void>;
  /** Where folders exist apart from their files. */
  removeIfEmpty?(folder: string): Promise<void>;
}

export interface OpenFile {
  append(content: string | Uint8Array): Promise<void>;
  /** Closes the file. If `durably`, the file and its name then survive a power cut. */
  close(durably: boolean): Promise<void>;
}

export const localDisk: Disk = {
  async create(path) {
    await makeFolder(dirname(path));
    const file: FileHandle = await open(path, "w");
    return {
      append: (content) => file.writeFile(content),
      async close(durably) {
        try {
          if (durably) await Promise.all([file.datasync(), syncFolder(dirname(path))]);
        } finally {
          await file.close();
        }
      },
    };
  },
  async rename(from, to) {
    if (dirname(to) !== dirname(from)) await makeFolder(dirname(to));
    if (!(await found(rename(from, to)))) return false;
    await syncFolder(dirname(to));
    return true;
  },
  exists: (path) => found(stat(path)),
  read: (path) =>
    readFile(path).catch((error: unknown) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error))),
  list: (folder) =>
    readdir(folder).catch((error: unknown) => (codeOf(error) === "ENOENT" ? [] : Promise.reject(error))),
  async listPartitions(folder) {
    const names: string[] = [];
    for (const name of await localDisk.list(folder)) {
      const path = `${folder}/${name}`;
      if (!name.includes("=") || !(await lstat(path)).isDirectory()) continue;
      for (const inner of [...(await localDisk.list(path)), ...(await localDisk.listPartitions(path))])
        names.push(`${name}/${inner}`);
    }
    return names;
  },
  remove: (path) => rm(path, { force: true }),
  removeIfEmpty: (folder) => rmdir(folder).catch(ignore),
};

function found(work: Promise<unknown>): Promise<boolean> {
  return work.then(
    () => true,
    (error: unknown) => (codeOf(error) === "ENOENT" ? false : Promise.reject(error)),
  );
}

/** Words the errors that no retry will mend. */
export async function usable<T>(folder: string, work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    if (!/^(ENOTDIR|EEXIST|EACCES|EPERM|EROFS|ENOENT|ENAMETOOLONG)$/.test(codeOf(error) ?? "")) throw error;
    throw new MillraceError("BAD_OUTPUT_FOLDER", {
      message: `Cannot write to the folder ${folder}: ${messageOf(error)}.`,
      fix: "Give fileSink a folder, not a file, that this user may write to.",
    });
  }
}
