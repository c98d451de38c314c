// Exact values of numbers, bigints and decimal text, and the ways back to a number or to text.

/** The value `units / 10 ** scale`. The scale is never negative. */
export interface Decimal {
  units: bigint;
  scale: number;
}

/** The powers of ten that a double holds exactly. */
export const POWERS_OF_TEN: readonly number[] = Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));
const BIGINT_POWERS = Array.from({ length: 128 }, (_, power) => 10n ** BigInt(power));
/** No two decimals of 15 digits have the same nearest double. */
const MOST_UNITS = 1e15;
/**
 * The longest decimal text, above PostgreSQL's longest numeric. With the bound on the exponent, it keeps one record
 * from holding up a worker.
 */
const LONGEST_TEXT = 150_000;
const DECIMAL_TEXT = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,4}))?$/i;

export function isDecimalText(text: string): boolean {
  return text.length <= LONGEST_TEXT && DECIMAL_TEXT.test(text);
}

/** Reads decimal text. Undefined for text that is not a decimal. Trailing zeros count towards the scale. */
export function parseDecimal(text: string): Decimal | undefined {
  const parts = text.length <= LONGEST_TEXT ? DECIMAL_TEXT.exec(text) : null;
  if (!parts) return undefined;
  const [, sign, whole, fraction = "", exponent = "0"] = parts;
  const units = BigInt(sign + whole + fraction);
  const scale = fraction.length - Number(exponent);
  return scale >= 0 ? { units, scale } : { units: shifted(units, -scale), scale: 0 };
}

/** The units of the decimal with up to 15 digits and `scale` places that `value` stands for, or NaN if there is none. */
export function unitsAt(value: number, scale: number): number {
  const power = POWERS_OF_TEN[scale];
  const units = Math.round(value * power);
  return Math.abs(units) <= MOST_UNITS && units / power === value ? units : Number.NaN;
}

/** A scale at which `unitsAt` finds a decimal, or -1. It is above `wanted` only as far as the decimal needs. */
export function scaleOf(value: number, wanted: number): number {
  const size = Math.abs(value);
  let most = 15;
  while (most > 0 && size * POWERS_OF_TEN[most] >= MOST_UNITS) most--;
  while (most + 1 < POWERS_OF_TEN.length && size * POWERS_OF_TEN[most + 1] < MOST_UNITS) most++;
  if (Number.isNaN(unitsAt(value, most))) return -1;
  let scale = Math.min(wanted, most);
  while (Number.isNaN(unitsAt(value, scale))) scale++;
  return scale;
}

/** A finite number of up to 15 digits stands for the decimal that it prints as, since readers give decimals that way. */
export function decimalOf(value: number): Decimal {
  const scale = scaleOf(value, 0);
  return scale < 0 ? binaryValueOf(value) : { units: BigInt(unitsAt(value, scale)), scale };
}

/** Every digit of a finite double. */
export function binaryValueOf(value: number): Decimal {
  let [whole, scale] = [value, 0];
  for (; !Number.isInteger(whole); scale += 8) whole *= 256;
  return { units: BigInt(whole) * 5n ** BigInt(scale), scale };
}

export function shifted(units: bigint, places: number): bigint {
  return places === 0 ? units : units * (BIGINT_POWERS[places] ?? 10n ** BigInt(places));
}

export function addDecimals(a: Decimal, b: Decimal): Decimal {
  const scale = Math.max(a.scale, b.scale);
  return { units: shifted(a.units, scale - a.scale) + shifted(b.units, scale - b.scale), scale };
}

export function compareDecimals(a: Decimal, b: Decimal): number {
  return Math.sign(Number(addDecimals(a, { units: -b.units, scale: b.scale }).units));
}

/** A decimal as text. Zeros at the end are left out, down to `leastScale` places. */
export function decimalText({ units, scale }: Decimal, leastScale: number): string {
  const digits = String(magnitude(units)).padStart(scale + 1, "0");
  const point = digits.length - scale;
  let end = digits.length;
  while (end > point + leastScale && digits[end - 1] === "0") end--;
  return `${units < 0n ? "-" : ""}${digits.slice(0, point)}${end > point ? "." : ""}${digits.slice(point, end)}`;
}

/** The quotient at `scale` places. Halves round away from zero, as in SQL. */
export function divided(dividend: Decimal, divisor: number, scale: number): Decimal {
  const over = shifted(magnitude(dividend.units), scale);
  const under = shifted(BigInt(divisor), dividend.scale);
  const units = (over * 2n + under) / (under * 2n);
  return { units: dividend.units < 0n ? -units : units, scale };
}

/** The double nearest to the quotient. */
export function nearestNumber({ units, scale }: Decimal, divisor: number): number {
  let [over, under] = [magnitude(units), shifted(BigInt(divisor), scale)];
  // The quotient gets over 60 bits, the last of them set for any remainder, so that Number() rounds as if it saw them all.
  const bits = 66 + 4 * (under.toString(16).length - over.toString(16).length);
  if (bits > 0) over <<= BigInt(bits);
  else under <<= BigInt(-bits);
  const rounded = Number((over / under) | (over % under === 0n ? 0n : 1n));
  // The scaling takes two steps, as the whole factor may lie outside the range of a double.
  return (units < 0n ? -rounded : rounded) * 2 ** -(bits >> 1) * 2 ** ((bits >> 1) - bits);
}

function magnitude(units: bigint): bigint {
  return units < 0n ? -units : units;
}
