import { readFileSync } from "node:fs";
import type { Supervisor } from "../../supervisor/supervisor.ts";
import { type Exposition, userFamilies } from "./exposition.ts";

export function addSupervisorSeries(metrics: Exposition, supervisor: Supervisor): void {
  const slots = supervisor.slotReports();
  const used = slots.filter(({ allocation }) => allocation);
  metrics.family("millrace_supervisor_ready", "1 if a leader can use its slots, else 0.")(Number(supervisor.ready));
  metrics.family("millrace_supervisor_slots", "This supervisor's slots.")(slots.length);
  metrics.family("millrace_supervisor_slots_used", "Those that a job or a query holds.")(used.length);
  const blocked = metrics.family("millrace_worker_blocked", "1 if the job's code keeps the worker from answering.");
  const memory = metrics.family("millrace_worker_resident_memory_bytes", "The worker's resident memory.");
  const addUsers = userFamilies(metrics, "millrace_task");
  for (const { slot, pid, allocation, task } of slots) {
    blocked(task?.blocked ? 1 : 0, { slot });
    const bytes = pid === undefined ? undefined : residentBytes(pid);
    if (bytes !== undefined) memory(bytes, { slot });
    if (allocation && task) addUsers(task.metrics, { job_id: allocation.jobId, subtask: task.subtask });
  }
}

/** A process's memory. Undefined without Linux's /proc, or once the worker has gone. */
function residentBytes(pid: number): number | undefined {
  try {
    const kibibytes = /^VmRSS:\s*(\d+) kB/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1];
    return kibibytes === undefined ? undefined : Number(kibibytes) * 1024;
  } catch {
    return undefined;
  }
}
