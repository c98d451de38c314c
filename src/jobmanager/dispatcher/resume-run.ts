// Prepares the store of `millrace run`, so that an unfinished run continues.
import { basename } from "node:path";
import { fromErrorData } from "../../base/errors.ts";
import type { JobResult } from "../../ha/stores/job-result-store.ts";
import type { JobSpec } from "../../protocol/job.ts";
import { folderOf } from "../../storage/checkpoint-files.ts";
import { type DispatcherEnvironment, readStores } from "./dispatcher.ts";
import { prepareJob } from "./submission.ts";

const MOST_REPLACED = 100;

export interface RunRequest {
  bundle: string;
  spec: JobSpec;
  /** Whether to forget an unfinished run instead of continuing it. */
  fresh: boolean;
}

export interface StagedRun {
  jobId: string;
  /** Set if the job continues an earlier run. */
  resumes?: { checkpointId: number | undefined };
}

/**
 * Leaves exactly one job in a store that `millrace run` has to itself, for the Dispatcher to recover. If the last one
 * did not finish, the new one continues it, with the new code and options.
 */
export async function stageRun(
  environment: DispatcherEnvironment,
  { bundle, spec, fresh }: RunRequest,
): Promise<StagedRun> {
  const { stores, storage, config, random, checkpointRoot, term } = environment;
  const { results, graphs } = await readStores(environment);
  const unended = [...graphs.values()].filter((job) => job !== undefined);
  const damaged = unended.find((job) => job instanceof Error) ?? results.map(damageOf).find(Boolean);
  if (damaged && !fresh) throw damaged;

  // A crash in here can leave both the new entry and the old. The one with the highest attempt knows the most.
  const traces = [
    ...unended.flatMap((job) => (job instanceof Error ? [] : [job])),
    ...results.flatMap(({ resume }) => resume ?? []),
  ];
  const last = fresh ? undefined : traces.sort((a, b) => b.attempt - a.attempt)[0];
  const jobId = random.id();
  await stores.blobs.put(bundle);
  // Once the run has a checkpoint of its own, the savepoint that it came from may be gone.
  const own = last?.checkpoint && basename(folderOf(last.checkpoint.path)) === basename(last.checkpointFolder);
  // A run may have ended before it cleared what its forerunners keep elsewhere, so the next one inherits that task.
  const replaced = traces.flatMap(({ runId, replaces = [] }) => (fresh ? [runId, ...replaces] : replaces));
  const replaces = spec.from || replaced.length === 0 ? undefined : [...new Set(replaced)].slice(0, MOST_REPLACED);
  const { stored } = await prepareJob(
    last ? basename(last.checkpointFolder) : jobId,
    { ...spec, from: own ? undefined : spec.from, replaces },
    { storage, config, blobs: stores.blobs, checkpointRoot, now: term.scope.clock.now() },
  );
  const clear = async (): Promise<void> => {
    for (const id of graphs.keys()) await stores.graphs.remove(id);
    for (const { status } of results) await stores.results.remove(status.jobId);
  };

  if (!last) {
    await clear();
    const folders = [
      ...traces.map(({ checkpointFolder }) => `${checkpointRoot}/${basename(checkpointFolder)}`),
      ...results.flatMap(({ discard }) => discard ?? []),
    ];
    for (const folder of folders) await storage.removeFolder(folder);
    await stores.graphs.put(jobId, { ...stored, replaces });
    return { jobId };
  }
  // The state folder may have moved along with its project.
  const moved = last.checkpoint &&
    own && { ...last.checkpoint, path: `${stored.checkpointFolder}/${basename(last.checkpoint.path)}` };
  const checkpoint = !moved ? stored.checkpoint : (await storage.read(moved.path)) ? moved : last.checkpoint;
  await stores.graphs.put(jobId, {
    ...stored,
    replaces,
    runId: last.runId,
    attempt: Math.max(last.attempt, stored.attempt),
    checkpoint,
  });
  await clear();
  return { jobId, resumes: { checkpointId: own ? checkpoint?.id : undefined } };
}

/** A failed job's result has `resume`, unless the result or the job's entry could not be read. */
function damageOf({ status, resume }: JobResult): Error | undefined {
  return status.error && !resume ? fromErrorData(status.error) : undefined;
}
