// Matches the names that a user declares with those in a file.

/** Equal for names that only case, spaces, `_` or `-` set apart. */
export function foldName(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, "");
}

/** For each declared name, the file's spelling: the same, or else the only one that is alike and not declared itself. */
export function matchNames(declared: readonly string[], found: Iterable<string>): (string | undefined)[] {
  const [own, exact] = [new Set(declared), new Set(found)];
  const alike = new Map<string, string | undefined>();
  for (const name of exact) if (!own.has(name)) alike.set(foldName(name), alike.has(foldName(name)) ? undefined : name);
  return declared.map((name) => (exact.has(name) ? name : alike.get(foldName(name))));
}

/**
 * For each declared name, all of its spellings among records that may differ from one another, with its own first.
 * `_id` beside `id` is another field.
 */
export function spellingsOf(declared: readonly string[], found: Iterable<string>): string[][] {
  const [own, exact] = [new Set(declared), new Set(found)];
  const alike = new Map<string, string[]>();
  for (const name of exact) if (!own.has(name)) alike.set(foldName(name), [...(alike.get(foldName(name)) ?? []), name]);
  return declared.map((name) => {
    const others = alike.get(foldName(name)) ?? [];
    return exact.has(name)
      ? [name, ...others.filter((other) => other.startsWith("_") === name.startsWith("_"))]
      : others;
  });
}
