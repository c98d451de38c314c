// Storage on a local or shared file system. Locations are absolute paths.
import { randomUUID } from "node:crypto";
import { open, readdir, readFile, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { ignore } from "../base/deferred.ts";
import { makeFolder, syncFolder } from "../base/durable.ts";
import { codeOf } from "../base/errors.ts";
import { type Access, MODES, setMode } from "./access.ts";
import { type Storage, storageFailure } from "./storage.ts";

export const directoryStorage: Storage = directoryStorageFor("owner");

export function directoryStorageFor(access: Access): Storage {
  const modes = MODES[access];
  return {
    read: (location) => unlessMissing("read", location, readFile(location)),

    async write(location, bytes) {
      // The partial file is named after its target, so that whoever sweeps unreferenced files by name also sweeps what
      // a crash leaves.
      const partial = `${location}.${randomUUID()}.partial`;
      try {
        await makeFolder(dirname(location), modes.folder, (made) => setMode(made, modes.folder));
        const file = await open(partial, "wx", modes.file);
        try {
          // The umask takes the group's rights away.
          if (access === "group") setMode(partial, modes.file);
          await file.writeFile(bytes);
          await file.datasync();
        } finally {
          await file.close();
        }
        await rename(partial, location);
        await syncFolder(dirname(location));
      } catch (error) {
        await rm(partial, { force: true }).catch(ignore);
        throw storageFailure("write", location, error);
      }
    },

    async list(folder) {
      const entries = await unlessMissing("list", folder, readdir(folder, { withFileTypes: true }));
      return (entries ?? []).filter((entry) => entry.isFile()).map((entry) => entry.name);
    },

    remove: (location) => unlessMissing("remove", location, rm(location)),
    removeFolder: (folder) => unlessMissing("remove", folder, rm(folder, { recursive: true })),
  };
}

async function unlessMissing<T>(action: string, location: string, work: Promise<T>): Promise<T | undefined> {
  try {
    return await work;
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw storageFailure(action, location, error);
  }
}
