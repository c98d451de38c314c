export interface Token {
  /** `name` is a quoted or backquoted identifier. `unclosed` runs to the end of the text. */
  kind: "word" | "name" | "string" | "number" | "symbol" | "unclosed";
  /** The token's text, without quotes and escapes. */
  value: string;
  start: number;
  end: number;
}

const SPACE = /(?:\s+|--[^\r\n]*)/y;
const WORD = /[\p{L}_][\p{L}\p{N}_$]*/uy;
const NUMBER = /\d+(?:\.\d*)?(?:e[+-]?\d+)?/iy;
const DOLLAR_QUOTE = /\$(?:[A-Za-z_]\w*)?\$/y;

/** Knows all of DuckDB's ways to quote and comment, and Flink's backquotes. It never fails. */
export function tokenize(text: string): Token[] {
  const tokens: Token[] = [];
  const match = (pattern: RegExp, at: number): string | undefined => {
    pattern.lastIndex = at;
    return pattern.exec(text)?.[0];
  };
  for (let start = 0; start < text.length; ) {
    const space = match(SPACE, start);
    const skippedTo = space ? start + space.length : text.startsWith("/*", start) ? endOfComment(text, start) : start;
    if (skippedTo > start) {
      start = skippedTo;
      continue;
    }
    const char = text[start];
    const dollars = char === "$" && match(DOLLAR_QUOTE, start);
    let token: Token | undefined;
    if (skippedTo < 0) token = undefined;
    else if (char === "'" || char === '"' || char === "`") token = quoted(text, start, start, false);
    else if (/^e'/i.test(text.slice(start, start + 2))) token = quoted(text, start, start + 1, true);
    else if (dollars) {
      const close = text.indexOf(dollars, start + dollars.length);
      token =
        close < 0
          ? undefined
          : { kind: "string", value: text.slice(start + dollars.length, close), start, end: close + dollars.length };
    } else {
      const word = match(WORD, start);
      const value = word ?? match(NUMBER, start) ?? char;
      token = { kind: word ? "word" : /\d/.test(char) ? "number" : "symbol", value, start, end: start + value.length };
    }
    tokens.push(token ?? { kind: "unclosed", value: "", start, end: text.length });
    start = token?.end ?? text.length;
  }
  return tokens;
}

function quoted(text: string, start: number, quoteAt: number, backslashes: boolean): Token | undefined {
  const quote = text[quoteAt];
  for (let at = quoteAt + 1; at < text.length; at++) {
    if ((backslashes && text[at] === "\\") || (text[at] === quote && text[at + 1] === quote)) at++;
    else if (text[at] === quote) {
      const value = text.slice(quoteAt + 1, at).replaceAll(quote + quote, quote);
      return { kind: quote === "'" ? "string" : "name", value, start, end: at + 1 };
    }
  }
  return undefined;
}

/** Comments nest. -1 if it never ends. */
function endOfComment(text: string, start: number): number {
  for (let at = start, depth = 0; at < text.length; at++) {
    const change = text.startsWith("/*", at) ? 1 : text.startsWith("*/", at) ? -1 : 0;
    if (change === 0) continue;
    depth += change;
    if (depth === 0) return at + 2;
    at++;
  }
  return -1;
}

export function isSymbol(token: Token | undefined, symbol: string): boolean {
  return token?.kind === "symbol" && token.value === symbol;
}

export function isWord(token: Token | undefined, word: string): boolean {
  return token?.kind === "word" && token.value.toUpperCase() === word;
}

/** The statements of a script, with the offset of each, and what follows the last semicolon. */
export function splitStatements(script: string): {
  statements: { text: string; start: number }[];
  rest?: { text: string; start: number };
} {
  const statements: { text: string; start: number }[] = [];
  let start: number | undefined;
  for (const token of tokenize(script)) {
    if (!isSymbol(token, ";")) start ??= token.start;
    else if (start !== undefined) {
      statements.push({ text: script.slice(start, token.start), start });
      start = undefined;
    }
  }
  return { statements, rest: start === undefined ? undefined : { text: script.slice(start), start } };
}

export function lineAndColumn(text: string, offset: number): { line: number; column: number } {
  const lines = text.slice(0, offset).split("\n");
  return { line: lines.length, column: lines[lines.length - 1].length + 1 };
}

export function placeOf(text: string, offset: number): string {
  const { line, column } = lineAndColumn(text, offset);
  return `line ${line}, column ${column}`;
}
