// Gives a column the narrowest type that holds every one of its values unchanged.
import { DATES, dateOrderOf, type Evidence, Kind, NO_VALUE, NUMBERS, SPELLED, Trait } from "./evidence.ts";
import { INSTANT, type LogicalType, MAX_PRECISION, STRING_TYPE, TIME, TIMESTAMP } from "./types.ts";

/** What a file's values are before they are typed: all text, as in CSV, or JSON's kinds of value. */
export type Notation = "text" | "json";

const STRINGS = SPELLED | DATES | Kind.TIME | Kind.TEXT;
const JSON_TYPE: LogicalType = { type: "JSON", nullable: true };
const MOST_SECOND_DIGITS = 9;
const USUAL_SECOND_DIGITS = 6;

export function inferType(evidence: Evidence, notation: Notation): LogicalType {
  const kinds = evidence.kinds & ~NO_VALUE;
  const only = (allowed: number): boolean => (kinds & ~allowed) === 0;
  const anything = notation === "text" || only(STRINGS) ? STRING_TYPE : JSON_TYPE;
  if (kinds === 0) return STRING_TYPE;
  if (kinds === Kind.BOOLEAN) return { type: "BOOLEAN", nullable: true };
  if (kinds & NUMBERS && only(NUMBERS | SPELLED)) return numberType(evidence) ?? STRING_TYPE;
  if (only(DATES) || kinds === Kind.TIME) return timeType(evidence) ?? STRING_TYPE;
  if (kinds === Kind.LIST)
    return { type: "ARRAY", nullable: true, elementType: inferType(evidence.element as Evidence, notation) };
  return (kinds === Kind.OBJECT && rowType(evidence)) || anything;
}

function numberType({ kinds, traits, wholeDigits, scale }: Evidence): LogicalType | undefined {
  const whole = !(kinds & (Kind.FRACTION | Kind.NOT_FINITE));
  if (whole && !(traits & Trait.BEYOND_INT64)) return { type: "BIGINT", nullable: true };
  const decimal = wholeDigits + scale <= MAX_PRECISION && !(kinds & Kind.NOT_FINITE);
  if (!(traits & Trait.BEYOND_DOUBLE) && !(whole && decimal)) return { type: "DOUBLE", nullable: true };
  // The widest precision, since DuckDB's arithmetic on a narrow decimal overflows where a wide one would not.
  return decimal ? { type: "DECIMAL", nullable: true, precision: MAX_PRECISION, scale } : undefined;
}

function timeType(evidence: Evidence): LogicalType | undefined {
  const { kinds, traits, secondDigits } = evidence;
  if (secondDigits > MOST_SECOND_DIGITS || (traits & Trait.YEAR_LAST && !dateOrderOf(evidence))) return undefined;
  if (!(kinds & (Kind.TIME | Kind.INSTANT | Kind.TIMESTAMP))) return { type: "DATE", nullable: true };
  return {
    type: kinds & Kind.TIME ? TIME : kinds & Kind.INSTANT ? INSTANT : TIMESTAMP,
    nullable: true,
    precision: secondDigits > USUAL_SECOND_DIGITS ? MOST_SECOND_DIGITS : USUAL_SECOND_DIGITS,
  };
}

/** SQL cannot tell names apart by their case, nor have an empty one. DuckDB's client loses a field named __proto__. */
function rowType({ fields = new Map<string, Evidence>(), traits }: Evidence): LogicalType | undefined {
  const names = new Set([...fields.keys()].map((name) => name.toLowerCase()));
  const unfit = [...names].some((name) => name === "" || name === "__proto__" || name.includes("\0"));
  if (fields.size === 0 || names.size < fields.size || unfit || traits & Trait.MANY_FIELDS) return undefined;
  return {
    type: "ROW",
    nullable: true,
    fields: [...fields].map(([name, field]) => ({ name, fieldType: inferType(field, "json") })),
  };
}
