import { DURATION_HINT, parseDuration } from "../../base/duration.ts";
import { badOption, MillraceError } from "../../base/errors.ts";
import { Config } from "../../config/config.ts";

const MAX_CHARACTERS = 256 * 1024;
const TIME_ZONE = "table.local-time-zone";
const TIMEOUT = "sql.query-timeout";
export const RUNTIME_MODE = "execution.runtime-mode";
export const CHECKPOINT_INTERVAL = "execution.checkpointing.interval";
const JOB_OPTIONS = ["parallelism.default", CHECKPOINT_INTERVAL];

/** A session's settings. Flink's clients send many that mean nothing here, which are kept and ignored. */
export type SqlSettings = ReadonlyMap<string, string>;

export function withSettings(settings: SqlSettings, changes: Readonly<Record<string, string>>): SqlSettings {
  const entries = Object.entries(changes);
  if (entries.length === 0) return settings;
  for (const [key, value] of entries) {
    if (key === TIME_ZONE && duckTimeZone(value) === undefined)
      throw badSetting(key, value, "a zone such as Europe/Berlin");
    if (key === TIMEOUT && !parseDuration(value)) throw badSetting(key, value, `${DURATION_HINT}, above zero`);
  }
  const changed = new Map([...settings, ...entries]);
  if ([...changed].flat().join().length <= MAX_CHARACTERS) return changed;
  throw new MillraceError("SQL_LIMIT", {
    message: "The session's settings would be over 256 KiB.",
    fix: "RESET some.",
  });
}

/** For SET, where the user asks for it. A client's opening properties may hold anything. */
export function assertSettable(key: string, value: string): void {
  if (key === RUNTIME_MODE && !/^(streaming|batch|automatic)$/i.test(value))
    throw badSetting(key, value, "'streaming', 'batch' or 'automatic'");
  if (JOB_OPTIONS.includes(key)) Config.defaults.with({ [key]: value }, "SET");
  if (!key.startsWith("sql.") || key === TIMEOUT) return;
  throw badOption(`A session cannot set '${key}'.`, "Set it where the cluster starts.");
}

export function timeZoneOf(settings: SqlSettings): string {
  return duckTimeZone(settings.get(TIME_ZONE) ?? "UTC") as string;
}

export function timeoutOf(settings: SqlSettings): number {
  return parseDuration(settings.get(TIMEOUT)) ?? Number.POSITIVE_INFINITY;
}

/** The options that a session gives the jobs of its INSERTs. */
export function jobSettingsOf(settings: SqlSettings): Record<string, string> {
  return Object.fromEntries([...settings].filter(([key]) => JOB_OPTIONS.includes(key)));
}

/** The savepoint that those jobs start from. Flink has had two names for it, as for the next. */
export function startingPointOf(settings: SqlSettings): string | undefined {
  return settings.get("execution.state-recovery.path") ?? settings.get("execution.savepoint.path");
}

export function savepointFolderOf(settings: SqlSettings): string | undefined {
  return settings.get("execution.checkpointing.savepoint-dir") ?? settings.get("state.savepoints.dir");
}

function duckTimeZone(name: string): string | undefined {
  if (name === "UTC" || name === "default") return "UTC";
  // The zones under Etc/ have the opposite sign.
  const [, sign, hours] = /^GMT([+-])0?(\d+):00$/.exec(name) ?? [];
  try {
    const timeZone = sign ? `Etc/GMT${sign === "+" ? "-" : "+"}${hours}` : name;
    return new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone;
  } catch {
    return undefined;
  }
}

function badSetting(key: string, value: string, expected: string): MillraceError {
  return badOption(`'${key}' cannot be '${value.slice(0, 100)}'.`, `Give ${expected}.`);
}
