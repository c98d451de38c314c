import { MillraceError } from "../../base/errors.ts";

export function notSupported(what: string, fix?: string): MillraceError {
  return new MillraceError("SQL_NOT_SUPPORTED", { message: `${what} is not supported.`, fix });
}

export function streamingNotSupported(what: string): MillraceError {
  return notSupported(
    `${what} in a short query`,
    "Put the statements in a file, and run it as a continuous query: millrace run job.sql.",
  );
}
