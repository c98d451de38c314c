import { MillraceError } from "../../base/errors.ts";

export function notSupported(what: string, fix?: string): MillraceError {
  return new MillraceError("SQL_NOT_SUPPORTED", { message: `${what} is not supported.`, fix });
}
