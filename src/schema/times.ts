// Dates and times as files write them.

export type DateOrder = "day-first" | "month-first";

export interface TimeText {
  /** `YYYY-MM-DD`. A time of day has none. */
  date?: string;
  /** `HH:MM:SS`. A date has none. */
  clock?: string;
  /** The digits of the second, without zeros at their end. */
  fraction: string;
  /** `+HH:MM`. */
  offset?: string;
}

const CLOCK = String.raw`(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?`;
const DATE_AND_TIME = new RegExp(
  String.raw`^(\d{4})([-/])(\d\d?)\2(\d\d?)(?:[T ]${CLOCK}(?: ?(Z|UTC|[+-][01]\d(?::?[0-5]\d)?))?)?$`,
);
const TIME_OF_DAY = new RegExp(String.raw`^(?=\d\d)${CLOCK}$`);
const YEAR_LAST = /^(\d\d?)([-/.])(\d\d?)\2(\d{4})(?=$|[ ,T])/;
const LONGEST = 64;

export const DAYS_IN_MONTH: readonly number[] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

/** Reads a time. Undefined unless the year comes first, and the day exists. */
export function parseTime(text: string): TimeText | undefined {
  if (text.length > LONGEST) return undefined;
  const time = TIME_OF_DAY.exec(text);
  if (time) return clockOf(time.slice(1));
  const [found, year, , month, day, ...rest] = DATE_AND_TIME.exec(text) ?? [];
  const leapDay = +month === 2 && +year % 4 === 0 && (+year % 100 !== 0 || +year % 400 === 0);
  if (!found || +year === 0 || +day < 1 || !(+day <= DAYS_IN_MONTH[+month] + Number(leapDay))) return undefined;
  const date = `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}`;
  if (rest[0] === undefined) return { date, fraction: "" };
  const clock = clockOf(rest);
  const zone: string | undefined = rest[4]?.replace(/Z|UTC/, "+00").replace(":", "").padEnd(5, "0");
  return clock && { ...clock, date, offset: zone && `${zone.slice(0, 3)}:${zone.slice(3)}` };
}

function clockOf([hour, minute, second = "00", fraction = ""]: string[]): TimeText | undefined {
  if (+hour > 23) return undefined;
  return { clock: `${hour.padStart(2, "0")}:${minute}:${second}`, fraction: fraction.replace(/0+$/, "") };
}

/** `31/1/2024 9:30` becomes `2024-01-31 9:30`. Other text, and a date that cannot be in this order, stay as they are. */
export function putYearFirst(text: string, order: DateOrder): string {
  return text.replace(YEAR_LAST, (date, first: string, _, second: string, year: string) => {
    const [day, month] = order === "day-first" ? [first, second] : [second, first];
    return +month > 12 || +day > 31 ? date : `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}`;
  });
}

/** The orders in which text with its year last is a date. With dots, the day always comes first. */
export function ordersOf(text: string): DateOrder[] {
  const mark = YEAR_LAST.exec(text)?.[2];
  const orders: DateOrder[] = mark === undefined ? [] : mark === "." ? ["day-first"] : ["day-first", "month-first"];
  return orders.filter((order) => parseTime(putYearFirst(text, order)));
}
