// `millrace run`: runs one job on this machine, and resumes it after an interruption.
import { createHash, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { systemClock } from "../base/clock.ts";
import { deferred, ignore } from "../base/deferred.ts";
import { isMillraceError, MillraceError } from "../base/errors.ts";
import { Log, stderrLog } from "../base/log.ts";
import { JobBundle } from "../client/job-bundle.ts";
import { finishedOrThrow } from "../client/job-end.ts";
import type { Config } from "../config/config.ts";
import { LocalBackend } from "../ha/local/backend.ts";
import { localStoreFolder } from "../ha/services.ts";
import type { DispatcherEnvironment } from "../jobmanager/dispatcher/dispatcher.ts";
import { type StagedRun, stageRun } from "../jobmanager/dispatcher/resume-run.ts";
import { assertParallelismFits } from "../jobmanager/dispatcher/submission.ts";
import type { JobManager } from "../jobmanager/job-manager.ts";
import type { JobSpec, JobStatus } from "../protocol/job.ts";
import { isLoopback } from "../rpc/binding.ts";
import { formatAddress } from "../rpc/transport.ts";
import { type Access, MODES, makeStorageFolder, setMode } from "../storage/access.ts";
import { forkAhead } from "../supervisor/fork-launcher.ts";
import { argsFrom, configFrom, type JobFlags } from "./flags.ts";
import { followJob } from "./follow-job.ts";
import { Host } from "./host.ts";
import { Progress } from "./progress.ts";
import { say, showLive, warn } from "./terminal.ts";
import { assertRepeatable, holdsRound, type Round, stageRound } from "./watch-round.ts";
import { listenNow } from "./webhooks.ts";

export interface RunFlags extends JobFlags {
  stateDir: string;
  fresh?: boolean;
  ui?: boolean;
}

/** Leaves the job in the store, for the Dispatcher to recover. */
type Stage = (environment: DispatcherEnvironment) => Promise<StagedRun>;

/** How long a signal waits for the sinks. What they leave then, the next run clears. */
const CANCEL_TIMEOUT_MS = 10_000;

/** Hosts a JobManager and a supervisor for one job, on a `local` backend of that run's own. `round` is for --watch. */
export async function run(jobFile: string, flags: RunFlags, round?: Round): Promise<number> {
  const asked = await configFrom(flags);
  const given = flags.ui && !asked.isSet("rest.port") ? asked.with({ "rest.port": "0" }) : asked;
  assertParallelismFits(given);
  const forked = forkAhead(given, given.get("parallelism.default"));
  const bundle = await JobBundle.of(jobFile, warn);
  const spec = await bundle.spec(argsFrom(flags), {}, flags);
  const { readsStandardInput = false } = spec.graph;
  if (round) assertRepeatable(spec);
  const config = configForRun(given, resolve(flags.stateDir), spec);
  const backend = new LocalBackend(
    localStoreFolder(config),
    config.get("high-availability.lease-duration"),
    systemClock,
    config.get("security.storage-access"),
  );
  const host = new Host(
    config,
    given.isSet("log.level") ? stderrLog(given.get("log.level"), { showsValues: true }) : warningsLog(),
    backend,
    { passesStandardInput: readsStandardInput, forked },
  );
  const progress = new Progress({ showsLog: true });
  try {
    assertSoleRun(backend, spec);
    const request = { bundle: bundle.text, spec, fresh: flags.fresh ?? readsStandardInput };
    const stage: Stage = async (environment) =>
      round
        ? stageRound(environment, request, round, (await bundle.build(spec.args, spec.directory)).plan)
        : stageRun(environment, { ...request, fresh: request.fresh || (await holdsRound(environment)) });
    const running = runOn(host, backend, spec, stage, progress);
    let outcome = await Promise.race([running, host.signalled]);
    if (typeof outcome === "string" && spec.graph.commits) {
      const ended = await host.scope.within(CANCEL_TIMEOUT_MS, running, ignore).catch(ignore);
      // The job finished before the cancellation reached it, so there is nothing to resume.
      if (ended?.state === "FINISHED") outcome = ended;
    }
    if (typeof outcome === "string") {
      showLive("");
      if (!round) say(readsStandardInput ? "Stopped." : "Stopped. The same command resumes from the last checkpoint.");
      return outcome === "SIGINT" ? 130 : 143;
    }
    progress.summarise(finishedOrThrow(outcome));
    return 0;
  } catch (error) {
    if (!isMillraceError(error, "HA_DATA_DAMAGED")) throw error;
    throw new MillraceError(error.code, {
      message: error.message,
      fix: "Pass --fresh to start without this run's state.",
    });
  } finally {
    await host.close();
  }
}

async function runOn(
  host: Host,
  backend: LocalBackend,
  spec: JobSpec,
  stage: Stage,
  progress: Progress,
): Promise<JobStatus> {
  const { config, log } = host.environment;
  const supervisor = await host.startSupervisor();
  const manager: JobManager = await host.startJobManager();
  const url = config.isSet("rest.port")
    ? await (await import("../rest/server.ts")).serveHttp(host.scope, manager, config, log)
    : undefined;
  if (url) say(`The dashboard is at ${url}`);
  const { webhooks = [] } = spec.graph;
  if (webhooks.length > 0) {
    const address = formatAddress({ host: config.get("webhook.bind-address"), port: await listenNow(host, manager) });
    const scheme = config.get("security.ssl.rest.enabled") ? "https" : "http";
    for (const { path } of webhooks) say(`Webhooks are taken at ${scheme}://${address}${path}`);
  }

  const failure = deferred<never>();
  let staged: StagedRun | undefined;
  manager.changes.listen(() => {
    // Two runs that start together both find the store free. The loser must not wait as a standby.
    try {
      assertSoleRun(backend, spec);
    } catch (error) {
      failure.reject(error);
    }
    if (manager.leadership && staged) manager.leadership.dispatcher.attachForGood(staged.jobId);
  });
  manager.compete({
    url,
    failed: failure.reject,
    transient: true,
    async prepare(environment) {
      if (staged) return;
      await environment.term.scope.guard(supervisor.workersReady());
      staged = await stage(environment);
      const checkpointId = staged.resumes?.checkpointId;
      if (checkpointId !== undefined) say(`Resuming from checkpoint ${checkpointId}. To start anew, pass --fresh.`);
    },
  });
  const follow = async (): Promise<JobStatus> => {
    await manager.changes.until(host.scope, () => manager.leadership !== undefined);
    supervisor.follow(manager.leaders);
    const { jobId } = staged as StagedRun;
    // A cancelled run resumes like any other, and its sinks discard what no checkpoint covers, which could block readers.
    if (spec.graph.commits) host.signalled.then(() => manager.leadership?.dispatcher.cancel(jobId)).catch(ignore);
    return followJob(host.scope, manager, jobId, {
      onStatus: (status) => progress.update(status),
    });
  };
  return Promise.race([follow(), failure.promise]);
}

function configForRun(config: Config, stateDir: string, { graph, args, from }: JobSpec): Config {
  if (!["none", "local"].includes(config.get("high-availability.type")))
    warn("`run` keeps its own state, and ignores high-availability.type.");
  const name = graph.name
    .replace(/[^\w-]+/g, "_")
    .replace(/^-/, "_")
    .slice(0, 40);
  const key = createHash("sha256")
    .update(JSON.stringify([graph.name, args, from ?? null]))
    .digest("hex")
    .slice(0, 16);
  ignoreInGit(`${stateDir}/runs`, config.get("security.storage-access"));
  return config.with({
    "high-availability.type": "local",
    "high-availability.enable-job-recovery": "true",
    "high-availability.storageDir": `${stateDir}/runs`,
    "high-availability.cluster-id": `${name}-${key}`,
    "taskmanager.numberOfTaskSlots": String(
      config.get("job.autoscaler.max-parallelism") ?? config.get("parallelism.default"),
    ),
    // A failed run stays resumable for good.
    "jobstore.expiration-time": "36500d",
    ...(graph.readsStandardInput && { "restart-strategy.type": "none" }),
    // Heartbeats carry the counts that the live line shows.
    ...(!config.isSet("heartbeat.interval") && { "heartbeat.interval": "250ms" }),
    // Nothing leaves this machine, which may not have the cluster's certificates.
    ...(isLoopback(config.get("jobmanager.bind-host")) &&
      isLoopback(config.get("taskmanager.bind-host")) && { "security.ssl.internal.enabled": "false" }),
    // Nobody else has any business on this run's ports.
    ...(!config.isSet("security.token") && !config.isSet("rest.port") && { "security.token": randomUUID() }),
  });
}

function ignoreInGit(folder: string, access: Access): void {
  try {
    makeStorageFolder(folder, access);
    setMode(folder, MODES[access].folder);
    writeFileSync(`${folder}/.gitignore`, "*\n", { flag: "wx", mode: MODES[access].file });
  } catch {
    // The folder is there already, or the store will not open either, and say why.
  }
}

function assertSoleRun(backend: LocalBackend, { graph }: JobSpec): void {
  const pid = backend.otherHolder();
  if (pid === undefined) return;
  throw new MillraceError("ALREADY_RUNNING", {
    message: `"${graph.name}" is already running with these arguments, as process ${pid}.`,
    fix: "Wait for it or stop it. To run both at once, give this one another --state-dir and another output.",
  });
}

/** Restarts and failures reach the user through the job's status. Only a task's words and leftover files are logged. */
function warningsLog(): Log {
  return new Log((level, _summary, fields, message) => {
    const isTasks = fields.slot !== undefined && fields.job !== undefined;
    if (level === "error" || (level === "warn" && (isTasks || fields.leftover))) warn(message);
    else if (level === "info" && isTasks) say(message);
  });
}
