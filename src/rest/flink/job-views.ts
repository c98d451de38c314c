import { createHash } from "node:crypto";
import type { JobState, JobStatus } from "../../protocol/job.ts";
import type { JobDetail, StepDetail } from "../../protocol/monitoring.ts";

/** Flink's state for the tasks of a job in each state. */
const TASK_STATE: Record<JobState, string> = {
  CREATED: "SCHEDULED",
  RECONCILING: "RECONCILING",
  RUNNING: "RUNNING",
  RESTARTING: "SCHEDULED",
  FAILING: "CANCELING",
  CANCELLING: "CANCELING",
  FINISHED: "FINISHED",
  FAILED: "FAILED",
  CANCELED: "CANCELED",
};
const TASK_STATES = [...new Set(["CREATED", "DEPLOYING", "INITIALIZING", ...Object.values(TASK_STATE)])];

export function jobOverview(status: JobStatus, now: number): object {
  const { jobId, name, state, parallelism, startTime, endTime } = status;
  const tasks = Object.entries(taskCounts(state, parallelism)).map(([each, count]) => [each.toLowerCase(), count]);
  return {
    jid: jobId,
    name,
    state,
    ...timesOf(status, now),
    "last-modification": endTime ?? startTime,
    tasks: { total: parallelism, ...Object.fromEntries(tasks) },
    "pending-operators": 0,
  };
}

/** Each step is a vertex. */
export function jobDetails({ status, steps }: JobDetail, now: number): object {
  const { jobId, name, state, parallelism, startTime, endTime } = status;
  const idOf = (step: number): string => createHash("sha256").update(`${jobId} ${step}`).digest("hex").slice(0, 32);
  const vertexOf = (step: StepDetail): object => ({
    id: idOf(step.id),
    slotSharingGroupId: jobId,
    name: step.name,
    maxParallelism: -1,
    parallelism,
    status: TASK_STATE[state],
    ...timesOf(status, now),
    tasks: taskCounts(state, parallelism),
    metrics: vertexMetrics(step),
  });
  const nodeOf = (step: StepDetail): object => ({
    id: idOf(step.id),
    parallelism,
    operator: step.kind,
    operator_strategy: "",
    description: step.name,
    optimizer_properties: {},
    inputs: step.inputs.map((input, num) => ({
      num,
      id: idOf(input),
      ship_strategy: step.kind === "keyed" ? "HASH" : "FORWARD",
      exchange: "pipelined_bounded",
    })),
  });
  return {
    jid: jobId,
    name,
    isStoppable: false,
    state,
    "job-type": "STREAMING",
    ...timesOf(status, now),
    maxParallelism: -1,
    now,
    timestamps: { CREATED: startTime, ...(endTime === undefined ? {} : { [state]: endTime }) },
    vertices: steps.map(vertexOf),
    "status-counts": taskCounts(state, steps.length),
    plan: { jid: jobId, name, type: "STREAMING", nodes: steps.map(nodeOf) },
    "pending-operators": 0,
  };
}

/** A job's failures, newest first. One that failed under another leader has only the error in its status. */
export function jobExceptions({ status, failures }: JobDetail, most: number): object {
  const { error, endTime, startTime } = status;
  const isListed = !error || failures.at(-1)?.error.message === error.message;
  const known = isListed ? failures : [...failures, { time: endTime ?? startTime, error }];
  const entries = known.toReversed().map(({ time, error: { code, message, fix } }) => ({
    exceptionName: code,
    stacktrace: fix ? `${message}\n${fix}` : message,
    timestamp: time,
    failureLabels: {},
    concurrentExceptions: [],
  }));
  return { exceptionHistory: { entries: entries.slice(0, most), truncated: entries.length > most } };
}

function timesOf({ startTime, endTime }: JobStatus, now: number): object {
  return { "start-time": startTime, "end-time": endTime ?? -1, duration: Math.max(0, (endTime ?? now) - startTime) };
}

function taskCounts(state: JobState, count: number): Record<string, number> {
  return Object.fromEntries(TASK_STATES.map((each) => [each, each === TASK_STATE[state] ? count : 0]));
}

/** A source counts what it gives out, and any other step what it is given. The rest is incomplete, or -1. */
function vertexMetrics({ kind, records }: StepDetail): object {
  const isSource = kind === "source";
  return {
    "read-bytes": 0,
    "read-bytes-complete": false,
    "write-bytes": 0,
    "write-bytes-complete": false,
    "read-records": isSource ? 0 : records,
    "read-records-complete": true,
    "write-records": isSource ? records : 0,
    "write-records-complete": isSource,
    "accumulated-backpressured-time": -1,
    "accumulated-idle-time": -1,
    "accumulated-busy-time": -1,
  };
}
