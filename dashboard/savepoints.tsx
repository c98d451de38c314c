// Where a later job can start from, and what it would write again.
import type { VNode } from "preact";
import { hasEnded, type JobStatus, resumeFlag, type SavepointTaken } from "../src/protocol/job.ts";
import { moment, plural } from "./format.ts";
import { Card } from "./parts.tsx";

/** What a job that starts from `savepoint` writes again. */
export function repeated(job: JobStatus, savepoint: SavepointTaken): string {
  const count = Math.max(0, job.records.written - savepoint.written);
  if (!hasEnded(job.state)) return `all that this job has written since, which is ${plural(count, "record")} so far`;
  return count === 0 ? "nothing" : plural(count, "record");
}

export function Resume({ job }: { job: JobStatus }): VNode | null {
  const flag = resumeFlag(job);
  if (!flag) return null;
  return (
    <div class="notice info" role="note" aria-label="Resume">
      <strong>To go on exactly where this job ended, submit it with the same arguments and</strong>
      <pre class="path">{flag}</pre>
      {!job.savepoint && (
        <p class="muted">
          That is its last checkpoint. Sinks that commit hold nothing later. Other sinks are given later records again.
        </p>
      )}
    </div>
  );
}

export function Savepoints({ job }: { job: JobStatus }): VNode | null {
  if (!job.savepoints) return null;
  return (
    <Card title="Savepoints" note="Newest first">
      <ol class="scroll entries">
        {job.savepoints.toReversed().map((savepoint) => (
          <li key={savepoint.path}>
            <pre class="path">{savepoint.path}</pre>
            <p class="muted">
              Taken at {moment(savepoint.time)}. A job that starts from it writes again: {repeated(job, savepoint)}.
            </p>
          </li>
        ))}
      </ol>
    </Card>
  );
}
