// The log of a process: levels, fields and its two forms of output.
import { printable } from "./show.ts";

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];
export type LogFields = Record<string, string | number | undefined>;
/** `message` quotes no record. `withValues` is the same line for those who have asked for its job, and may. */
export type LogWriter = (level: LogLevel, message: string, fields: LogFields, withValues: string) => void;

export class Log {
  readonly #write: LogWriter;
  readonly #fields: LogFields;

  constructor(write: LogWriter, fields: LogFields = {}) {
    this.#write = write;
    this.#fields = fields;
  }

  with(fields: LogFields): Log {
    return new Log(this.#write, { ...this.#fields, ...fields });
  }
  /** A log that also tells `listener` of every line. */
  tee(listener: LogWriter): Log {
    return new Log((...line) => {
      this.#write(...line);
      listener(...line);
    }, this.#fields);
  }

  write(level: LogLevel, message: string, withValues: string = message): void {
    this.#write(level, message, this.#fields, withValues);
  }

  debug(message: string): void {
    this.write("debug", message);
  }
  info(message: string): void {
    this.write("info", message);
  }
  warn(message: string, withValues?: string): void {
    this.write("warn", message, withValues);
  }
  error(message: string): void {
    this.write("error", message);
  }
}

export const silentLog: Log = new Log(() => {});

/** Logs to standard error: text for a person at a terminal, otherwise one JSON object per line. */
export function stderrLog(lowest: LogLevel, { showsValues = false } = {}): Log {
  const text = process.stderr.isTTY;
  const threshold = LOG_LEVELS.indexOf(lowest);
  return new Log((level, summary, fields, withValues) => {
    if (LOG_LEVELS.indexOf(level) < threshold) return;
    const message = showsValues ? withValues : summary;
    const time = new Date().toISOString();
    if (!text) return void process.stderr.write(`${JSON.stringify({ time, level, message, ...fields })}\n`);
    const context = Object.entries(fields).map(([name, value]) => ` ${name}=${value}`);
    process.stderr.write(`${time.slice(11, 23)} ${level.padEnd(5)} ${printable(message)}${context.join("")}\n`);
  });
}
