// The messages for input that a format cannot read.
import { MillraceError, messageOf } from "../base/errors.ts";
import { printable } from "../base/show.ts";

const EXCERPT_LENGTH = 120;

export const NAME_THE_ENCODING = `Save the file as UTF-8, or name its encoding. For Excel's in the West, pass encoding: "windows-1252" to fileSource.`;

export interface Problem {
  /** Completes "The record at orders.csv:12 …". */
  cause: string;
  excerpt: string;
  /** What a dead letter holds, if not the excerpt. */
  record?: unknown;
  fix?: string;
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

/** The error for damage that cannot be skipped, because it hides where the next record starts. */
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
    fix: NAME_THE_ENCODING,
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
