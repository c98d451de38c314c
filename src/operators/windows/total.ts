// Sums that lose nothing, and so come out the same in whatever order their terms are added and merged.
import {
  addDecimals,
  binaryValueOf,
  type Decimal,
  decimalText,
  divided,
  nearestNumber,
  POWERS_OF_TEN,
  parseDecimal,
  scaleOf,
  shifted,
  unitsAt,
} from "./decimal.ts";

export type Numeric = number | bigint | string;

// The kinds of terms that decide the type of a result. Checkpoints store these flags.
/** A number that has a fraction, or is too large to be known to the unit. */
const FLOAT = 1;
const BIGINT = 2;
const TEXT = 4;

const LARGEST_WHOLE = 2 ** 53;
/** How many places a mean in text has beyond those of its terms, at most. */
const MEAN_PLACES = 20;

/** A sum in parts. Its value is `(small + large) / 10 ** scale`, plus all of `binary`, plus `infinite`. */
interface Parts {
  kinds: number;
  scale: number;
  /** The part that is a safe integer, which spares most terms the cost of a bigint. */
  small: number;
  large: bigint;
  /** The terms that are no short decimals, as doubles whose bits do not overlap, the smallest first. */
  binary: number[];
  /** The infinite terms: 0, either infinity, or NaN once both have come. */
  infinite: number;
}

/**
 * A sum: a number while its terms are whole and it is a safe integer. A checkpoint of version 1 may hold any number.
 */
export type Total = number | Parts;

/** The total with one more term. Undefined if `term` is not numeric. `total` may be changed. */
export function addTerm(total: Total, term: unknown): Total | undefined {
  if (typeof term === "number") return Number.isNaN(term) ? undefined : addNumber(partsOf(total), term);
  if (typeof term === "bigint") return addDecimal(partsOf(total), { units: term, scale: 0 }, BIGINT);
  const decimal = typeof term === "string" ? parseDecimal(term) : undefined;
  return decimal && addDecimal(partsOf(total), decimal, TEXT);
}

/** The sum of two totals. Both may be changed. */
export function mergeTotals(first: Total, second: Total): Total {
  if (typeof second === "number") return staysWhole(first, second) ? first + second : addNumber(partsOf(first), second);
  if (typeof first === "number") return addNumber(second, first);
  addUnits(first, second.small, second.scale);
  if (second.large !== 0n) addDecimal(first, { units: second.large, scale: second.scale }, 0);
  for (const part of second.binary) addBinary(first.binary, part);
  first.kinds |= second.kinds;
  first.infinite += second.infinite;
  return first;
}

/** Whether plain `+` is exact. */
export function staysWhole(total: Total, term: unknown): total is number {
  return typeof total === "number" && Number.isSafeInteger(term) && Number.isSafeInteger(total + (term as number));
}

export function sumOf(total: Total): Numeric {
  if (typeof total === "number") return total;
  const { kinds } = total;
  if (total.infinite !== 0) return total.infinite;
  if (kinds === FLOAT) return quotientOf(total, 1);
  const exact = exactly(total);
  if (kinds === BIGINT) return exact.units;
  if (kinds !== 0) return decimalText(exact, total.scale);
  return exact.units > LARGEST_WHOLE || exact.units < -LARGEST_WHOLE ? exact.units : Number(exact.units);
}

/** The total over the number of terms. NaN if there are no terms. */
export function meanOf(total: Total, terms: number): number | string {
  if (typeof total === "number") return total / terms;
  if (total.infinite !== 0) return total.infinite;
  if ((total.kinds & (BIGINT | TEXT)) === 0) return quotientOf(total, terms);
  return decimalText(divided(exactly(total), terms, total.scale + MEAN_PLACES), total.scale);
}

function quotientOf(parts: Parts, divisor: number): number {
  const under = POWERS_OF_TEN[parts.scale] * divisor;
  // One division of two exact doubles is rounded correctly.
  if (parts.large === 0n && parts.binary.length === 0 && Number.isSafeInteger(under)) return parts.small / under;
  return nearestNumber(exactly(parts), divisor);
}

function exactly({ small, large, scale, binary }: Parts): Decimal {
  return binary.map(binaryValueOf).reduce(addDecimals, { units: large + BigInt(small), scale });
}

function partsOf(total: Total): Parts {
  if (typeof total !== "number") return total;
  return addNumber({ kinds: 0, scale: 0, small: 0, large: 0n, binary: [], infinite: 0 }, total);
}

function addNumber(parts: Parts, term: number): Parts {
  if (Number.isSafeInteger(term)) return addUnits(parts, term, 0);
  if (Number.isInteger(term))
    return addDecimal(parts, { units: BigInt(term), scale: 0 }, Math.abs(term) > LARGEST_WHOLE ? FLOAT : 0);
  parts.kinds |= FLOAT;
  const units = parts.scale < POWERS_OF_TEN.length ? unitsAt(term, parts.scale) : Number.NaN;
  if (!Number.isNaN(units)) return addUnits(parts, units, parts.scale);
  const scale = scaleOf(term, parts.scale);
  if (scale >= 0) return addUnits(parts, unitsAt(term, scale), scale);
  if (Number.isFinite(term)) addBinary(parts.binary, term);
  else parts.infinite += term;
  return parts;
}

/** Adds `units`, a safe integer, at `scale` places. */
function addUnits(parts: Parts, units: number, scale: number): Parts {
  if (scale > parts.scale) rescale(parts, scale);
  const term = units * POWERS_OF_TEN[parts.scale - scale];
  if (!Number.isSafeInteger(term)) parts.large += shifted(BigInt(units), parts.scale - scale);
  else if (Number.isSafeInteger(parts.small + term)) parts.small += term;
  else {
    parts.large += BigInt(parts.small);
    parts.small = term;
  }
  return parts;
}

function addDecimal(parts: Parts, { units, scale }: Decimal, kind: number): Parts {
  if (scale > parts.scale) rescale(parts, scale);
  parts.large += shifted(units, parts.scale - scale);
  parts.kinds |= kind;
  return parts;
}

function rescale(parts: Parts, scale: number): void {
  const { small, scale: before } = parts;
  if (parts.large !== 0n) parts.large = shifted(parts.large, scale - before);
  parts.small = 0;
  parts.scale = scale;
  if (small !== 0) addUnits(parts, small, before);
}

/** Shewchuk's expansion sum: what each addition rounds away is kept as a smaller part. No term is large enough to overflow. */
function addBinary(binary: number[], term: number): void {
  let sum = term;
  let kept = 0;
  for (let at = 0; at < binary.length; at++) {
    const part = binary[at];
    const rounded = sum + part;
    const taken = rounded - sum;
    const lost = sum - (rounded - taken) + (part - taken);
    if (lost !== 0) binary[kept++] = lost;
    sum = rounded;
  }
  binary[kept++] = sum;
  while (binary.length > kept) binary.pop();
}
