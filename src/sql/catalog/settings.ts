import { DURATION_HINT, parseDuration } from "../../base/duration.ts";
import { badOption, MillraceError } from "../../base/errors.ts";
import { streamingNotSupported } from "../syntax/not-supported.ts";

const MAX_CHARACTERS = 256 * 1024;
const TIME_ZONE = "table.local-time-zone";
const TIMEOUT = "sql.query-timeout";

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

/** For SET, where the user asks for it. A client's whole configuration may name the mode by default. */
export function assertSettable(key: string, value: string): void {
  if (key === "execution.runtime-mode" && value.toLowerCase() === "streaming")
    throw streamingNotSupported(`'${key}' = 'streaming'`);
  if (!key.startsWith("sql.") || key === TIMEOUT) return;
  throw badOption(`A session cannot set '${key}'.`, "Set it where the cluster starts.");
}

export function timeZoneOf(settings: SqlSettings): string {
  return duckTimeZone(settings.get(TIME_ZONE) ?? "UTC") as string;
}

export function timeoutOf(settings: SqlSettings): number {
  return parseDuration(settings.get(TIMEOUT)) ?? Number.POSITIVE_INFINITY;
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
