// Keeps a slot's worker running, and passes it its tasks.
import type { Stop } from "../base/clock.ts";
import { type Deferred, deferred } from "../base/deferred.ts";
import { fromErrorData, MillraceError, toErrorData } from "../base/errors.ts";
import type { Log, LogLevel } from "../base/log.ts";
import { Outage } from "../base/outage.ts";
import type { Random } from "../base/random.ts";
import type { Scope } from "../base/scope.ts";
import type { Config } from "../config/config.ts";
import type { Allocation, JobMasterAddress, SlotReport } from "../protocol/cluster.ts";
import { queryOutOfMemory } from "../protocol/sql.ts";
import type { Deployment, TaskFailure, WorkerEndpoint } from "../protocol/task.ts";
import type { FromWorker, WorkerRequest } from "../protocol/worker.ts";
import { advertisedHost } from "../rpc/binding.ts";
import type { WorkerExit, WorkerHandle, WorkerLauncher } from "./launcher.ts";
import { NOT_RUNNING, SlotTask } from "./slot-task.ts";

const RELAUNCH_DELAY_MS = 500;
/** Progress is shown live, so workers report more often than supervisors need to. */
const LONGEST_WORKER_HEARTBEAT_MS = 1_000;

export interface SlotEnvironment {
  config: Config;
  launch: WorkerLauncher;
  random: Random;
  log: Log;
  /** The slot's worker has gone or has reported a port. */
  workerChanged(): void;
  logged(task: SlotTask, level: LogLevel, message: string): void;
  /** Asks the task's JobMaster on its worker's behalf. */
  request(task: SlotTask, request: WorkerRequest): Promise<string | undefined>;
}

interface WorkerProcess {
  handle: WorkerHandle;
  /** Where the worker listens, once it has bound its port. */
  endpoint?: WorkerEndpoint;
  heardAtMs: number;
  /** The worker has been killed on purpose. */
  retiring: boolean;
  /** The task that the worker runs, or is still stopping. */
  task?: SlotTask;
  cancelKill?: Stop;
  exited: Deferred<void>;
}

/** One slot: its allocation, its task, and a worker that is kept warm and replaced when need be. */
export class Slot {
  readonly number: number;
  allocation: Allocation | undefined;
  task: SlotTask | undefined;
  readonly #scope: Scope;
  readonly #port: number;
  readonly #environment: SlotEnvironment;
  readonly #log: Log;
  readonly #outage: Outage;
  readonly #firstWorker = deferred();
  #worker: WorkerProcess | undefined;
  #nextTaskId = 1;

  /** `port` is 0 for a dynamic one. */
  constructor(scope: Scope, number: number, port: number, environment: SlotEnvironment) {
    this.number = number;
    this.#scope = scope;
    this.#port = port;
    this.#environment = environment;
    this.#log = environment.log.with({ slot: number });
    this.#outage = new Outage(this.#log, "The slot's worker");
    scope.onClose(() => this.#retire());
    this.#launch();
  }

  /** Resolves when the first worker has bound its port, and rejects if it could not. */
  get ready(): Promise<void> {
    return this.#scope.guard(this.#firstWorker.promise);
  }

  /** Once the scope has closed: resolves when the worker has gone. */
  async closed(): Promise<void> {
    await this.#worker?.exited.promise;
  }

  report(): SlotReport {
    const worker = this.#worker?.retiring ? undefined : this.#worker;
    const silentMs = worker?.task ? this.#scope.clock.monotonic() - worker.heardAtMs : 0;
    const blocked = silentMs > this.#environment.config.get("heartbeat.timeout");
    const task = this.task && { ...this.task.report, blocked };
    return { slot: this.number, pid: worker?.handle.pid, worker: worker?.endpoint, allocation: this.allocation, task };
  }

  /** Replaces the slot's task. The task starts once the worker has a port and has stopped the one before. */
  deploy(deployment: Deployment, jobMaster: JobMasterAddress): void {
    this.stopTask();
    this.task = new SlotTask(this.#nextTaskId++, this.#scope.child(), deployment, jobMaster);
    this.#startTask();
  }

  stopTask(): void {
    const { task } = this;
    const worker = this.#worker;
    if (!task || task.scope.closed) return;
    task.scope.close(NOT_RUNNING);
    if (worker?.task !== task) {
      task.update({ phase: "stopped" });
      return;
    }
    worker.handle.send({ kind: "stop", task: task.id });
    worker.cancelKill = this.#scope.after(this.#environment.config.get("task.cancellation.timeout"), () => {
      this.#log.warn("The worker did not stop its task in time, and is replaced.");
      this.#retire();
    });
  }

  free(): void {
    this.stopTask();
    this.allocation = undefined;
    this.task = undefined;
  }

  #startTask(): void {
    const { task } = this;
    const worker = this.#worker;
    if (!task || task.started || task.scope.closed || !worker?.endpoint || worker.task || worker.retiring) return;
    worker.task = task;
    task.start(worker.handle);
  }

  #launch(): void {
    const { config, launch, random } = this.#environment;
    const setup = {
      incarnation: random.id(),
      bindHost: config.get("taskmanager.bind-host"),
      port: this.#port,
      heartbeatIntervalMs: Math.min(config.get("heartbeat.interval"), LONGEST_WORKER_HEARTBEAT_MS),
      settings: config.workerSettings(),
    };
    const worker: WorkerProcess = {
      handle: launch(setup, {
        message: (message) => this.#heard(worker, message),
        exited: (exit) => this.#exited(worker, exit),
      }),
      heardAtMs: this.#scope.clock.monotonic(),
      retiring: false,
      exited: deferred(),
    };
    this.#worker = worker;
  }

  #retire(): void {
    const worker = this.#worker;
    if (!worker || worker.retiring) return;
    worker.retiring = true;
    worker.handle.kill();
  }

  #heard(worker: WorkerProcess, message: FromWorker): void {
    const { config } = this.#environment;
    worker.heardAtMs = this.#scope.clock.monotonic();
    if (message.kind === "bind-failed") {
      const error = fromErrorData(message.error);
      this.#firstWorker.reject(error);
      this.#scope.after(0, () => this.#outage.failed(error));
      this.#retire();
      return;
    }
    if (message.kind === "heartbeat" && !worker.endpoint) {
      worker.endpoint = {
        host: advertisedHost(config, "taskmanager.host"),
        bindPort: message.bindPort,
        incarnation: message.incarnation,
      };
      this.#firstWorker.resolve();
      this.#outage.ended();
      this.#environment.workerChanged();
      this.#startTask();
    }
    const { task } = worker;
    if (!task || task.id !== message.task) return;
    switch (message.kind) {
      case "heartbeat":
        if (message.figures) task.update(message.figures);
        break;
      case "phase":
        task.update({ phase: message.phase, ...message.figures, failure: message.failure });
        break;
      case "answer":
        task.answered(message);
        break;
      case "log":
        this.#log
          .with({ job: task.deployment.jobId, attempt: task.deployment.attempt, epoch: task.jobMaster.session.epoch })
          .write(message.level, message.message, message.withValues);
        this.#environment.logged(task, message.level, message.withValues ?? message.message);
        break;
      case "request": {
        const answer = { kind: "answer", task: task.id, call: message.call } as const;
        this.#environment.request(task, message.request).then(
          (value) => worker.handle.send({ ...answer, value }),
          (error: unknown) => worker.handle.send({ ...answer, error: toErrorData(error) }),
        );
        break;
      }
      case "stopped":
        worker.cancelKill?.();
        worker.task = undefined;
        if (message.spoiled || message.memoryBytes > config.get("worker.idle-memory-limit")) this.#retire();
        task.update({ phase: "stopped", ...message.figures });
        this.#startTask();
    }
  }

  #exited(worker: WorkerProcess, exit: WorkerExit): void {
    this.#worker = undefined;
    worker.cancelKill?.();
    worker.exited.resolve();
    if (this.#scope.closed) return;
    if (!worker.retiring) {
      const failure = crashOf(worker.handle.pid, exit);
      worker.task?.fail(failure);
      if (worker.endpoint) this.#log.warn(failure.message);
      else {
        const error = new MillraceError("WORKER_CRASHED", {
          message: failure.message,
          fix: "Check worker.childopts and NODE_OPTIONS.",
        });
        if (!exit.killed) this.#firstWorker.reject(error);
        this.#scope.after(0, () => this.#outage.failed(error));
      }
    }
    worker.task?.update({ phase: "stopped" });
    this.#environment.workerChanged();
    if (worker.endpoint) this.#launch();
    else this.#scope.after(RELAUNCH_DELAY_MS, () => this.#launch());
  }
}

function crashOf(pid: number | undefined, { how, killed, outOfMemory, queryTooLarge }: WorkerExit): TaskFailure {
  if (queryTooLarge) return toErrorData(queryOutOfMemory());
  const fix = outOfMemory
    ? "Keep less state, raise the parallelism, or give workers more with -D worker.childopts=--max-old-space-size=8192."
    : killed
      ? "If nobody killed it, the machine may be out of memory."
      : "Look for process.exit() or a crash in the job's code and its packages.";
  return { code: "WORKER_CRASHED", message: `The worker process ${pid} ${how}.`, fix, retry: "limited", killed };
}
