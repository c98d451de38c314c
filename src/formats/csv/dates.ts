// Tells a column of dates in digits from one of numbers.
const DATE_NAME = /^(?:day|datum|datetime|timestamp)$|(?:^|(?<!to)[ _.-])date$/;

export function namesDate(name: string): boolean {
  return DATE_NAME.test(name.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase());
}

/** A spreadsheet's count of days, or `20240131`. As a number, either would pass for milliseconds in 1970. */
export function isDateInDigits(text: string): boolean {
  return /^(?:[2-5]\d{4}(?:[.,]\d+)?|(?:19|20)\d\d[01]\d[0-3]\d)$/.test(text);
}
