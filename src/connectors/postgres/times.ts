// Makes times arrive in UTC. The server ignores the offset in text for a type that has no zone.
import type { Column } from "./table.ts";

const DAY_MINUTES = 24 * 60;
const WITH_OFFSET = /(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([+-])(\d\d?)(?::?(\d\d))?(?![\d:])/g;

/** No cast leads to these from their counterparts with a zone, so their text is converted here. */
const CONVERTED_HERE = new Set(["time", "tsrange", "tsmultirange", "daterange", "datemultirange"]);

/** The type to read a column's text as, if not its own. Transactions run in UTC, so the cast from it gives UTC. */
export function zonedTypeOf({ kind, isArray }: Column): string | undefined {
  return kind === "timestamp" || kind === "date" ? `timestamptz${isArray ? "[]" : ""}` : undefined;
}

/** Text for the column, which the server reads as the same time in UTC. */
export function timeText(text: string, { kind }: Column): string {
  // The last instant of a day must not be rounded into the next.
  if (kind === "date") return text.replace(/(:\d\d)\.\d+/g, "$1");
  if (!CONVERTED_HERE.has(kind)) return text;
  return text.replace(WITH_OFFSET, (whole, day, hours, minutes, seconds = "", sign, aheadHours, aheadMinutes = 0) => {
    const own = Number(hours) * 60 + Number(minutes);
    const ahead = Number(aheadHours) * 60 + Number(aheadMinutes);
    const midnight = new Date(`${day ?? "2000-01-01"}T00:00Z`);
    const isDay = day === undefined || midnight.getUTCDate() === Number(day.slice(-2));
    // The server refuses these, with its reason.
    if (!isDay || own > DAY_MINUTES || Number(minutes) > 59 || ahead >= 16 * 60) return whole;
    const [utcDay, clock] = new Date(midnight.getTime() + (own + (sign === "+" ? -ahead : ahead)) * 60_000)
      .toISOString()
      .split("T");
    return `${day ? `${utcDay} ` : ""}${clock.slice(0, 5)}${seconds}`;
  });
}
