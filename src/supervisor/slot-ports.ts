// Reads `supervisor.slots.ports`.
import { availableParallelism } from "node:os";
import { badOption } from "../base/errors.ts";
import type { Config } from "../config/config.ts";

/** The port that each slot's worker binds: 0 for any free one. */
export function slotPorts(config: Config): number[] {
  const listed = config.get("supervisor.slots.ports");
  const slots = config.get("taskmanager.numberOfTaskSlots") ?? listed?.length ?? availableParallelism();
  if (config.get("worker.dynamic.port") ?? listed === undefined) return new Array(slots).fill(0);
  if (listed && listed.length >= slots) return listed.slice(0, slots);
  throw badOption(
    `Workers are to bind fixed ports, but supervisor.slots.ports lists ${listed?.length ?? "none"} for ${slots} slots.`,
    "List one port per slot, or set worker.dynamic.port to true.",
  );
}
