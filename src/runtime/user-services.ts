// Gives a running job its resources and its log.
import { ignore } from "../base/deferred.ts";
import type { LogLevel } from "../base/log.ts";
import type { Plan } from "./plan.ts";
import { failureIn } from "./step.ts";
import type { TaskContext } from "./task-context.ts";

const LINES_PER_SECOND = 100;
const MAX_LINE = 8_192;

/** Opens the job's resources in order. `closeLast` takes what closes each. */
export async function openResources(
  { resources }: Plan,
  task: TaskContext,
  closeLast: (close: () => Promise<unknown>) => void,
): Promise<void> {
  const { scope, deployment, parallelism } = task;
  for (const { step, open } of resources) {
    scope.throwIfClosed();
    const opening = open({
      subtask: deployment.subtask,
      parallelism,
      directory: deployment.directory,
      signal: scope.signal,
    });
    closeLast(() => opening.then((close) => close()).catch(ignore));
    await opening.catch((error: unknown) => {
      throw failureIn(step, error);
    });
  }
}

/** A job that logs every record must not swamp its supervisor. */
export function limitedLog({ scope, log }: TaskContext): (level: LogLevel, message: string) => void {
  let secondEndsMs = 0;
  let lines = 0;
  return (level, message) => {
    const nowMs = scope.clock.monotonic();
    if (nowMs >= secondEndsMs) [secondEndsMs, lines] = [nowMs + 1_000, 0];
    if (++lines <= LINES_PER_SECOND) log(level, message.slice(0, MAX_LINE));
    else if (lines === LINES_PER_SECOND + 1)
      log("warn", `The job logs over ${LINES_PER_SECOND} lines a second. The rest of this second's are dropped.`);
  };
}
