// Writes each string as a line.
import { MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";

export function toTextLines(records: readonly unknown[]): string {
  return records.map(lineOf).join("");
}

function lineOf(record: unknown): string {
  if (typeof record === "string" && !/[\r\n]/.test(record)) return `${record}\n`;
  throw new MillraceError("BAD_OUTPUT", {
    message: `${show(record)} is not one line of text.`,
    fix: 'Map each record to a string without a line end, or use the format "jsonl".',
  });
}
