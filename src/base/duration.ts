// Reads and prints lengths of time.
import { MillraceError } from "./errors.ts";

/** Milliseconds, or text such as `"250ms"`, `"10s"`, `"5 min"`, `"1h"` or `"1d"`. */
export type Duration = number | string;

const UNITS: [names: string[], ms: number][] = [
  [["", "ms", "milli", "millis", "millisecond", "milliseconds"], 1],
  [["s", "sec", "secs", "second", "seconds"], 1_000],
  [["m", "min", "mins", "minute", "minutes"], 60_000],
  [["h", "hour", "hours"], 3_600_000],
  [["d", "day", "days"], 86_400_000],
];

export const DURATION_HINT = 'milliseconds, or a duration such as "250ms", "10s", "5 min", "1h" or "1d"';

export function parseDuration(value: unknown): number | undefined {
  if (typeof value === "number") return Number.isFinite(value) && value >= 0 ? value : undefined;
  if (typeof value !== "string") return undefined;
  const [, amount, name] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/.exec(value.trim().toLowerCase()) ?? [];
  const unit = UNITS.find(([names]) => names.includes(name));
  // Rounding removes the error of decimal fractions: 1.1 s is 1100 ms.
  return unit && Math.round(Number(amount) * unit[1] * 1e3) / 1e3;
}

/** A duration in milliseconds. `what` names the setting in the error. */
export function toMs(value: Duration, what: string): number {
  const ms = parseDuration(value);
  if (ms !== undefined) return ms;
  throw new MillraceError("BAD_DURATION", {
    message: `${what} is ${typeof value === "string" ? JSON.stringify(value) : String(value)}, which is not a duration.`,
    fix: `Give ${DURATION_HINT}.`,
  });
}

export function formatDuration(ms: number): string {
  if (ms < 1_000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Number((ms / 1_000).toFixed(1))} s`;
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`;
  return `${Number((ms / 3_600_000).toFixed(1))} h`;
}
