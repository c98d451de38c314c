// Durable files behind one interface, for folders, S3 and simulations.
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { badOption, codeOf, MillraceError, messageOf } from "../base/errors.ts";
import { formatS3Location, isS3Location, parseS3Location } from "./s3-location.ts";

/** Whole files by location. An operation that rejects may still have happened. */
export interface Storage {
  /** A file's bytes. Undefined if there is no such file. */
  read(location: string): Promise<Uint8Array | undefined>;
  /** Writes a file. The file appears whole or not at all, and is durable once this resolves. */
  write(location: string, bytes: Uint8Array): Promise<void>;
  /** The names of the files directly in `folder`; none if it does not exist. */
  list(folder: string): Promise<string[]>;
  /** Deletes a file. It succeeds if the file is already gone. */
  remove(location: string): Promise<void>;
  removeFolder(folder: string): Promise<void>;
}

/** Turns what a user typed into a location that means the same in every process. */
export function resolveLocation(text: string, directory: string, what: string): string {
  if (isS3Location(text)) return formatS3Location(parseS3Location(text, what));
  try {
    if (/^file:/i.test(text)) return resolve(fileURLToPath(text));
  } catch (error) {
    throw badLocation(`${what} is ${text}: ${messageOf(error)}.`);
  }
  if (/^[a-z][a-z\d+.-]+:\/\//i.test(text))
    throw badLocation(`${what} is ${text}, a kind of storage that is not supported.`);
  return resolve(directory, text);
}

function badLocation(message: string): MillraceError {
  return badOption(message, "Give a path, file:///path or s3://bucket/folder.");
}

export function storageFailure(action: string, location: string, cause: unknown): MillraceError {
  return new MillraceError("STORAGE_UNAVAILABLE", {
    message: `Cannot ${action} ${location}: ${messageOf(cause)}.`,
    fix:
      codeOf(cause) === "EACCES"
        ? "Check that this user may use the folder. If several users share it, set security.storage-access to group for all."
        : "Check that the storage is reachable, writable and not full.",
    retry: "always",
    cause,
  });
}
