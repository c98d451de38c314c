// Decides whether a failed attempt is followed by another, and when.
import type { Config } from "../../config/config.ts";
import type { TaskFailure } from "../../protocol/task.ts";

/** A kill may be the work of an operator as well as of the kernel running out of memory, so it counts for less. */
const KILL_WEIGHT = 0.5;

/** What counts against a job since its last progress. */
export interface Blame {
  /** Failures of any cause, which lengthen the delay. */
  readonly failures: number;
  /** Failures that are the job's own, which end it. */
  readonly own: number;
}

export const NO_BLAME: Blame = { failures: 0, own: 0 };

/** A checkpoint has completed with more input behind it than the one before. */
export function afterProgress(blame: Blame, config: Config): Blame {
  return config.get("restart-strategy.type") === "exponential-delay" ? NO_BLAME : { ...blame, failures: 0 };
}

/**
 * The blame after a failure, and the delay before the restart. There is no delay if the job is to fail. What is not the
 * job's doing never exhausts a strategy.
 */
export function afterFailure(
  before: Blame,
  { retry, killed }: TaskFailure,
  config: Config,
): { blame: Blame; delayMs?: number } {
  const type = config.get("restart-strategy.type");
  const weight = retry === "always" ? 0 : killed && type === "exponential-delay" ? KILL_WEIGHT : 1;
  const blame = { failures: before.failures + 1, own: before.own + weight };
  if (type === "none" || retry === "never") return { blame };
  if (type === "fixed-delay") {
    const exhausted = blame.own > config.get("restart-strategy.fixed-delay.attempts");
    return exhausted ? { blame } : { blame, delayMs: config.get("restart-strategy.fixed-delay.delay") };
  }
  if (blame.own > config.get("restart-strategy.exponential-delay.attempts-before-reset-backoff")) return { blame };
  const delayMs = config.get("restart-strategy.exponential-delay.initial-backoff") * 2 ** Math.min(before.failures, 30);
  return { blame, delayMs: Math.min(delayMs, config.get("restart-strategy.exponential-delay.max-backoff")) };
}
