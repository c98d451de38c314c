// What checkpoints keep of a watched path: the files that it follows, and the parts of them that it has handed out.

import type { FormatName } from "../../../formats/registry.ts";
import { type EnumeratorRound, isS3Location, MillraceError } from "../../kit/index.ts";
import type { FileSplit } from "../file-reader.ts";
import type { Print } from "./content.ts";

export const WATCH_FORMAT = 1;

/** The records that one round found in one file. Any file that starts with the printed bytes holds them. */
export interface Part extends FileSplit {
  lane: string;
  print: Print;
  /** The identity of the file and of its folder, when the part was found. */
  identity?: string;
  folder?: string;
}

/** How far a file has been handed out. Only the print is known of one that was passed over. */
export interface Progress {
  print: Print;
  /** The offset in the text. */
  end?: number;
  markBytes?: number;
  format?: FormatName;
  /** Kept once the file has grown. Most never do, and it can be planned again. */
  layout?: unknown;
}

/** Why the rest of a file has not been handed out. */
export type Waiting =
  /** The file has no bytes yet. */
  | "empty"
  /** The file's last line has no end, and is taken as it is once the file is quiet. */
  | "line"
  /** The file ends inside a record, or is not whole. */
  | "rest"
  /** The file cannot be read as it is, which stops the job once the file is quiet. */
  | "fault"
  /** Another file is in its way, so every round tries again. */
  | "turn"
  /** The file has been quiet for too long, and is looked at again when it changes. */
  | "change";

export interface Followed {
  /** The file's path, as it was last seen. */
  path: string;
  size: number;
  version: string;
  identity?: string;
  writtenMs: number;
  folder?: string;
  /** The name of its log, which all generations of that share. */
  lane: string;
  /** When a round last saw it change, by the job's clock. */
  changedMs: number;
  read?: Progress;
  /** What the file holds is not to be read: ever, or as far as it reaches when it is next seen. */
  passOver?: "always" | "once";
  grew?: boolean;
  waiting?: Waiting;
  /** The file's last change has not been looked into yet. */
  putOff?: boolean;
  /** A newer file was handed out while it waited. */
  overtaken?: boolean;
  goneSinceMs?: number;
}

export interface WatchState {
  format: number;
  /** No later than the first round, for comparing with the times of files. */
  startedMs: number;
  /** Counts parts, for their ids. */
  parts: number;
  /** The followed files, in the order in which they were found. */
  files: Followed[];
  heldSinceMs?: number;
}

export type WatchRound = EnumeratorRound<FileSplit, number, WatchState>;

export function stateOf({ state, ended, open }: WatchRound, nowMs: number): WatchState {
  if (state && state.format > WATCH_FORMAT) {
    throw new MillraceError("FORMAT_TOO_NEW", {
      message: `The progress of a watched folder has format ${state.format}, but this release reads formats up to ${WATCH_FORMAT}.`,
      fix: "Use the release of Millrace that wrote it, or a later one.",
    });
  }
  if (state) return state;
  // Without a state, any splits are those of a checkpoint that had a split for each file, named by its path.
  const files = [...ended.map(({ split }) => split), ...open].map((split): Followed => {
    const known = { path: split.id, size: -1, version: "", writtenMs: 0, lane: split.id, changedMs: nowMs };
    const print = split.file && asPart(split)?.print;
    return print ? { ...known, read: { print, format: split.format } } : { ...known, passOver: "once" };
  });
  return { format: WATCH_FORMAT, startedMs: nowMs, parts: 0, files };
}

/** The split of a whole file is a part too, if its tail is a hash of plain bytes. */
export function asPart(split: FileSplit): Part | undefined {
  if ("print" in split) return split as Part;
  const { path, packing, size, tail } = split.file;
  if (packing === "gzip" || isS3Location(path)) return undefined;
  return { ...split, lane: split.id, print: { bytes: size, tail } };
}
