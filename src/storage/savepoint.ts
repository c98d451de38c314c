// Writes and opens savepoints.
import { isMillraceError, MillraceError } from "../base/errors.ts";
import { type CheckpointMetadata, type CheckpointPointer, filesOf, STATE_FILE_FORMAT } from "../protocol/checkpoint.ts";
import { readMetadata, sealMetadata } from "./checkpoint-files.ts";
import { unseal } from "./sealed.ts";
import type { Storage } from "./storage.ts";

const METADATA = "_metadata";

/**
 * Copies a checkpoint whose output has been committed, so what its sinks had pending is left out. The metadata comes
 * last: a folder without it is no savepoint.
 */
export async function writeSavepoint(
  storage: Storage,
  checkpointFolder: string,
  metadata: CheckpointMetadata,
  folder: string,
): Promise<void> {
  const subtasks = metadata.subtasks.map((operators) => operators.filter(([, { kind }]) => kind !== "sink"));
  for (const name of subtasks.flat().flatMap(([, handle]) => filesOf(handle))) {
    const bytes = await storage.read(`${checkpointFolder}/${name}`);
    unseal(`${checkpointFolder}/${name}`, bytes, STATE_FILE_FORMAT);
    await storage.write(`${folder}/${name}`, bytes as Uint8Array);
  }
  await storage.write(`${folder}/${METADATA}`, sealMetadata({ ...metadata, subtasks }));
}

/** `location` is a savepoint's folder, or the metadata file of a savepoint or of a checkpoint. */
export async function openSavepoint(
  storage: Storage,
  location: string,
): Promise<{ metadata: CheckpointMetadata; pointer: CheckpointPointer }> {
  const path = /(\/_|\d-)metadata$/.test(location) ? location : `${location}/${METADATA}`;
  const found = await storage.read(path).catch((error: unknown) => {
    if (!isMillraceError(error) || !/ENOTDIR|EISDIR/.test(error.message)) throw error;
  });
  if (!found) {
    throw new MillraceError("SAVEPOINT_NOT_FOUND", {
      message: `There is no savepoint at ${location}: ${path} does not exist.`,
      fix: "Give the path that `millrace savepoint` or `stop` printed, or the checkpoint's that `status` shows. The JobManager must be able to read it.",
    });
  }
  const metadata = await readMetadata(storage, path);
  return { metadata, pointer: { id: metadata.id, attempt: metadata.attempt, path } };
}

export function isSavepoint(metadataPath: string): boolean {
  return metadataPath.endsWith(`/${METADATA}`);
}
