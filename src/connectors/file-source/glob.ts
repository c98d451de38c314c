// Globs. Libraries match a name with a regular expression that takes minutes for `*a*a*a*a*a*a*a*a*a*a*b`.
import { expand } from "brace-expansion";
import { badArgument } from "../kit/index.ts";

const MOST_CHOICES = 1024;

export function isGlob(path: string): boolean {
  return hasWildcard(path) || /\{.*,.*\}/.test(path);
}

export function hasWildcard(path: string): boolean {
  return /[*?]|\[[^/]+\]/.test(path);
}

/** `a.{csv,tsv}` gives `a.csv` and `a.tsv`. Braces may nest. */
export function expandBraces(pattern: string): string[] {
  if (!/\{.*,.*\}/.test(pattern)) return [pattern];
  const choices = expand(pattern.replaceAll("\\", "\\\\"), { max: MOST_CHOICES + 1 });
  if (choices.length <= MOST_CHOICES) return [...new Set(choices)];
  throw badArgument(`The braces in ${pattern} make over ${MOST_CHOICES} choices.`, "Write * or ? for some of them.");
}

/** Such names are work in progress or markers, like a sink's `_SUCCESS`. */
export function isHidden(name: string): boolean {
  return name.startsWith(".") || name.startsWith("_");
}

/** Matches one name against one part of a glob. A hidden name matches only if the part spells out its start. */
export function nameMatcher(part: string): (name: string) => boolean {
  const [first, ...rest] = part.split(/\*+/).map(pieceSource);
  const last = rest.pop();
  // A piece between two stars takes its first match and keeps it, so nothing is tried twice.
  const middle = rest.map((piece, at) => `(?=(.*?${piece}))\\${at + 1}`).join("");
  const pattern = new RegExp(`^${first}${middle}${last === undefined ? "" : `.*${last}`}$`, "su");
  return (name) => (isHidden(part) || !isHidden(name)) && pattern.test(name);
}

/** `[a-c]` stands for one of these characters, or for itself, as in a folder named `photos [old]`. */
function pieceSource(piece: string): string {
  const literal = (text: string): string => text.replace(/[.?+^${}()|[\]\\]/g, "\\$&");
  return piece.replace(/\[(!?)([^\]]+)\]|./gsu, (text, not: string, members: string | undefined) => {
    if (members === undefined) return text === "?" ? "." : literal(text);
    const ranges = members.replace(/(.)-(.)|./gsu, (one, from?: string, to = "") => {
      if (from === undefined) return one === "-" ? "\\-" : literal(one);
      return from <= to ? `${literal(from)}-${literal(to)}` : "";
    });
    return `(?:${literal(text)}|[${not && "^"}${ranges}])`;
  });
}

/** Whether a pattern stands for an object's key, or for a folder that holds it. Both are divided at their slashes. */
export function keyMatches(parts: string[], names: string[]): boolean {
  // Consoles make an object that ends in a slash to show an empty folder.
  if (names.at(-1) === "") return false;
  if (parts.length === 0) return !names.some(isHidden);
  if (names.length === 0) return false;
  const [part, ...rest] = parts;
  if (part === "**" && keyMatches(rest, names)) return true;
  return nameMatcher(part)(names[0]) && keyMatches(part === "**" ? parts : rest, names.slice(1));
}
