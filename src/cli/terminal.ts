// All that commands write to standard output and standard error.
import { write } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { codeOf, isMillraceError, MillraceError } from "../base/errors.ts";
import { printable } from "../base/show.ts";

const writeAsync = promisify(write);
let liveLine = "";

/**
 * Writes results to standard output. `process.stdout` would block on a full pipe, and with it the heartbeats of a
 * `run`.
 */
export async function printResult(text: string): Promise<void> {
  if (process.stdout.isTTY) return aroundLiveLine(() => process.stdout.write(text));
  const bytes = Buffer.from(text);
  for (let offset = 0; offset < bytes.length; ) {
    try {
      offset += (await writeAsync(1, bytes, offset)).bytesWritten;
    } catch (error) {
      if (codeOf(error) === "EPIPE")
        throw new MillraceError("OUTPUT_CLOSED", { message: "Standard output was closed." });
      if (codeOf(error) !== "EAGAIN") throw error;
      await sleep(5);
    }
  }
}

export function printJson(value: unknown): Promise<void> {
  return printResult(`${JSON.stringify(value)}\n`);
}

/** Writes progress and errors to standard error. */
export function say(text: string): void {
  aroundLiveLine(() => process.stderr.write(`${printable(text)}\n`));
}

export function warn(text: string): void {
  say(`warning: ${text}`);
}

/** One line at the bottom of a terminal, which each call replaces. Elsewhere it shows nothing. */
export function showLive(text: string): void {
  if (!process.stderr.isTTY) return;
  liveLine = printable(text)
    .replace(/\s/g, " ")
    .slice(0, (process.stderr.columns || 80) - 1);
  process.stderr.write(`\r\x1b[K${liveLine}`);
}

function aroundLiveLine(print: () => void): void {
  if (liveLine) process.stderr.write("\r\x1b[K");
  print();
  if (liveLine) process.stderr.write(liveLine);
}

export function reportError(error: unknown): void {
  showLive("");
  if (!isMillraceError(error))
    say(`error: Millrace has hit a bug of its own. Please report it.\n${(error as Error)?.stack ?? error}`);
  else say(`error: ${error.message}${error.fix ? `\nfix: ${error.fix}` : ""}`);
}

export function formatTable(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => printable(cell).replace(/\s/g, " ")));
  const widths = cells[0].map((_, column) => cells.reduce((widest, row) => Math.max(widest, row[column].length), 0));
  return cells
    .map(
      (row) =>
        `${row
          .map((cell, column) => cell.padEnd(widths[column]))
          .join("  ")
          .trimEnd()}\n`,
    )
    .join("");
}
