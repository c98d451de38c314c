// Warns of late records that no step of the job reads, and that are therefore lost.
import { plural } from "../base/show.ts";
import type { NodeTotals } from "../protocol/monitoring.ts";
import type { TaskContext } from "./task-context.ts";

const CHECK_MS = 250;
const REPEAT_MS = 60_000;

interface WatchedStep {
  label: string;
  count(): number;
  told: number;
  toldAtMs: number;
}

export class LateWatch {
  readonly #task: Pick<TaskContext, "scope" | "log">;
  readonly #steps: WatchedStep[] = [];
  #someAreRead = false;

  constructor(task: Pick<TaskContext, "scope" | "log">) {
    this.#task = task;
  }

  add(label: string, isRead: boolean, count: () => number): void {
    this.#someAreRead ||= isRead;
    if (isRead) return;
    if (this.#steps.length === 0) this.#task.scope.every(CHECK_MS, () => this.#warn());
    this.#steps.push({ label, count, told: 0, toldAtMs: Number.NEGATIVE_INFINITY });
  }

  /** Warns too, since a short job sends its last report before the first check. */
  report(): NodeTotals["late"] {
    this.#warn();
    const dropped = this.#steps.reduce((total, { count }) => total + count(), 0);
    return dropped > 0 ? { dropped, someAreRead: this.#someAreRead } : undefined;
  }

  #warn(): void {
    const nowMs = this.#task.scope.clock.monotonic();
    for (const step of this.#steps) {
      const count = step.count();
      if (count === step.told || nowMs - step.toldAtMs < REPEAT_MS) continue;
      const dropped = plural(count - step.told, step.told > 0 ? "more late record" : "late record");
      this.#task.log(
        "warn",
        `${step.label} dropped ${dropped}, behind the watermark. Raise the source's maxDelay, or read the step's late(). In SQL, raise the WATERMARK's interval.`,
      );
      [step.told, step.toldAtMs] = [count, nowMs];
    }
  }
}
