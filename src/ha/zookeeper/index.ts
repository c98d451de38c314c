// Opens the ZooKeeper backend.
import type { Clock } from "../../base/clock.ts";
import type { Config } from "../../config/config.ts";
import type { Backend } from "../backend.ts";
import { ZooKeeperBackend } from "./backend.ts";
import { readSettings } from "./settings.ts";

/** Checks the options, but does not wait for a connection: a process may start before its ensemble does. */
export async function openZooKeeper(config: Config, clusterId: string, clock: Clock): Promise<Backend> {
  return new ZooKeeperBackend(readSettings(config, clusterId), clock);
}
