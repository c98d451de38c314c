// Sums of doubles that round once, at the end. A term that is taken out again leaves no trace.
import { addBinary } from "../windows/total.ts";

/** A term above this is kept apart and scaled down, so that no partial sum overflows. */
const HUGE = 2 ** 900;
const SHRINK = 2 ** -200;

/** How many terms are NaN, +Infinity and -Infinity, and the parts of the usual and of the huge terms. */
export type FloatSum = [nans: number, above: number, below: number, usual: number[], huge: number[]];

export function emptySum(): FloatSum {
  return [0, 0, 0, [], []];
}

export function addFloat(sum: FloatSum, term: number, weight: number): void {
  if (!Number.isFinite(term)) sum[Number.isNaN(term) ? 0 : term > 0 ? 1 : 2] += weight;
  else if (Math.abs(term) > HUGE) addProduct(sum[4], term * SHRINK, weight);
  else if (weight === 1 || weight === -1) addBinary(sum[3], term * weight);
  else addProduct(sum[3], term, weight);
}

export function mergeFloats(sum: FloatSum, other: FloatSum): void {
  for (const at of [0, 1, 2] as const) sum[at] += other[at];
  for (const at of [3, 4] as const) for (const part of other[at]) addBinary(sum[at], part);
}

export function floatOf([nans, above, below, usual, huge]: FloatSum): number {
  if (nans > 0 || (above > 0 && below > 0)) return Number.NaN;
  if (above > 0 || below > 0) return above > 0 ? Number.POSITIVE_INFINITY : Number.NEGATIVE_INFINITY;
  return rounded(huge) / SHRINK + rounded(usual);
}

/** Dekker's product: the rounded one, and what rounding lost. */
export function addProduct(parts: number[], first: number, second: number): void {
  const product = first * second;
  const [a, b] = [highHalf(first), highHalf(second)];
  addBinary(parts, a * b - product + a * (second - b) + (first - a) * b + (first - a) * (second - b));
  addBinary(parts, product);
}

/** The nearest double, which is the same however the parts came about. They do not overlap, and the smallest is first. */
export function rounded(parts: readonly number[]): number {
  let [sum, lost, at] = [0, 0, parts.length];
  while (at > 0 && lost === 0) {
    const before = sum;
    sum += parts[--at];
    lost = parts[at] - (sum - before);
  }
  // What was lost may be exactly half a step, and the parts below then break the tie.
  const tips = at > 0 && Math.sign(lost) === Math.sign(parts[at - 1]);
  return tips && sum + 2 * lost - sum === 2 * lost ? sum + 2 * lost : sum;
}

function highHalf(value: number): number {
  const spread = value * (2 ** 27 + 1);
  return spread - (spread - value);
}
