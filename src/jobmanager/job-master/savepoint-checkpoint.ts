// The request for a checkpoint that is then copied to a savepoint.
import { deferred } from "../../base/deferred.ts";
import { isMillraceError, MillraceError, messageOf } from "../../base/errors.ts";
import type { CheckpointMetadata } from "../../protocol/checkpoint.ts";
import { writeSavepoint } from "../../storage/savepoint.ts";
import type { Storage } from "../../storage/storage.ts";
import type { CheckpointRequest } from "./checkpoint-coordinator.ts";

export interface SavepointOrder {
  storage: Storage;
  checkpointFolder: string;
  /** A folder for each try, since the writes of an earlier one may still land. */
  newFolder(): string;
  stop: boolean;
  /** False if the attempt that the savepoint was taken of has ended meanwhile. The next one then takes another. */
  accept(folder: string, metadata: CheckpointMetadata): boolean;
}

export function savepointCheckpoint({
  storage,
  checkpointFolder,
  newFolder,
  stop,
  accept,
}: SavepointOrder): CheckpointRequest & { path: Promise<string> } {
  const saved = deferred<string>();
  return {
    path: saved.promise,
    isLast: stop,
    failed: (error) => saved.reject(isMillraceError(error, "JOB_ENDED") ? error : savepointFailed(messageOf(error))),
    async use(metadata) {
      const folder = newFolder();
      await writeSavepoint(storage, checkpointFolder, metadata, folder);
      if (accept(folder, metadata)) saved.resolve(folder);
    },
  };
}

export function savepointFailed(cause: string): MillraceError {
  return new MillraceError("SAVEPOINT_FAILED", {
    message: `No savepoint was taken, and the job runs on. ${cause}`,
    fix: "The JobManager must be able to write to the folder. Try again once the cause is mended.",
  });
}
