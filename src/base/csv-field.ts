// Writes one field of CSV, safe to open in a spreadsheet.

const SIGNED_NUMBER = /^[+-](\d+([.,]\d+)*|\.\d+)(e[+-]?\d+)?$/i;

/** A spreadsheet would run text that starts like a formula, so that gets an apostrophe. A signed number runs nothing. */
export function spreadsheetText(text: string): string {
  return /^[\t\r]|^\s*[=+\-@＝＋－＠]/.test(text) && !SIGNED_NUMBER.test(text) ? `'${text}` : text;
}

/** Empty text is quoted, to tell it from null. So are the delimiters of other locales, which would start a new cell there. */
export function csvField(text: string): string {
  return text === "" || /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
