// The interactive prompt of `millrace sql`.
import { readFile, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ignore } from "../base/deferred.ts";
import { isMillraceError } from "../base/errors.ts";
import { maskedSql } from "../base/mask.ts";
import { splitCommands } from "../sql/syntax/commands.ts";
import { reportError, say } from "./terminal.ts";

const HISTORY_LINES = 1_000;

/** Reads statements from a terminal until Ctrl-D. Ctrl-C cancels the one that runs, or drops the one being typed. */
export async function prompt(run: (statement: string, signal: AbortSignal) => Promise<void>): Promise<void> {
  const historyFile = join(homedir(), ".millrace_sql_history");
  let history = (await readFile(historyFile, "utf8").catch(() => "")).split("\n").filter(Boolean).reverse();
  const lines = createInterface({ input: process.stdin, output: process.stderr, history, historySize: HISTORY_LINES });
  let typed = "";
  let running: AbortController | undefined;
  let closed = false;
  const ask = (): void => {
    if (closed) return;
    lines.setPrompt(typed ? "  -> " : "sql> ");
    lines.prompt();
  };
  lines.on("history", (latest) => {
    history = latest;
  });
  lines.on("close", () => {
    closed = true;
  });
  lines.on("SIGINT", () => {
    if (running) return running.abort();
    typed = "";
    lines.write("", { ctrl: true, name: "e" });
    lines.write("", { ctrl: true, name: "u" });
    say("");
    ask();
  });

  say("End a statement with a semicolon. Ctrl-C cancels it, and Ctrl-D leaves.");
  ask();
  for await (const line of lines) {
    if (!typed && /^\s*(exit|quit)\s*;?\s*$/i.test(line)) break;
    const { statements, rest } = splitCommands(`${typed}${line}\n`);
    typed = rest?.text ?? "";
    running = new AbortController();
    try {
      for (const { text } of statements) await run(text, running.signal);
    } catch (error) {
      if (running.signal.aborted && (!isMillraceError(error) || error.code === "SQL_CANCELED")) say("Cancelled.");
      else reportError(error);
    }
    running = undefined;
    await writeFile(historyFile, `${maskedSql(history.toReversed().join("\n"))}\n`, { mode: 0o600 }).catch(ignore);
    ask();
  }
  lines.close();
}
