// The sizes in which a result travels.
import { MillraceError } from "../../base/errors.ts";

export const MESSAGE_CHARACTERS = 256 * 1024;
export const MAX_ROW_CHARACTERS = 32 * 1024 * 1024;

export function rowTooLarge(): MillraceError {
  return new MillraceError("SQL_FAILED", {
    message: "A row of the result is over 32 MiB.",
    fix: "Return more rows that are smaller.",
  });
}
