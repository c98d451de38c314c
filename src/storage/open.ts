// Chooses a folder or S3 by the form of each location.
import { Config, type Settings } from "../config/config.ts";
import { directoryStorageFor } from "./directory.ts";
import { S3Storage } from "./s3.ts";
import { assertSdkInstalled } from "./s3-client.ts";
import { formatS3Location, isS3Location, parseS3Location } from "./s3-location.ts";
import { s3Options } from "./s3-options.ts";
import type { Storage } from "./storage.ts";

/** The storage behind every location that the options can name. */
export function openStorage(settings: Settings): Storage {
  const s3 = new S3Storage(s3Options(settings));
  const own = Object.fromEntries(Object.entries(settings).filter(([key]) => key === "security.storage-access"));
  const directory = directoryStorageFor(Config.defaults.with(own).get("security.storage-access"));
  const behind = (location: string): Storage => (isS3Location(location) ? s3 : directory);
  return {
    read: (location) => behind(location).read(location),
    write: (location, bytes) => behind(location).write(location, bytes),
    list: (folder) => behind(folder).list(folder),
    remove: (location) => behind(location).remove(location),
    removeFolder: (folder) => behind(folder).removeFolder(folder),
  };
}

/** Lets a daemon report a bad S3 location or a missing package at its start, not at the first checkpoint. */
export function assertStorageInstalled(config: Config): void {
  for (const key of ["high-availability.storageDir", "execution.checkpointing.dir"] as const) {
    const text = config.get(key);
    if (text !== undefined && isS3Location(text)) assertSdkInstalled(formatS3Location(parseS3Location(text, key)));
  }
}
