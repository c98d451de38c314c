// Regular expressions. Those that mean the same to RE2 and to JavaScript run here, on text that is short enough for
// backtracking to stay cheap. DuckDB takes all others.
import { constantAt, type Natives } from "./kit.ts";

const LITERAL = String.raw`[^\\^$.|?*+()[\]{}\0]|\\[\\^$.|?*+()[\]{}/]`;
const MEMBER = String.raw`[^\\[\]\-\0]|\\[\\^$.|?*+()[\]{}/dw]|(?<=\w)-(?=\w)|-(?=\])`;
// To RE2, `[^]` only begins a class, and `{02}` is plain text.
const ATOM = String.raw`${LITERAL}|\\[dw]|\.|\[(?!\^\])\^?(?:${MEMBER})+\]`;
/** An atom that may be repeated, or a piece of structure that may not. */
const PIECE = new RegExp(String.raw`(?<atom>${ATOM})(?<repeat>[*+?]\??|\{[1-9]?\d\})?|\((?:\?:)?|[)|^$]`, "guy");
/** How many steps a search may take at worst. */
const MOST_STEPS = 1e8;

interface Pattern {
  expression: RegExp;
  /** The longest text on which it is run. */
  longest: number;
}

function patternOf(source: unknown): Pattern | undefined {
  if (typeof source !== "string" || source.length > 200) return undefined;
  const pieces = [...source.matchAll(PIECE)];
  if (pieces.map(([text]) => text).join("") !== source) return undefined;
  const open = pieces.filter(({ groups }) => /^[*+]/.test(groups?.repeat ?? "")).length;
  const choices = pieces.filter(({ 0: text, groups }) => text === "|" || groups?.repeat?.startsWith("?")).length;
  const own = pieces.map(({ 0: text, groups }) => (groups?.atom === "." ? `[^\\n]${groups.repeat ?? ""}` : text));
  try {
    return { expression: new RegExp(own.join(""), "u"), longest: (MOST_STEPS / 2 ** choices) ** (1 / (open + 1)) };
  } catch {
    // DuckDB words the error, if it is one there too.
    return undefined;
  }
}

export const PATTERNS: Natives = {
  regexp_matches(call, ...types) {
    const pattern = types.length === 2 && patternOf(constantAt(call, 1));
    return pattern && ((text: string) => (text.length > pattern.longest ? undefined : pattern.expression.test(text)));
  },
  regexp_extract(call, ...types) {
    const [pattern, group] = [patternOf(constantAt(call, 1)), types.length === 2 ? 0 : constantAt(call, 2)];
    if (!pattern || types.length > 3 || typeof group !== "number" || group < 0 || group > 9) return undefined;
    return (text: string) => {
      if (text.length > pattern.longest) return undefined;
      const found = pattern.expression.exec(text);
      return found === null ? "" : group < found.length ? (found[group] ?? "") : undefined;
    };
  },
};
