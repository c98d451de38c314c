import type { Supervisor } from "../supervisor/supervisor.ts";
import { addProcessSeries, Exposition, METRICS_TYPE } from "./metrics/exposition.ts";
import { addSupervisorSeries } from "./metrics/supervisor-series.ts";

/** A JobManager or a supervisor in this process. */
export interface Probed {
  /** Why this process is not ready, if it is not. Anyone may read this, so it names no job and no address. */
  whyNotReady(): string | undefined;
  addSeries(metrics: Exposition): void;
}

export interface Probe {
  isPublic: boolean;
  answer(): { status: number; headers: Record<string, string>; body: string };
}

/** The routes by which a process answers for itself, by path. */
export function probesOf(parts: readonly Probed[]): Map<string, Probe> {
  const text = (status: number, body: string, type = "text/plain; charset=utf-8") => ({
    status,
    headers: { "content-type": type, "cache-control": "no-store" },
    body,
  });
  const readiness: Probe["answer"] = () => {
    const reasons = parts.flatMap((part) => part.whyNotReady() ?? []);
    return reasons.length === 0 ? text(200, "ok\n") : text(503, `${reasons.join("\n")}\n`);
  };
  const series: Probe["answer"] = () => {
    const metrics = new Exposition();
    addProcessSeries(metrics);
    for (const part of parts) part.addSeries(metrics);
    return text(200, metrics.toString(), METRICS_TYPE);
  };
  return new Map([
    ["/healthz", { isPublic: true, answer: () => text(200, "ok\n") }],
    ["/readyz", { isPublic: true, answer: readiness }],
    ["/metrics", { isPublic: false, answer: series }],
  ]);
}

export function probedSupervisor(supervisor: Supervisor): Probed {
  return {
    whyNotReady: () =>
      supervisor.ready ? undefined : "The supervisor is not registered with a leader, or is draining.",
    addSeries: (metrics) => addSupervisorSeries(metrics, supervisor),
  };
}
