// Refuses a JobManager whose --job is not the job that its cluster has, before any stored code can run in its place.
import { basename } from "node:path";
import { MillraceError } from "../base/errors.ts";
import type { Scope } from "../base/scope.ts";
import { codeDigest, digestOf, isSameCode } from "../bundle/same-code.ts";
import { decodeStored, encodeStored } from "../ha/stored-format.ts";
import { type DispatcherEnvironment, readStores } from "../jobmanager/dispatcher/dispatcher.ts";
import { decodeSpec } from "../jobmanager/dispatcher/submission.ts";
import type { JobManager } from "../jobmanager/job-manager.ts";
import type { JobSpec, JobStatus } from "../protocol/job.ts";
import type { Storage } from "../storage/storage.ts";
import type { BuiltApplication } from "./application-build.ts";

const STANDBY_CHECK_MS = 2_000;

/** What the leader was started with. It outlasts the job's bundle, and standbys can read it. */
interface Stamp {
  /** The session id of the leader that wrote the stamp. */
  session: string;
  code: string | undefined;
  args: string;
}

export class ApplicationGuard {
  readonly #jobId: string;
  readonly #built: BuiltApplication;
  readonly #location: string;
  readonly #own: Omit<Stamp, "session">;

  /** `folder` is the cluster's, under `high-availability.storageDir`. */
  constructor(jobId: string, built: BuiltApplication, folder: string) {
    this.#jobId = jobId;
    this.#built = built;
    this.#location = `${folder}/applications/${jobId}`;
    this.#own = { code: codeDigest(built.bundle), args: argsDigest(built.spec) };
  }

  /** Runs at the start of each term, ahead of recovery. */
  async checkAsLeader(environment: DispatcherEnvironment): Promise<void> {
    const { stores, storage, term, log } = environment;
    const { results, graphs } = await readStores(environment);
    const other = [...graphs].find(([jobId, job]) => job && jobId !== this.#jobId)?.[0];
    const stored = graphs.get(this.#jobId);
    const ended = results.find(({ status }) => status.jobId === this.#jobId)?.status;
    if (other !== undefined && !stored) throw otherJobUnfinished(other);

    if (ended) {
      const stamp = await stores.persist(() => this.#read(storage));
      if (!stamp) return;
      const change = this.#changeFrom(stamp);
      if (change) throw changedAfterEnd(ended, change);
    } else if (stored && !(stored instanceof Error)) {
      const read = (name: string): Promise<string> => stores.persist(() => stores.blobs.recover(name));
      // Files that cannot be read are left to recovery, which fails the job and says why.
      const texts = await Promise.all([read(stored.bundle), read(stored.spec)]).catch(() => undefined);
      if (!texts) return;
      const spec = decodeSpec(this.#jobId, texts[1]);
      const change = this.#changeFromStored(texts[0], spec);
      if (change) throw changedWhileUnfinished(this.#jobId, change);
      const ignored = Object.entries(this.#built.spec.settings).filter(([key, text]) => spec.settings[key] !== text);
      if (ignored.length > 0)
        log.warn(`The job keeps the ${ignored.map(([key]) => key).join(", ")} that it was first started with.`);
    }
    const stamp = Buffer.from(encodeStored({ session: term.session.id, ...this.#own }));
    await stores.persist(() => storage.write(this.#location, stamp));
  }

  /**
   * Compares this process's job with each leader's, and never resolves. A standby that waited for its own term to
   * refuse would leave the cluster without a leader.
   */
  async checkAsStandby(scope: Scope, manager: JobManager, storage: Storage): Promise<never> {
    for (let agreed: string | undefined; ; await scope.sleep(STANDBY_CHECK_MS)) {
      const session = manager.leader?.session.id;
      if (session === undefined || session === agreed) continue;
      const stamp = await this.#read(storage).catch(() => undefined);
      if (stamp?.session !== session) continue;
      const change = this.#changeFrom(stamp);
      if (change) throw changedWhileUnfinished(this.#jobId, change);
      agreed = session;
    }
  }

  async #read(storage: Storage): Promise<Stamp | undefined> {
    const bytes = await storage.read(this.#location);
    const isValid = ({ session }: Stamp): boolean => typeof session === "string";
    return bytes && decodeStored<Stamp>(this.#location, Buffer.from(bytes).toString(), isValid);
  }

  #changeFrom({ code, args }: Stamp): string | undefined {
    if (code !== this.#own.code) return "other code";
    return args === this.#own.args ? undefined : "other --arg values";
  }

  #changeFromStored(bundle: string, spec: JobSpec): string | undefined {
    const { from } = this.#built.spec;
    if (!isSameCode(bundle, this.#built.bundle)) return "other code";
    if (argsDigest(spec) !== this.#own.args) return "other --arg values";
    // A savepoint may move, and --from may be left out once the job has started.
    return from === undefined || basename(from) === basename(spec.from ?? "") ? undefined : "another --from";
  }
}

function argsDigest({ args }: JobSpec): string {
  return digestOf(
    Object.keys(args)
      .sort()
      .flatMap((name) => [name, args[name]]),
  );
}

function upgradeSteps(jobId: string): string {
  return (
    `To upgrade, run \`millrace stop ${jobId} DIR\`, and then start this command with a new --job-id and --from the savepoint. ` +
    "If no JobManager is up to take that command, start one without --job meanwhile. " +
    "To start anew and without the state, change high-availability.cluster-id."
  );
}

function changedWhileUnfinished(jobId: string, change: string): MillraceError {
  return new MillraceError("APPLICATION_CHANGED", {
    message: `The cluster has job ${jobId}, which was started with ${change} than this JobManager was given. Nothing has been changed.`,
    fix: `To resume that job, give what it was started with. ${upgradeSteps(jobId)}`,
  });
}

function changedAfterEnd({ jobId, state, savepoint, checkpoint }: JobStatus, change: string): MillraceError {
  const from = savepoint ?? (state === "FINISHED" ? undefined : checkpoint?.path);
  return new MillraceError("APPLICATION_CHANGED", {
    message: `Job ${jobId} is ${state}, and ran with ${change} than this JobManager was given. An id never runs twice.`,
    fix: `Give a new --job-id${from ? `, and --from ${from} to go on from its state` : ""}.`,
  });
}

function otherJobUnfinished(jobId: string): MillraceError {
  return new MillraceError("APPLICATION_CHANGED", {
    message: `The cluster has the unfinished job ${jobId}, which would run on beside this one. Nothing has been changed.`,
    fix: `To resume that job, give --job-id ${jobId}. ${upgradeSteps(jobId)}`,
  });
}
