// Decides whether a new leader can adopt the tasks that supervisors report.
import type { Slot } from "./supervisors.ts";

/**
 * Whether an attempt is wholly intact in these slots. If so, gives its slots by subtask. `"incomplete"` if what has
 * been reported so far is sound, but some subtasks are missing.
 */
export function findAttempt(
  slots: Iterable<Slot>,
  attempt: number,
  parallelism: number,
): Slot[] | "incomplete" | "broken" {
  const bySubtask = new Map<number, Slot>();
  for (const slot of slots) {
    const { task } = slot.report;
    // An older attempt's task was cut off before, and says nothing of this one.
    if (task && task.attempt < attempt) continue;
    // A commit-only task has processed nothing. Taking its end for the job's would lose the rest of the input.
    if (task?.attempt !== attempt || task.settling || (task.phase !== "running" && task.phase !== "ended"))
      return "broken";
    bySubtask.set(task.subtask, slot);
  }
  if (bySubtask.size < parallelism) return "incomplete";
  return Array.from({ length: parallelism }, (_, subtask) => bySubtask.get(subtask) as Slot);
}
