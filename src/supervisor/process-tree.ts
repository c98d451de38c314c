// Ends a worker together with the processes that its jobs have started.
// A process group would do that too, but would take workers away from the terminal and its Ctrl-Z.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

/** `pid` must be a child of this process that has not been reaped, so that the number is still its own. */
export function killTree(pid: number): void {
  // The process is stopped first, so that it neither starts a child nor reaps one while they are listed.
  signal(pid, "SIGSTOP");
  for (const child of childrenOf(pid)) killTree(child);
  signal(pid, "SIGKILL");
}

function childrenOf(pid: number): number[] {
  const lists =
    process.platform === "linux"
      ? orNone(() => readdirSync(`/proc/${pid}/task`)).flatMap((thread) =>
          orNone(() => [readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8")]),
        )
      : [spawnSync("pgrep", ["-P", `${pid}`], { encoding: "utf8" }).stdout];
  return (lists.join(" ").match(/\d+/g) ?? []).map(Number);
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // The process has ended by itself, or belongs to another user.
  }
}

/** A process or a thread may end while it is looked at. */
function orNone(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
