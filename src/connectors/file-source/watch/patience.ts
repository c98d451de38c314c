// How long a watcher waits for a file to be finished, and for one that is gone to come back.
import { dirname } from "node:path";
import { isAway } from "./matching.ts";
import type { Followed } from "./state.ts";
import type { Survey } from "./survey.ts";

/** After this long without a change, a file that was found as it is counts as finished. */
export const QUIET_MS = 10_000;
/** The same for one that has been seen to grow. A file that is surely unfinished then counts as abandoned. */
export const LONG_QUIET_MS = 30_000;
/** A program that buffers its output writes blocks of this size, which end anywhere in a line. */
const BLOCK_BYTES = 4096;
const MISSING_FOLDER_MS = 60_000;
const OTHER_FOLDER_MS = 3_600_000;

export function isOverdue({ waiting, changedMs, grew, size }: Followed, nowMs: number): boolean {
  if (waiting === undefined || waiting === "change" || waiting === "turn") return false;
  const long = waiting === "rest" || (waiting === "line" && (grew || size % BLOCK_BYTES === 0));
  return nowMs - changedMs >= (long ? LONG_QUIET_MS : QUIET_MS);
}

/** Whether a file that is being written has stopped at the end of a block, and so most likely inside a line. */
export function stopsAtBlock({ grew, size }: Followed): boolean {
  return Boolean(grew) && size % BLOCK_BYTES === 0;
}

/** For a file that the round before did not find either. */
export function isForgotten(known: Followed, survey: Survey, nowMs: number): boolean {
  const goneMs = nowMs - (known.goneSinceMs as number);
  const nothingThere = survey.files.length === 0;
  if (!isAway(known, survey)) return !nothingThere || goneMs >= QUIET_MS;
  // While nothing arrives the state cannot grow, so an outage may last.
  if (nothingThere) return false;
  return goneMs >= (survey.folders.has(dirname(known.path)) ? OTHER_FOLDER_MS : MISSING_FOLDER_MS);
}
