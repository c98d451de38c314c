import { codeOf, isMillraceError, MillraceError, messageOf } from "../kit/index.ts";

const TRANSIENT = new Set(["EIO", "EMFILE", "ENFILE", "EAGAIN", "EBUSY", "EINTR", "ENOMEM", "ESTALE", "ETIMEDOUT"]);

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
