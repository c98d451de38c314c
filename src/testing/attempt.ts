// Runs one attempt of a job inside a test.
import { Changes } from "../base/changes.ts";
import type { LogLevel } from "../base/log.ts";
import { Scope } from "../base/scope.ts";
import type { CheckpointPointer } from "../protocol/checkpoint.ts";
import { addCounts, addMetrics, type JobMetrics, type RecordCounts } from "../protocol/job.ts";
import type { Deployment } from "../protocol/task.ts";
import { answerHello } from "../runtime/exchange/mesh.ts";
import type { Plan } from "../runtime/plan.ts";
import { Subtask } from "../runtime/subtask.ts";
import { writeMetadata } from "../storage/checkpoint-files.ts";
import type { Storage } from "../storage/storage.ts";
import { MemoryTransport } from "./memory-transport.ts";
import { useStandIns, type World } from "./stand-ins.ts";

export const KEY_GROUPS = 128;
const RUN_ID = "0".repeat(32);
const FOLDER = "checkpoints";
const HOST = "memory";

/** What stays the same through all attempts. */
export interface Run extends World {
  build(): Plan;
  directory: string;
  storage: Storage;
  log(level: LogLevel, message: string): void;
}

/** Plays the JobMaster for one attempt's subtasks. The first failure closes `scope`, and so rejects every wait. */
export class Attempt {
  readonly scope: Scope;
  readonly number: number;
  readonly parallelism: number;
  readonly #run: Run;
  readonly #subtasks: Subtask[] = [];

  constructor(run: Run, number: number, parallelism: number) {
    this.scope = new Scope(run.clock);
    this.number = number;
    this.parallelism = parallelism;
    this.#run = run;
  }

  get records(): RecordCounts {
    return addCounts(this.#subtasks.map(({ records }) => records));
  }

  get metrics(): JobMetrics {
    return addMetrics(this.#subtasks.flatMap(({ metrics }) => metrics ?? [])) ?? { counters: {}, gauges: {} };
  }

  async start(restore: CheckpointPointer | undefined): Promise<void> {
    const { scope } = this;
    const { clock, storage, directory, log, build } = this.#run;
    const failed = (error: unknown): void => scope.close(error);
    const transport = new MemoryTransport(clock, failed);
    const changes = new Changes();
    const assignment = Array.from({ length: this.parallelism }, (_, slot) => ({
      node: HOST,
      slot,
      worker: { host: HOST, bindPort: slot, incarnation: HOST },
    }));
    let running = 0;
    const reached = (phase: string): void => {
      if (phase === "running") running++;
      changes.notify();
    };
    for (const { slot } of assignment) {
      await transport.listen({ host: HOST, port: slot }, (connection) =>
        answerHello(connection, HOST, (hello) => this.#subtasks[slot].mesh.accept(hello, connection)),
      );
      const deployment: Deployment = {
        jobId: RUN_ID,
        runId: RUN_ID,
        attempt: this.number,
        subtask: slot,
        assignment,
        keyGroups: KEY_GROUPS,
        bundle: "",
        fingerprint: "",
        args: {},
        directory,
        checkpointFolder: FOLDER,
        restore,
      };
      const plan = build();
      useStandIns(plan, this.#run, scope);
      const print = async (): Promise<void> => {};
      this.#subtasks.push(new Subtask(scope, plan, deployment, { storage, transport, reached, failed, log, print }));
      // The log comes without the limit on lines per second, which a clock that stands still would never lift.
      plan.log = log;
    }
    await changes.until(scope, () => running === this.parallelism);
    await clock.untilIdle(scope);
  }

  async checkpoint(id: number): Promise<CheckpointPointer> {
    const snapshots = await this.#onAll((subtask) => subtask.checkpoint({ id }));
    const pointer = await writeMetadata(this.#run.storage, FOLDER, {
      id,
      attempt: this.number,
      runId: RUN_ID,
      keyGroups: KEY_GROUPS,
      records: addCounts(snapshots.map(({ records }) => records)),
      subtasks: snapshots.map(({ operators }) => operators),
    });
    await this.#onAll((subtask) => subtask.commit(pointer));
    return pointer;
  }

  /** Also after a crash, resources are closed: the test's process lives on. */
  async stop(): Promise<void> {
    this.scope.close();
    await Promise.all(this.#subtasks.map((subtask) => subtask.closed()));
  }

  #onAll<T>(command: (subtask: Subtask) => Promise<T>): Promise<T[]> {
    return this.scope.guard(Promise.all(this.#subtasks.map(command)));
  }
}
