// Orders the commits of one task's exactly-once sinks, and clears their marks when the job ends.
import { ignore, type SinkContext } from "../kit/index.ts";
import type { Query } from "./database.ts";
import { type Ending, endRun } from "./receipts.ts";
import { quote } from "./table.ts";

/** What the sinks of one task share, as they may share their tables. */
interface TaskCommits {
  /** Those with a committed batch. In the task that ends an interrupted job, those that its last checkpoint lists. */
  writers: Set<string>;
  /** The latest commit. They take turns, so that the rows of a later sink can refer to those of an earlier one. */
  last: Promise<void>;
}

/** By the task's signal. */
const commitsByTask = new WeakMap<AbortSignal, TaskCommits>();

function commitsOf(task: AbortSignal): TaskCommits {
  const commits = commitsByTask.get(task) ?? { writers: new Set(), last: Promise.resolve() };
  commitsByTask.set(task, commits);
  return commits;
}

/** Runs the commit of these writers' batches after the task's earlier commits. */
export function inTurn(task: AbortSignal, writers: string[], commit: () => Promise<void>): Promise<void> {
  const commits = commitsOf(task);
  const done = commits.last.then(commit);
  for (const writer of writers) commits.writers.add(writer);
  commits.last = done.catch(ignore);
  return done;
}

export async function endCommits(query: Query, schema: string, ending: Ending, context: SinkContext): Promise<void> {
  const { runId, signal } = context;
  const needed = ending === "interrupted" ? [...commitsOf(signal).writers] : [];
  const command = `\`millrace postgres clear ${runId}\``;
  if (!(await endRun(query, schema, runId, ending, needed))) {
    context.warn(
      `The sink cannot clear this job's rows from millrace_commits. Grant its user CREATE on schema ${quote(schema)} and DELETE on the sink's tables, or run ${command} as another.`,
    );
  } else if (needed.length > 0) {
    context.warn(`PostgreSQL keeps what this job needs to resume. If it never will, run ${command}.`);
  }
}
