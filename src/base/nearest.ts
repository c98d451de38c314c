// Finds what a misspelt name was meant to be.

/** The candidate that is the fewest edits away from `word`, ignoring case. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const wanted = word.slice(0, 200).toLowerCase();
  let best: string | undefined;
  let bestDistance = Number.POSITIVE_INFINITY;
  for (const candidate of candidates) {
    const distance = editDistance(wanted, candidate.toLowerCase());
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/**
 * Whether two words differ by no more than a slip of the hand: the case, or two edits at most, and fewer in a short
 * word.
 */
export function looksLike(word: string, other: string): boolean {
  const distance = editDistance(word.slice(0, 200).toLowerCase(), other.toLowerCase());
  return distance <= Math.min(2, Math.floor((other.length - 1) / 2));
}

function editDistance(a: string, b: string): number {
  let previous = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1));
    }
    previous = row;
  }
  return previous[b.length];
}
