// Tells whether the process that holds a local lease is still running.
import { readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { codeOf } from "../../base/errors.ts";

export interface ProcessIdentity {
  pid: number;
  /** The host, boot and pid namespace. Pids compare only within one realm. */
  realm: string;
  /** The process's start time, which tells it from a later one with the same pid. Empty where there is no /proc. */
  started: string;
}

const REALM = [
  hostname(),
  orEmpty(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()),
  orEmpty(() => readlinkSync("/proc/self/ns/pid")),
].join(" ");

export const THIS_PROCESS: ProcessIdentity = { pid: process.pid, realm: REALM, started: statOf(process.pid).started };

export function livenessOf({ pid, realm, started }: ProcessIdentity): "running" | "gone" | "unknown" {
  if (realm !== REALM) return "unknown";
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) === "ESRCH") return "gone";
  }
  const now = statOf(pid);
  if (now.started === "") return started === "" ? "running" : "unknown";
  return now.zombie || now.started !== started ? "gone" : "running";
}

function statOf(pid: number): { zombie: boolean; started: string } {
  const stat = orEmpty(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return { zombie: fields[0] === "Z", started: fields[19] ?? "" };
}

function orEmpty(read: () => string): string {
  try {
    return read();
  } catch {
    return "";
  }
}
