// Application mode: a cluster that runs the one job of its --job flag.
import { createHash } from "node:crypto";
import { badOption, MillraceError, withoutValues } from "../base/errors.ts";
import { Outage } from "../base/outage.ts";
import { systemRandom } from "../base/random.ts";
import { retry } from "../base/retry.ts";
import { checkedId } from "../client/http-client.ts";
import { finishedOrThrow } from "../client/job-end.ts";
import type { Config } from "../config/config.ts";
import { clusterFolder, clusterId } from "../ha/services.ts";
import { assertParallelismFits } from "../jobmanager/dispatcher/submission.ts";
import type { Candidacy, JobManager, Leadership } from "../jobmanager/job-manager.ts";
import { hasEnded } from "../protocol/job.ts";
import { type BuiltApplication, buildApplication } from "./application-build.ts";
import { ApplicationGuard } from "./application-guard.ts";
import { argsFrom, type JobFlags } from "./flags.ts";
import { followJob } from "./follow-job.ts";
import type { Host } from "./host.ts";

export interface ApplicationFlags extends JobFlags {
  job?: string;
  jobId?: string;
}

/** The one job of a cluster in application mode. Each JobManager is given it, and whichever leads first submits it. */
export interface Application {
  config: Config;
  candidacy: Pick<Candidacy, "onlyJob" | "prepare">;
  /** Runs the job, and resolves to the exit code. */
  run(host: Host, manager: JobManager): Promise<number>;
}

/** The application that the flags describe. Undefined without --job. */
export async function loadApplication(given: Config, flags: ApplicationFlags): Promise<Application | undefined> {
  if (flags.job === undefined) {
    if ([flags.arg, flags.jobId, flags.from, flags.dropState].every((flag) => flag === undefined)) return undefined;
    throw badOption("--arg, --job-id, --from and --drop-state belong to a job.", "Add --job FILE.");
  }
  if (!given.get("high-availability.enable-job-recovery")) {
    throw badOption(
      "high-availability.enable-job-recovery cannot be false in application mode: a new leader would know nothing of the job, and would run it again from its start.",
      "Remove the option, or start the JobManager without --job and submit the job.",
    );
  }
  assertParallelismFits(given);
  const { job: jobFile, from, dropState } = flags;
  const built = await buildApplication({
    jobFile,
    args: argsFrom(flags),
    settings: given.jobSettings(),
    from,
    dropState,
  });
  const jobId = flags.jobId === undefined ? defaultJobId(given) : checkedId(flags.jobId);
  // Once its result had expired, a JobManager that is restarted would run the job again.
  const config = given.isSet("jobstore.expiration-time") ? given : given.with({ "jobstore.expiration-time": "36500d" });
  const storesJobs = config.get("high-availability.type") !== "none";
  const guard = storesJobs ? new ApplicationGuard(jobId, built, clusterFolder(config)) : undefined;

  return {
    config,
    candidacy: { onlyJob: jobId, prepare: guard && ((environment) => guard.checkAsLeader(environment)) },
    async run(host, manager) {
      const onTerm = (leadership: Leadership): Promise<void> => submitOnce(host, leadership, jobId, built);
      const status = await Promise.race([
        followJob(host.scope, manager, jobId, { onTerm }),
        ...(guard ? [guard.checkAsStandby(host.scope, manager, host.environment.storage)] : []),
      ]);
      host.environment.log.with({ job: jobId }).info(`The job is ${status.state}.`);
      if (!config.get("execution.shutdown-on-application-finish")) await host.signalled;
      if (status.state !== "CANCELED")
        finishedOrThrow({ ...status, error: status.error && withoutValues(status.error, jobId) });
      return 0;
    },
  };
}

async function submitOnce(
  host: Host,
  { dispatcher, term }: Leadership,
  jobId: string,
  { bundle, spec }: BuiltApplication,
): Promise<void> {
  const log = host.environment.log.with({ job: jobId });
  if (dispatcher.has(jobId)) {
    const { status } = await dispatcher.view(jobId);
    if (hasEnded(status.state)) log.warn("This job has ended, and is not run again. For a new one, change --job-id.");
    return;
  }
  const outage = new Outage(log, "The job's storage");
  const submit = async (): Promise<void> => {
    await dispatcher.upload(bundle);
    await dispatcher.submit(jobId, spec, { attach: true });
  };
  await retry(term.scope, submit, {
    failed(error) {
      if (error instanceof MillraceError && error.retry === "never") throw error;
      outage.failed(error);
    },
  });
  outage.ended();
}

function defaultJobId(config: Config): string {
  if (config.get("high-availability.type") === "none") return systemRandom.id();
  return createHash("sha256").update(clusterId(config)).digest("hex").slice(0, 32);
}
