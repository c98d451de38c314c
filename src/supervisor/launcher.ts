// The start and end of workers behind one interface, so that a simulation can replace it.
import type { FromWorker, ToWorker, WorkerSetup } from "../protocol/worker.ts";

export interface WorkerExit {
  /** How the worker ended, such as "was killed by SIGKILL". */
  how: string;
  /** Whether something outside the worker killed it. */
  killed: boolean;
  outOfMemory: boolean;
  /** The worker ended itself, as the only way to stop a query that outgrew `sql.memory-limit`. */
  queryTooLarge?: boolean;
}

export interface WorkerEvents {
  message(message: FromWorker): void;
  /** Reports the worker's exit. It is called once, and last. */
  exited(exit: WorkerExit): void;
}

export interface WorkerHandle {
  readonly pid: number | undefined;
  send(message: ToWorker): void;
  kill(): void;
}

/** Starts a worker, which must not outlive this process. */
export type WorkerLauncher = (setup: WorkerSetup, events: WorkerEvents) => WorkerHandle;
