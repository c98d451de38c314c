// The pattern of a regular row of data that adds nothing to any column's evidence.
import { Kind } from "../../schema/evidence.ts";
import { knownNumbers, literal } from "../../schema/known-values.ts";
import { anyOf } from "../known-rows.ts";
import type { Dialect } from "./rows.ts";
import { LABEL_START, type SummaryRows } from "./summary-rows.ts";
import type { ColumnSurvey } from "./survey.ts";

/** The last bytes of the spaces that are not ASCII. */
const NO_SPACE_BEFORE = String.raw`(?<![\0- ]|\xc2[\x85\xa0]|[\xe1-\xe3][\x80\x81\x9a][\x80-\xbf]|\xef\xbb\xbf)`;
const NO_SPACE_AHEAD = String.raw`(?![\0- ]|\xc2[\x85\xa0]|[\xe1-\xe3][\x80\x81\x9a]|\xef\xbb\xbf)`;

export function knownRow(
  dialect: Dialect,
  surveys: (ColumnSurvey | undefined)[],
  summaries: SummaryRows,
  crlf: boolean,
): string {
  const { delimiter, quote = '"', escape: escapes = quote, nullLiteral = "", verbatim, keepsEmpty } = dialect;
  const [between, mark] = [literal(delimiter), literal(quote)];
  const lineEnd = crlf ? "\\r\\n" : "\\n";
  // Each would let a number or a date run across the end of its field.
  if (/[\w\-+.:/ ]/.test(delimiter + quote)) return "(?!)";
  const inQuotes = `[^${mark}${literal(escapes)}\\0]`;
  const quoted =
    escapes === quote
      ? `${mark}(?!${mark}(?!${mark}))${inQuotes}*(?:${mark}${mark}${inQuotes}*)*${mark}`
      : `${mark}${inQuotes}+${mark}`;
  const plain = `[^${between}${mark}\\r\\n\\0]`;
  // No value matches two alternatives, or a row that fails late would take exponential time.
  const anyText = [
    `[^${between}${mark}\\0- \\x80-\\xff]${plain}*(?<=[!-~])`,
    ...(quote ? [quoted] : []),
    `(?=[\\x80-\\xff]|${plain}*[\\x80-\\xff](?!${plain}))${NO_SPACE_AHEAD}${plain}+${NO_SPACE_BEFORE}`,
  ];

  const fields = surveys.map((survey, field) => {
    if (!survey) return "";
    const { kinds } = survey.common;
    const values = kinds & Kind.TEXT ? [] : knownValues(survey, delimiter);
    const forms = kinds & Kind.TEXT ? (survey.sample === "" ? [] : anyText) : values;
    const filled = [...forms, ...(quote && !verbatim && values.length > 0 ? [mark + anyOf(values) + mark] : [])];
    const isNull = `${literal(nullLiteral)}(?=[${between}\\r\\n])`;
    const known = [nullLiteral === "" ? anyOf(filled) : `(?!${isNull})${anyOf(filled)}`];
    if (kinds & Kind.NULL && summaries.hasEmpty[field]) known.push(isNull);
    if (quote && summaries.hasEmpty[field] && kinds & (keepsEmpty ? Kind.EMPTY_TEXT : Kind.NULL))
      known.push(mark + mark);
    return anyOf(known);
  });
  const name = [...(surveys.find((survey) => survey)?.name ?? "")].map((letter) =>
    /[a-z]/i.test(letter)
      ? `[${letter.toLowerCase()}${letter.toUpperCase()}]`
      : letter > "~"
        ? "[\\x80-\\xff]{2,4}"
        : literal(letter),
  );
  const doubtful = `[${between}${mark}]*(?:[\\r\\n]|${LABEL_START}|${name.join("")}[${between}${mark}])`;
  return `(?!${doubtful})${fields.join(between)}${lineEnd}`;
}

function knownValues(survey: ColumnSurvey, delimiter: string): string[] {
  const { common, byMark, placeholder, date, sample } = survey;
  if (sample === "") return [];
  if (date) return common.largest >= 1e7 ? [String.raw`(?:19|20)\d\d[01]\d[0-3]\d`] : [];
  const known = [...knownNumbers(common), ...survey.knownTimes];
  // Until a fraction has ruled out the decimal comma, each must be tried under that too.
  if (byMark[","].kinds & Kind.TEXT)
    known.push(...knownNumbers(byMark["."]).filter((pattern) => pattern.includes("\\.")));
  if (common.kinds & Kind.BOOLEAN) known.push("[Tt]rue|TRUE|[Ff]alse|FALSE");
  if (placeholder && !placeholder.text.includes(delimiter)) known.push(literal(placeholder.text));
  return known;
}
