// Refuses a checkpoint folder that not all machines of a job can see.
import { ignore } from "../../base/deferred.ts";
import { MillraceError } from "../../base/errors.ts";
import type { Random } from "../../base/random.ts";
import { folderOf } from "../../storage/checkpoint-files.ts";
import type { Storage } from "../../storage/storage.ts";
import type { Execution } from "./execution.ts";

const MAX_REMEMBERED = 10_000;

/** Finds out whether other machines see the leader's checkpoint folders. Each machine and folder is tried once a term. */
export class SharedStorage {
  readonly #storage: Storage;
  readonly #random: Random;
  readonly #ownHost: string;
  readonly #shared = new Set<string>();

  constructor(storage: Storage, random: Random, ownHost: string) {
    this.#random = random;
    this.#storage = storage;
    this.#ownHost = ownHost;
  }

  /** Throws STORAGE_NOT_SHARED if a task cannot read what the leader writes beside `checkpointFolder`. */
  async verify(execution: Execution, checkpointFolder: string): Promise<void> {
    const root = folderOf(checkpointFolder);
    const { hosts, scope } = execution;
    if (hosts.every((host) => host === this.#ownHost || this.#shared.has(`${host} ${root}`))) return;

    // A new name each time, as the removal of an earlier probe may still be on its way.
    const location = `${root}/${this.#random.id()}.probe`;
    try {
      await scope.guard(this.#storage.write(location, Buffer.from(this.#ownHost)));
      const blind = (await execution.command("canRead", { location })).indexOf(false);
      if (blind >= 0) throw notShared(root, hosts[blind], this.#ownHost);
    } finally {
      this.#storage.remove(location).catch(ignore);
    }
    if (this.#shared.size > MAX_REMEMBERED) this.#shared.clear();
    for (const host of hosts) this.#shared.add(`${host} ${root}`);
  }
}

function notShared(root: string, host: string, ownHost: string): MillraceError {
  return new MillraceError("STORAGE_NOT_SHARED", {
    message: `The job spans machines, but ${root} on ${host} is not the folder that the JobManager on ${ownHost} sees.`,
    fix: "Set execution.checkpointing.dir or high-availability.storageDir to s3://… or to a file system that all machines mount.",
  });
}
