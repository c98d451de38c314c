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
