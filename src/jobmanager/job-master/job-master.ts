import { formatDuration } from "../../base/duration.ts";
import { type ErrorData, isMillraceError, MillraceError, toErrorData } from "../../base/errors.ts";
import type { Log } from "../../base/log.ts";
import type { Scope } from "../../base/scope.ts";
import { plural } from "../../base/show.ts";
import type { JobLeaders, Term } from "../../ha/leader-services.ts";
import type { JobStores } from "../../ha/persistent-services.ts";
import type { JobResult } from "../../ha/stores/job-result-store.ts";
import type { CheckpointMetadata } from "../../protocol/checkpoint.ts";
import {
  type GrantedSlot,
  type JobMasterAddress,
  type JobMasterApi,
  jobMasterEndpoint,
  RESOURCE_MANAGER,
  SUPERVISOR,
} from "../../protocol/cluster.ts";
import {
  addCounts,
  type EndState,
  type JobMetrics,
  type JobState,
  type JobStatus,
  jobEnded,
} from "../../protocol/job.ts";
import type { TaskFailure } from "../../protocol/task.ts";
import type { RpcNode } from "../../rpc/node.ts";
import type { Storage } from "../../storage/storage.ts";
import { assertParallelismFits } from "../dispatcher/submission.ts";
import { CheckpointCoordinator, type Demand } from "./checkpoint-coordinator.ts";
import { deploymentOf, type JobToRun } from "./deployment.ts";
import { Execution } from "./execution.ts";
import { RestartPolicy } from "./restart-policy.ts";
import { savepointDemand, savepointFailed } from "./savepoint-demand.ts";
import { settle } from "./settle.ts";
import type { SharedStorage } from "./shared-storage.ts";
import { SlotClient } from "./slot-client.ts";

const MAX_DEMANDS = 16;
const ENDED_ON_REQUEST = new MillraceError("ENDED_ON_REQUEST", {
  message: "The job stops, moves or is rescaled.",
  retry: "always",
});

export interface JobMasterEnvironment {
  term: Term;
  rpc: RpcNode;
  leaders: JobLeaders;
  stores: JobStores;
  storage: Storage;
  sharedStorage: SharedStorage;
  log: Log;
}

/**
 * Runs one job to its end, attempt after attempt.
 *
 *   CREATED → RUNNING ⇄ RESTARTING        RUNNING → FINISHED
 *   under a new leader: RECONCILING → RUNNING if its tasks are adopted, and otherwise → RESTARTING
 *   any of these → FAILING → FAILED       any of these → CANCELLING → CANCELED
 */
export class JobMaster {
  readonly #scope: Scope;
  /** Closed by `cancel`. What follows an end, such as owed commits, runs outside it. */
  readonly #work: Scope;
  readonly #job: JobToRun;
  readonly #environment: JobMasterEnvironment;
  readonly #jobLog: Log;
  readonly #address: JobMasterAddress;
  readonly #slots: SlotClient;
  readonly #policy: RestartPolicy;
  readonly #checkpoints: CheckpointCoordinator;
  #state: Exclude<JobState, EndState>;
  #attempt: number;
  #restarts: number;
  /** Of the current attempt. */
  #parallelism: number;
  /** For the next attempt, once the job has been rescaled. */
  #rescaledTo: number | undefined;
  /** Closing it ends the current attempt. */
  #attemptScope: Scope | undefined;
  #stoppedAt: Pick<JobStatus, "savepoint" | "records"> | undefined;
  #metrics: JobMetrics | undefined;
  /** Whether any attempt may have reached a worker. */
  #deployed: boolean;
  #execution: Execution | undefined;
  #records = addCounts([]);
  #waitingFor: string | undefined;
  #error: ErrorData | undefined;

  constructor(scope: Scope, job: JobToRun, environment: JobMasterEnvironment) {
    const { term, rpc, leaders, stores, storage, sharedStorage } = environment;
    const { jobId, stored, config } = job;
    const leaderId = leaders.leaderIdFor(term, jobId);
    this.#scope = scope;
    this.#work = scope.child();
    this.#job = job;
    this.#environment = environment;
    this.#jobLog = environment.log
      .with({ job: jobId })
      .tee((level, message) => job.monitor.log({ level, message, attempt: this.#attempt }));
    this.#address = { address: rpc.address, session: { id: leaderId, epoch: term.session.epoch } };
    this.#slots = new SlotClient(
      scope,
      rpc.gateway(rpc.address, RESOURCE_MANAGER, term.session),
      { jobId, jobMasterLeaderId: leaderId },
      rpc.address,
    );
    this.#policy = new RestartPolicy(config);
    this.#checkpoints = new CheckpointCoordinator(
      {
        jobId,
        runId: stored.runId,
        folder: stored.checkpointFolder,
        config,
        storage,
        sharedStorage,
        progress: stores.progress,
        log: this.#jobLog,
        monitor: job.monitor,
        progressed: () => this.#policy.progressed(),
      },
      stored.checkpoint,
    );
    this.#state = stored.begun ? "RECONCILING" : "CREATED";
    this.#attempt = stored.attempt;
    this.#restarts = stored.restarts;
    this.#rescaledTo = stored.parallelism;
    this.#parallelism = stored.parallelism ?? config.get("parallelism.default");
    this.#deployed = stored.attempt > 0;

    rpc.host<JobMasterApi>(scope, jobMasterEndpoint(jobId), ({ id }) => id === leaderId, {
      identify: () => ({ jobId }),
      disconnected: () => this.#slots.disconnected(),
      slotReported: (report) => this.#execution?.slotReported(report),
      slotLost: (loss) => this.#execution?.slotLost(loss),
      evacuate: ({ allocationId }) => this.#evacuate(allocationId),
      log: (line) => job.monitor.log(line),
      fetchBundle: async () => stores.blobs.textOf(stored.bundle),
      print: ({ text }) => job.print(text),
    });
  }

  /** Never shows an end: that is stored first. */
  status(): JobStatus {
    const { jobId, stored } = this.#job;
    const { latest, trouble } = this.#checkpoints;
    const blocked = this.#execution?.blocked ?? [];
    return {
      jobId,
      name: stored.name,
      state: this.#state,
      restarts: this.#restarts,
      parallelism: this.#parallelism,
      metrics: this.#execution?.metrics ?? this.#metrics,
      startTime: stored.startTime,
      records: this.#execution?.records ?? this.#records,
      checkpoint: latest && { id: latest.id, path: latest.path },
      waitingFor: this.#waitingFor ?? (trouble && `a checkpoint: ${trouble}`),
      blocked: blocked.length > 0 ? blocked : undefined,
      error: this.#error,
    };
  }

  cancel(): void {
    if (this.#work.closed) return;
    this.#state = "CANCELLING";
    this.#work.close();
  }

  /** Resolves once it is written. With `stop`, the job then ends there, unless it fails or is cancelled first. */
  async savepoint(newFolder: () => string, stop: boolean): Promise<string> {
    const accept = (savepoint: string, { attempt, records }: CheckpointMetadata): boolean => {
      const current = attempt === this.#execution?.attempt && !this.#execution.scope.closed;
      if (current && stop) this.#stoppedAt = { savepoint, records };
      return current;
    };
    const demand = savepointDemand({ ...this.#environment, ...this.#job.stored, newFolder, stop, accept });
    if (this.#work.closed) throw jobEnded(this.#job.jobId, this.#state);
    if (this.#checkpoints.demands.length >= MAX_DEMANDS)
      throw savepointFailed(`${MAX_DEMANDS} requests are waiting for a checkpoint already.`);
    this.#demand(demand);
    return this.#scope.guard(demand.path);
  }

  rescale(parallelism: number): void {
    assertParallelismFits(this.#job.config.with({ "parallelism.default": `${parallelism}` }));
    if (this.#work.closed) throw jobEnded(this.#job.jobId, this.#state);
    if (parallelism === (this.#rescaledTo ?? this.#parallelism)) return;
    this.#rescaledTo = parallelism;
    this.#redeploy(() => this.#rescaledTo !== this.#parallelism);
  }

  /** Rejects only if the scope closes. */
  async run(): Promise<JobResult> {
    const { stored, spec } = this.#job;
    const state = await this.#runAttempts();
    this.#work.close();
    for (const demand of this.#checkpoints.demands.splice(0)) demand.failed(jobEnded(this.#job.jobId, state));
    if (state !== "FAILED") this.#error = undefined;
    if (state !== "FINISHED" && spec.graph.commits && this.#deployed) await this.#settle();
    await this.#slots.release();
    // An attempt that was cut short may have left a write under way. The result must come after it, and tell of it.
    this.#checkpoints.latest = (await this.#environment.stores.progress.read(this.#job.jobId)).checkpoint;

    const status = {
      ...this.status(),
      state,
      endTime: this.#scope.clock.now(),
      waitingFor: undefined,
      blocked: undefined,
    };
    if (state !== "FINISHED") {
      return {
        status,
        resume: {
          runId: stored.runId,
          checkpointFolder: stored.checkpointFolder,
          attempt: this.#attempt,
          checkpoint: this.#checkpoints.latest,
        },
        clean: false,
      };
    }
    const wroteFiles = this.#checkpoints.used || stored.attempt > 0;
    return {
      status: { ...status, checkpoint: undefined, ...this.#stoppedAt },
      discard: wroteFiles ? stored.checkpointFolder : undefined,
      clean: false,
    };
  }

  get #log(): Log {
    return this.#jobLog.with({ attempt: this.#attempt });
  }

  #demand(demand: Demand): void {
    this.#checkpoints.demands.push(demand);
    this.#execution?.wake();
  }

  /** A job that may not restart, such as a query, is left to finish if it can. */
  #evacuate(allocationId: string): void {
    const isNeeded = (): boolean => this.#execution?.holds(allocationId) === true;
    if (this.#job.config.get("restart-strategy.type") === "none" || this.#work.closed || !isNeeded()) return;
    if (!this.#checkpoints.demands.some((demand) => demand.isNeeded?.())) this.#redeploy(isNeeded);
  }

  /** A job that runs takes a checkpoint first, so that nothing is done twice. If that fails, it goes on all the same. */
  #redeploy(isNeeded: () => boolean): void {
    const endAttempt = (): void => void (isNeeded() && this.#attemptScope?.close(ENDED_ON_REQUEST));
    if (this.#state === "RUNNING") this.#demand({ isLast: true, use: async () => {}, failed: endAttempt, isNeeded });
    else endAttempt();
  }

  async #runAttempts(): Promise<EndState> {
    for (let delayMs: number | undefined = 0, failed = false; ; ) {
      const failure = await this.#attemptOnce(this.#work, (scope) => this.#process(scope, delayMs ?? 0, failed));
      if (!failure || this.#stoppedAt !== undefined) return "FINISHED";
      if (this.#work.closed) return "CANCELED";
      failed = failure.code !== ENDED_ON_REQUEST.code;
      if (!failed) {
        if (this.#state !== "CREATED") this.#state = "RESTARTING";
        delayMs = 0;
        continue;
      }
      this.#error = { code: failure.code, message: failure.message, fix: failure.fix };
      this.#job.monitor.failed(this.#error);
      delayMs = this.#policy.delayAfter(failure);
      if (delayMs === undefined) {
        this.#state = "FAILING";
        this.#work.close();
        return "FAILED";
      }
      this.#state = "RESTARTING";
      this.#log.warn(`The job restarts in ${formatDuration(delayMs)}. ${failure.message}`);
    }
  }

  /** Resolves to the attempt's failure, once its tasks have stopped. */
  async #attemptOnce(parent: Scope, body: (scope: Scope) => Promise<void>): Promise<TaskFailure | undefined> {
    const { config } = this.#job;
    const scope = parent.child();
    if (parent === this.#work) this.#attemptScope = scope;
    try {
      await body(scope);
      scope.close();
      return undefined;
    } catch (error) {
      scope.close(error);
      this.#scope.throwIfClosed();
      const timeoutMs = config.get("task.cancellation.timeout") + config.get("heartbeat.timeout");
      return (await this.#execution?.stop(this.#scope, timeoutMs)) ?? toErrorData(error);
    } finally {
      if (parent === this.#work) {
        this.#records = this.#execution?.records ?? this.#records;
        this.#metrics = this.#execution?.metrics ?? this.#metrics;
      }
      this.#execution = undefined;
    }
  }

  async #process(scope: Scope, delayMs: number, afterFailure: boolean): Promise<void> {
    const { commits, confirms = false } = this.#job.spec.graph;
    const isRestart = afterFailure || this.#state === "RECONCILING";
    const adopted = this.#state === "RECONCILING" ? await this.#adopt(scope) : undefined;
    const start = adopted ? "adopted" : this.#state === "CREATED" ? "fresh" : "restarted";
    const execution = adopted ?? (await this.#start(scope, delayMs, isRestart));
    scope.throwIfClosed();
    this.#state = "RUNNING";
    this.#checkpoints.restored();
    const ended = await this.#checkpoints.runUntilEnd(execution, commits || confirms, start);
    if (commits && (ended || this.#stoppedAt)) await execution.command("finish", { stopped: !ended }, 1);
    // Also after a stop, so that its writers have closed when it is shown as ended.
    if (!ended) throw ENDED_ON_REQUEST;
  }

  /** Undefined unless the stored attempt is wholly intact. */
  async #adopt(scope: Scope): Promise<Execution | undefined> {
    const slots = await this.#slots.claimRunning(scope, this.#attempt, this.#parallelism);
    if (!slots) return undefined;
    const execution = this.#newExecution(scope, slots);
    const lastCheckpointId = await execution.adopt(this.#address);
    await execution.untilRunning();
    await this.#checkpoints.takeOver(execution, lastCheckpointId);
    this.#log.info("The job's tasks were still running, and have been adopted.");
    return execution;
  }

  async #start(scope: Scope, delayMs: number, restart: boolean): Promise<Execution> {
    scope.throwIfClosed();
    if (restart) this.#state = "RESTARTING";
    if (delayMs > 0) await scope.sleep(delayMs);
    await this.#beginAttempt(scope, restart ? 1 : 0);
    const slots = await this.#obtainSlots(scope, this.#parallelism, this.#state !== "CREATED");
    const execution = this.#deploy(scope, slots, false);
    await execution.untilRunning();
    this.#job.monitor.log({
      level: "info",
      message: `The job runs in ${plural(slots.length, "slot")}.`,
      attempt: this.#attempt,
    });
    return execution;
  }

  async #settle(): Promise<void> {
    const failure = await settle(this.#scope, {
      owesCommits: () => this.#checkpoints.owesCommits,
      attempt: (body) => this.#attemptOnce(this.#scope, body),
      begin: (scope) => this.#beginAttempt(scope, 0),
      obtainSlot: (scope) => this.#obtainSlots(scope, 1, true),
      run: (scope, slots) => this.#deploy(scope, slots, true).untilEnded(),
    });
    if (!failure) return;
    this.#log.warn(`The output of the last checkpoint may not be committed. ${failure.message}`);
    this.#error ??= { code: failure.code, message: failure.message, fix: failure.fix };
  }

  async #beginAttempt(scope: Scope, restarts: number): Promise<void> {
    scope.throwIfClosed();
    this.#attempt++;
    this.#restarts += restarts;
    this.#parallelism = this.#rescaledTo ?? this.#parallelism;
    const { checkpoint } = await scope.guard(
      this.#environment.stores.progress.beginAttempt(this.#job.jobId, this.#attempt, this.#restarts, this.#rescaledTo),
    );
    this.#checkpoints.latest = checkpoint;
  }

  /** A job that has run before is `patient`: lost machines never fail it. */
  async #obtainSlots(scope: Scope, count: number, patient: boolean): Promise<GrantedSlot[]> {
    this.#waitingFor = plural(count, "free slot");
    try {
      return await this.#slots.request(scope, count);
    } catch (error) {
      if (!patient || !isMillraceError(error, "NO_SLOTS")) throw error;
      this.#log.warn(`${error.message} It goes on waiting.`);
      return await this.#obtainSlots(scope, count, patient);
    } finally {
      this.#waitingFor = undefined;
    }
  }

  #newExecution(scope: Scope, slots: GrantedSlot[]): Execution {
    const { term, rpc } = this.#environment;
    scope.throwIfClosed();
    this.#deployed = true;
    this.#execution = new Execution(
      scope,
      this.#attempt,
      slots,
      ({ address }) => rpc.gateway(address, SUPERVISOR, term.session),
      this.#job.monitor,
    );
    return this.#execution;
  }

  #deploy(scope: Scope, slots: GrantedSlot[], settle: boolean): Execution {
    const execution = this.#newExecution(scope, slots);
    execution.deploy(deploymentOf(this.#job, this.#checkpoints.latest, settle), this.#address);
    return execution;
  }
}
