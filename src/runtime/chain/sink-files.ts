// The files that one subtask of a sink has among the job's checkpoints.
import { createHash } from "node:crypto";
import { MillraceError } from "../../base/errors.ts";
import { type CheckpointPointer, STATE_FILE_FORMAT } from "../../protocol/checkpoint.ts";
import { folderOf } from "../../storage/checkpoint-files.ts";
import { seal, unseal } from "../../storage/sealed.ts";
import { valueFromBase64, valueToBase64 } from "../codec/general.ts";
import type { SinkStore } from "../sink.ts";
import type { TaskContext } from "../task-context.ts";

export class SinkFiles implements SinkStore {
  readonly #sinkId: string;
  readonly #task: TaskContext;
  #keptSinceFlush: string[] = [];
  /** Files are named after the next checkpoint, so that the completion of an earlier one does not delete them. */
  #nextCheckpointId: number;
  #written = 0;

  constructor(sinkId: string, task: TaskContext) {
    this.#sinkId = sinkId;
    this.#task = task;
    this.#nextCheckpointId = (task.deployment.restore?.id ?? 0) + 1;
  }

  async keep(bytes: Uint8Array): Promise<string> {
    const { attempt, subtask, checkpointFolder } = this.#task.deployment;
    const name = `${attempt}-${this.#nextCheckpointId}-${subtask}-${digest(this.#sinkId)}-${this.#written++}.kept`;
    this.#keptSinceFlush.push(name);
    await this.#write(`${checkpointFolder}/${name}`, bytes);
    return name;
  }

  kept(name: string): Promise<Uint8Array> {
    const { restore, checkpointFolder } = this.#task.deployment;
    // What this attempt kept lies elsewhere than the restored checkpoint, if the job was started from another's.
    const isOwn = !restore || name.startsWith(`${this.#task.deployment.attempt}-`);
    return this.#read(`${isOwn ? checkpointFolder : folderOf(restore.path)}/${name}`);
  }

  async amend(key: string, value: unknown): Promise<void> {
    const { restore, attempt, subtask } = this.#task.deployment;
    // A checkpoint's metadata is deleted before its amendments. While it exists, the sink has seen all of them.
    if (!restore || !(await this.#task.storage.read(restore.path))) {
      throw new MillraceError("ATTEMPT_REPLACED", {
        message: `Sink "${this.#sinkId}" cannot amend the checkpoint that attempt ${attempt} restored: it is gone.`,
        retry: "limited",
      });
    }
    const name = `${this.#amendmentPrefix(restore, key)}${attempt}-${subtask}-${this.#written++}.amendment`;
    await this.#write(`${folderOf(restore.path)}/${name}`, Buffer.from(valueToBase64(value)));
  }

  async amendments(key: string): Promise<unknown[]> {
    const { restore } = this.#task.deployment;
    if (!restore) return [];
    const [folder, prefix] = [folderOf(restore.path), this.#amendmentPrefix(restore, key)];
    const values: unknown[] = [];
    for (const name of await this.#task.storage.list(folder)) {
      if (name.startsWith(prefix) && name.endsWith(".amendment"))
        values.push(valueFromBase64((await this.#read(`${folder}/${name}`)).toString()));
    }
    return values;
  }

  /** The files that belong to the output which a flush has just described. */
  takeKept(): string[] {
    return this.#keptSinceFlush.splice(0);
  }

  barrierPassed(checkpointId: number): void {
    this.#nextCheckpointId = checkpointId + 1;
  }

  /**
   * The start of an amendment's name. It is that of the checkpoint's own files, so that amendments are deleted with
   * those.
   */
  #amendmentPrefix({ attempt, id }: CheckpointPointer, key: string): string {
    return `${attempt}-${id}-${digest(JSON.stringify([this.#sinkId, key]))}-`;
  }

  #write(location: string, bytes: Uint8Array): Promise<void> {
    this.#task.scope.throwIfClosed();
    return this.#task.storage.write(location, seal(STATE_FILE_FORMAT, [bytes]));
  }

  async #read(location: string): Promise<Buffer> {
    return unseal(location, await this.#task.storage.read(location), STATE_FILE_FORMAT);
  }
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}
