// What a checkpoint stores of a file sink's hidden output. docs/formats.md describes it.
import type { KnownColumn } from "../../formats/columns.ts";
import type { OutputFormatName } from "../../formats/registry.ts";
import { MillraceError } from "../kit/index.ts";

export const PENDING_VERSION = 2;

/** A join holds a segment in memory. A part whose first segment is larger is closed with it, and shown as it is. */
export const JOINABLE_BYTES = 128 * 1024 * 1024;

/** A part is written as segments, each a whole file of its format. Its commit joins them. */
export interface SegmentedPart {
  /** With its subfolder. */
  path: string;
  segments: number;
  bytes: number;
  /** Whether its first segment has fewer columns or types than its writer came to know. */
  outdated: boolean;
}

export interface PendingParts {
  /** Absent in version 1, which has only `folder` and `parts`. */
  version?: number;
  /** Absolute, so that parts are committed in place even if changed code names another. */
  folder: string;
  /** Closed parts of one segment with the writer's columns, each with its subfolder. */
  parts: string[];
  /** The other closed parts. */
  segmented?: SegmentedPart[];
  /** All parts that the writer keeps open, as far as they are durable. Its next pending value replaces this list. */
  open?: SegmentedPart[];
  writer?: { runId: string; attempt: number; subtask: number };
  /** How the parts are written, which changed code may no longer say. */
  written?: Written;
}

export interface Written {
  format: OutputFormatName;
  compression?: "gzip";
  escapeFormulas?: boolean;
  columns?: KnownColumn[];
  /** Whether the writers agree on their columns through notes. */
  shared: boolean;
}

export function assertKnownVersion({ version = 1, folder }: PendingParts): void {
  if (version <= PENDING_VERSION) return;
  throw new MillraceError("STATE_INCOMPATIBLE", {
    message: `The checkpoint lists output for ${folder} in version ${version}, but this release reads up to ${PENDING_VERSION}.`,
    fix: "Resume the job with the release that took the checkpoint.",
  });
}
