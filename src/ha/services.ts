// Chooses the backend, the election and the stores that the options ask for.
import { isAbsolute } from "node:path";
import type { Clock } from "../base/clock.ts";
import { badOption } from "../base/errors.ts";
import type { Log } from "../base/log.ts";
import type { Random } from "../base/random.ts";
import type { Scope } from "../base/scope.ts";
import type { Config } from "../config/config.ts";
import type { Address } from "../rpc/transport.ts";
import { MODES, setMode } from "../storage/access.ts";
import { openStorage } from "../storage/open.ts";
import { resolveLocation, type Storage } from "../storage/storage.ts";
import type { Backend } from "./backend.ts";
import { Election } from "./election.ts";
import { type LeaderServices, standaloneLeaderServices, type Term } from "./leader-services.ts";
import { LocalCatalogStore } from "./local/catalog-store.ts";
import { durableServices, type PersistentServices, volatileServices } from "./persistent-services.ts";
import { type CatalogStore, FencedCatalogStore } from "./stores/catalog-store.ts";
import { FencedEntries } from "./stores/fenced-entries.ts";

export interface HaEnvironment {
  config: Config;
  /** The open backend. Undefined without high availability. */
  backend: Backend | undefined;
  random: Random;
  log: Log;
}

/** A JobManager passes its `own` address, which is the leader's if there is no election. */
export function leaderServices({ config, backend, random, log }: HaEnvironment, own?: Address): LeaderServices {
  if (!backend) {
    return standaloneLeaderServices(
      own ?? { host: config.get("jobmanager.rpc.address"), port: config.get("jobmanager.rpc.port") },
    );
  }
  const leaseMs = config.get("high-availability.lease-duration");
  return new Election({
    backend,
    random,
    log,
    leaseMs,
    recoversJobs: config.get("high-availability.enable-job-recovery"),
  });
}

export function persistentServices(
  scope: Scope,
  { config, backend, log }: HaEnvironment,
  storage: Storage,
): PersistentServices {
  if (!backend || !config.get("high-availability.enable-job-recovery")) return volatileServices(log);
  return durableServices(scope, backend, storage, clusterFolder(config), log);
}

/** The catalog outlives a leader whether or not jobs do. */
export function catalogStore(
  term: Term,
  { config, backend, log }: HaEnvironment,
  storage: Storage,
  directory: string,
): CatalogStore {
  if (!backend)
    return new LocalCatalogStore(term.scope, `${directory}/.millrace/catalog`, config.get("security.storage-access"));
  return new FencedCatalogStore(new FencedEntries(backend, term, log), storage, `${clusterFolder(config)}/catalog`);
}

/** Connects to the backend that `config` names. Its library is loaded only then. */
export async function openBackend(config: Config, clock: Clock): Promise<Backend | undefined> {
  const leaseMs = config.get("high-availability.lease-duration");
  const type = config.get("high-availability.type");
  if (type === "none") return undefined;
  // The folder is checked here for every backend, so that a missing folder is named at the start.
  const folder = clusterFolder(config);
  switch (type) {
    case "zookeeper":
      return (await import("./zookeeper/index.ts")).openZooKeeper(config, clusterId(config), clock);
    case "kubernetes": {
      const log = { storage: openStorage(config.workerSettings()), folder: `${folder}/log` };
      return (await import("./kubernetes/index.ts")).openKubernetes(config, clusterId(config), log, clock);
    }
    case "local":
      return new (await import("./local/backend.ts")).LocalBackend(
        localStoreFolder(config),
        leaseMs,
        clock,
        config.get("security.storage-access"),
      );
  }
}

/** Gives the cluster's folder the mode of `security.storage-access`, which then guards all that is in it already. */
export function guardClusterFolder(config: Config): void {
  if (config.get("high-availability.type") === "none") return;
  const folder = clusterFolder(config);
  if (isAbsolute(folder)) setMode(folder, MODES[config.get("security.storage-access")].folder);
}

export function localStoreFolder(config: Config): string {
  const folder = clusterFolder(config);
  if (isAbsolute(folder)) return `${folder}/store`;
  throw badOption(
    "high-availability.type is local, which keeps its store under high-availability.storageDir, on this machine.",
    "Give a path there. Checkpoints can still go to S3, with execution.checkpointing.dir.",
  );
}

export function clusterId(config: Config): string {
  return config.get("high-availability.cluster-id").replace(/^\//, "");
}

export function clusterFolder(config: Config): string {
  const storageDir = config.get("high-availability.storageDir");
  if (storageDir === undefined) {
    throw badOption(
      `high-availability.type is ${config.get("high-availability.type")}, but high-availability.storageDir is not set.`,
      "Set it to a folder that every JobManager and supervisor can reach.",
    );
  }
  return `${resolveLocation(storageDir, process.cwd(), "high-availability.storageDir")}/${clusterId(config)}`;
}
