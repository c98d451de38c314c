// Who may use what Millrace stores on a file system: it holds records, code and the values of --arg.
import { chmodSync, mkdirSync } from "node:fs";
import { join, resolve } from "node:path";
import { foldersMade } from "../base/durable.ts";

/** The value of `security.storage-access`. */
export type Access = "owner" | "group";

/** In a folder with the setgid bit, new entries take the folder's group and not their writer's. */
export const MODES: Record<Access, { file: number; folder: number }> = {
  owner: { file: 0o600, folder: 0o700 },
  group: { file: 0o660, folder: 0o2770 },
};

/** Sets a mode whatever the umask. It does nothing to what is missing, is another user's, or has no modes. */
export function setMode(path: string, mode: number): void {
  try {
    chmodSync(path, mode);
  } catch {
    // Whoever goes on to use the path meets any fault that matters.
  }
}

/** `mkdir -p`, which leaves the modes of the folders that exist. */
export function makeStorageFolder(folder: string, access: Access): void {
  const path = resolve(folder);
  const mode = MODES[access].folder;
  for (const made of foldersMade(path, mkdirSync(path, { recursive: true, mode }))) setMode(made, mode);
}

/** Opens an LMDB database in a folder of its own. One that exists gets the modes too. */
export function openWithAccess<T>(folder: string, access: Access, open: (mode: { permissionsMode: number }) => T): T {
  const modes = MODES[access];
  makeStorageFolder(folder, access);
  setMode(folder, modes.folder);
  const database = open({ permissionsMode: modes.file });
  for (const name of ["data.mdb", "lock.mdb"]) setMode(join(folder, name), modes.file);
  return database;
}
