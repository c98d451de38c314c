import type { VNode } from "preact";
import { hasEnded } from "../src/protocol/job.ts";
import { duration, moment, rate, runningTime, whole } from "./format.ts";
import { Card, Empty, Figures, State, Table, Troubles } from "./parts.tsx";
import { useFilter } from "./route.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Trouble } from "./trouble.ts";

const MAX_JOBS = 100;
const MAX_TROUBLES = 8;

export function Overview({
  snapshot,
  troubles,
  stale,
}: {
  snapshot: Snapshot;
  troubles: Trouble[];
  stale: boolean;
}): VNode {
  const { cluster, jobs } = snapshot;
  const [filter, setFilter] = useFilter();
  const slots = cluster.supervisors.flatMap((supervisor) => supervisor.slots);
  const matching = jobs
    .filter(({ name, jobId, state }) => `${name} ${jobId} ${state}`.toLowerCase().includes(filter.trim().toLowerCase()))
    .toSorted((a, b) => Number(hasEnded(a.state)) - Number(hasEnded(b.state)));
  const rows = matching.slice(0, MAX_JOBS).map((job) => [
    <a key="name" class="name" href={`#/jobs/${job.jobId}`}>
      {job.name}
    </a>,
    <State key="state" state={job.state} />,
    job.readPerSecond === undefined ? "–" : rate(job.readPerSecond),
    job.lagMs === undefined ? "–" : duration(job.lagMs),
    whole(job.records.read),
    job.restarts,
    job.parallelism,
    moment(job.startTime),
    runningTime(job),
  ]);
  const search = (
    <input
      type="search"
      aria-label="Filter jobs"
      placeholder="Filter by name, id or state"
      value={filter}
      onInput={(event) => setFilter(event.currentTarget.value)}
    />
  );
  return (
    <>
      <h1>Overview</h1>
      {troubles.length === 0 && !stale && (
        <div class="notice good">
          <strong>Nothing needs attention</strong>
        </div>
      )}
      <Troubles list={troubles.slice(0, MAX_TROUBLES)} brief />
      {troubles.length > MAX_TROUBLES && <p class="muted">And {troubles.length - MAX_TROUBLES} more.</p>}
      <Figures
        of={{
          "Running jobs": jobs.filter(({ state }) => state === "RUNNING").length,
          "Failed jobs": jobs.filter(({ state, query }) => state === "FAILED" && !query).length,
          "Slots in use": `${slots.filter(({ jobId }) => jobId).length} of ${slots.length}`,
          Supervisors: cluster.supervisors.length,
          Standbys: cluster.standbys.length,
        }}
      />
      <Card title="Jobs" note={jobs.length > 0 && search}>
        {jobs.length === 0 && (
          <Empty>
            No jobs yet. Start one with <code>millrace submit job.ts</code>.
          </Empty>
        )}
        {jobs.length > 0 && rows.length === 0 && <Empty>No job matches.</Empty>}
        {rows.length > 0 && (
          <Table
            head={["Name", "State", "Rate", "Lag", "Read", "Restarts", "Parallelism", "Started", "Duration"]}
            numeric={[2, 3, 4, 5, 6, 7, 8]}
            rows={rows}
          />
        )}
        {matching.length > MAX_JOBS && (
          <Empty>
            The first {MAX_JOBS} of {whole(matching.length)} are shown.
          </Empty>
        )}
      </Card>
    </>
  );
}
