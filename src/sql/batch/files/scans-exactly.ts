// Whether DuckDB, told a column's type, reads every value that a file has shown as our reader would.
import { DATES, type Evidence, Kind, NUMBERS, SPELLED, Trait } from "../../../schema/evidence.ts";
import type { Notation } from "../../../schema/infer.ts";
import { spellingsOf } from "../../../schema/names.ts";
import { EXACT_DIGITS } from "../../../schema/numbers.ts";
import { INSTANT, INTEGER_BITS, type LogicalType, MAX_LENGTH, TIME, TIMESTAMP } from "../../../schema/types.ts";

const FLOAT_DIGITS = 6;
const STRINGS = SPELLED | DATES | Kind.TIME | Kind.TEXT;

/** Undefined evidence is that of a field which no record has. */
export function scansExactly(evidence: Evidence | undefined, logical: LogicalType, notation: Notation): boolean {
  if (!evidence) return logical.nullable;
  const {
    kinds,
    traits,
    wholeDigits,
    scale,
    largest,
    secondDigits,
    longest,
    fields = new Map<string, Evidence>(),
  } = evidence;
  const {
    type,
    length = MAX_LENGTH,
    precision = 0,
    scale: declaredScale = 0,
    elementType,
    keyType,
    valueType,
  } = logical;
  if (kinds & Kind.NULL && !logical.nullable) return false;
  const only = (allowed: number, without = 0): boolean =>
    (kinds & ~(allowed | Kind.NULL)) === 0 && !(traits & (without | Trait.UNUSUAL | Trait.MANY_FIELDS));
  if (elementType)
    return only(Kind.LIST) && (!evidence.element || scansExactly(evidence.element, elementType, notation));
  if (keyType && valueType) {
    const anyKey = keyType.type === "VARCHAR" && keyType.length === MAX_LENGTH;
    return (
      anyKey && only(Kind.OBJECT) && [...fields.values()].every((field) => scansExactly(field, valueType, notation))
    );
  }
  if (logical.fields) {
    const spellings = spellingsOf(
      logical.fields.map(({ name }) => name),
      fields.keys(),
    );
    const fits = logical.fields.every(
      ({ name, fieldType }, at) =>
        spellings[at].every((key) => key === name) && scansExactly(fields.get(name), fieldType, notation),
    );
    return only(Kind.OBJECT) && fits;
  }
  const bits = INTEGER_BITS[type];
  if (bits)
    return only(Kind.INTEGER | Kind.SPELLED_INTEGER, Trait.BEYOND_INT64) && (bits === 64 || largest < 2 ** (bits - 1));
  switch (type) {
    case "VARCHAR":
      // DuckDB prints a JSON number anew.
      return longest <= length && (notation === "text" || (kinds & ~(STRINGS | Kind.NULL)) === 0);
    case "JSON":
      return notation === "json" && keepsNumbers(evidence);
    case "BOOLEAN":
      return only(Kind.BOOLEAN);
    case "DOUBLE":
      return only(NUMBERS | Kind.NOT_FINITE, Trait.BEYOND_DOUBLE);
    case "FLOAT":
      return only(NUMBERS | Kind.NOT_FINITE) && wholeDigits + scale <= FLOAT_DIGITS;
    case "DECIMAL": {
      // DuckDB takes a JSON fraction through a double.
      const direct = notation === "text" || wholeDigits + declaredScale <= EXACT_DIGITS;
      return (
        direct && only(NUMBERS, Trait.EXPONENT) && scale <= declaredScale && wholeDigits <= precision - declaredScale
      );
    }
    case "DATE":
      return only(Kind.DATE);
    case TIME:
    case TIMESTAMP:
    case INSTANT:
      return (
        secondDigits <= precision &&
        only(type === TIME ? Kind.TIME : type === INSTANT ? DATES : Kind.DATE | Kind.TIMESTAMP)
      );
    default:
      return only(0);
  }
}

function keepsNumbers({ traits, element, fields }: Evidence): boolean {
  const inner = [...(element ? [element] : []), ...(fields?.values() ?? [])];
  return !(traits & (Trait.BEYOND_DOUBLE | Trait.UNSAFE_INTEGER | Trait.MANY_FIELDS)) && inner.every(keepsNumbers);
}
