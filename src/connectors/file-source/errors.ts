import { MillraceError } from "../../api/connector.ts";
import { codeOf, isMillraceError, messageOf } from "../../base/errors.ts";
import { printable } from "../../base/show.ts";
import type { Problem } from "./format.ts";

const TRANSIENT = new Set(["EIO", "EMFILE", "ENFILE", "EAGAIN", "EBUSY", "EINTR", "ENOMEM", "ESTALE", "ETIMEDOUT"]);
const EXCERPT_LENGTH = 120;

export function isAbsent(error: unknown): boolean {
  return codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR";
}

export function unreadable(name: string, error: unknown): MillraceError {
  if (isMillraceError(error)) return error;
  const transient = TRANSIENT.has(codeOf(error) ?? "");
  return new MillraceError("FILE_UNREADABLE", {
    message: `Cannot read ${name}: ${messageOf(error)}.`,
    fix: transient
      ? "The job will try again. If this goes on, check the disk or mount, and the limit on open files."
      : "Check the path, and that the user who runs Millrace may read it.",
    retry: transient ? "always" : "never",
    cause: error,
  });
}

export function fileChanged(name: string, how: string): MillraceError {
  return new MillraceError("FILE_CHANGED", {
    message: `${name} ${how} since the job listed it.`,
    fix: "Put it back as it was, or put an empty file in its place to go on without the rest of it, or start again with run --fresh.",
  });
}

export function isFileChanged(error: unknown): boolean {
  return codeOf(error) === "FILE_CHANGED";
}

export function notSupported(what: string, fix: string): MillraceError {
  return new MillraceError("NOT_SUPPORTED", { message: `${what} is not supported.`, fix });
}

export function ambiguous(message: string, fix: string): MillraceError {
  return new MillraceError("AMBIGUOUS_FILE", { message, fix });
}

export function describeProblem(place: string, { cause, excerpt }: Problem): string {
  const line = excerpt
    .slice(0, EXCERPT_LENGTH)
    .trim()
    .replace(/\s*[\r\n]\s*/g, " ");
  const shown = line === "" ? "." : `: ${line}${excerpt.length > EXCERPT_LENGTH ? "…" : ""}`;
  return printable(`The record at ${place} ${cause}${shown}`);
}

export function badRecord(place: string, problem: Problem): MillraceError {
  return new MillraceError("BAD_RECORD", {
    message: describeProblem(place, problem),
    summary: `The record at ${place} is bad.`,
    fix: `${problem.fix ?? "Correct the record."} To leave bad records out, pass onBadRecord: "skip" to fileSource.`,
  });
}

/** For damage that cannot be skipped, because it hides where the next record starts. */
export function brokenFile(place: string, problem: Problem & { fix: string }): MillraceError {
  return new MillraceError("BAD_RECORD", {
    message: describeProblem(place, problem),
    summary: `The record at ${place} is bad.`,
    fix: problem.fix,
  });
}

export function notUtf8(excerpt: string): Problem {
  return {
    cause: "is not UTF-8 text",
    excerpt,
    fix: `Save the file as UTF-8, or name its encoding, such as encoding: "windows-1252" for Excel's in the West.`,
  };
}

export function notJson(excerpt: string, error: unknown): Problem {
  // V8 may quote the text, which the excerpt does better.
  const reason = messageOf(error).replace(/, (\.\.\.)?".*is not valid JSON$/s, "");
  return { cause: `is not valid JSON (${reason})`, excerpt };
}

export function damaged(name: string, kind: string, why: string): MillraceError {
  return new MillraceError("FILE_DAMAGED", {
    message: printable(`${name} cannot be read as ${kind}: ${why}.`),
    fix: "Check that it was written and copied to its end, and replace it.",
  });
}
