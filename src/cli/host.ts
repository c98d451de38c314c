// Puts a process together from its real parts.
import { systemClock } from "../base/clock.ts";
import { deferred, ignore } from "../base/deferred.ts";
import type { Log } from "../base/log.ts";
import { systemRandom } from "../base/random.ts";
import { Scope } from "../base/scope.ts";
import type { Config } from "../config/config.ts";
import type { Backend } from "../ha/backend.ts";
import { guardClusterFolder } from "../ha/services.ts";
import type { JobManager, JobManagerEnvironment } from "../jobmanager/job-manager.ts";
import { TcpTransport } from "../rpc/tcp.ts";
import { assertStorageInstalled, openStorage } from "../storage/open.ts";
import { forkLauncher, type Launching } from "../supervisor/fork-launcher.ts";
import { Supervisor, type SupervisorEnvironment } from "../supervisor/supervisor.ts";

/** With the backend out of reach, the lease and the locks run out by themselves. */
const HANDOVER_TIMEOUT_MS = 2_000;

/** Gives the components in this process the real clock, network, storage and launcher, and shuts them down in order. */
export class Host {
  readonly scope = new Scope(systemClock);
  readonly environment: JobManagerEnvironment & SupervisorEnvironment;
  /** Resolves to the signal that asks this process to stop. */
  readonly signalled: Promise<NodeJS.Signals>;
  manager: JobManager | undefined;
  readonly #supervisors: Supervisor[] = [];

  constructor(config: Config, log: Log, backend: Backend | undefined, launching?: Launching) {
    assertStorageInstalled(config);
    this.environment = {
      config,
      log,
      backend,
      random: systemRandom,
      transport: TcpTransport.of(config),
      storage: openStorage(config.workerSettings()),
      launch: forkLauncher(config, launching),
      pid: process.pid,
      directory: process.cwd(),
    };
    const signalled = deferred<NodeJS.Signals>();
    this.signalled = signalled.promise;
    for (const signal of ["SIGINT", "SIGTERM"] as const) {
      // Each signal is caught once: a second ends the process at once.
      process.once(signal, signalled.resolve);
      this.scope.onClose(() => process.off(signal, signalled.resolve));
    }
  }

  async startSupervisor(): Promise<Supervisor> {
    const supervisor = await Supervisor.start(this.scope, this.environment);
    this.#supervisors.push(supervisor);
    return supervisor;
  }

  /** Gives the JobManager in this process more slots. */
  async addSupervisor(): Promise<void> {
    const supervisor = await this.startSupervisor();
    await supervisor.workersReady();
    if (!this.manager) return;
    supervisor.follow(this.manager.leaders);
    await supervisor.registered();
  }

  async startJobManager(): Promise<JobManager> {
    guardClusterFolder(this.environment.config);
    const { JobManager } = await import("../jobmanager/job-manager.ts");
    this.manager = await JobManager.start(this.scope, this.environment);
    return this.manager;
  }

  async drain(): Promise<void> {
    await Promise.all(this.#supervisors.map((each) => each.drain()));
  }

  /** Shuts the process's components down. Jobs are left as they are stored, for the next leader or the next `run`. */
  async close(): Promise<void> {
    if (this.manager) await this.scope.within(HANDOVER_TIMEOUT_MS, this.manager.withdraw(), ignore).catch(ignore);
    this.scope.close();
    const closing = Promise.all([...this.#supervisors.map((each) => each.closed()), this.environment.backend?.close()]);
    await new Scope(systemClock).within(HANDOVER_TIMEOUT_MS, closing, ignore).catch(ignore);
  }
}
