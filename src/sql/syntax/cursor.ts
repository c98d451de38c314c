import { MillraceError } from "../../base/errors.ts";
import { isSymbol, isWord, placeOf, type Token } from "./tokens.ts";

/** Reads one statement's tokens from left to right. */
export class Cursor {
  readonly text: string;
  readonly tokens: readonly Token[];
  index = 0;
  /** Whether the statement is part of a script's job, which shares no DuckDB with others and may call any function. */
  continuous = false;

  constructor(text: string, tokens: readonly Token[]) {
    this.text = text;
    this.tokens = tokens;
  }

  peek(ahead = 0): Token | undefined {
    return this.tokens[this.index + ahead];
  }

  /** Whether these keywords or symbols, separated by spaces, come next. */
  sees(phrase: string): boolean {
    return phrase.split(" ").every((part, at) => isWord(this.peek(at), part) || isSymbol(this.peek(at), part));
  }

  accept(phrase: string): boolean {
    const found = this.sees(phrase);
    if (found) this.index += phrase.split(" ").length;
    return found;
  }

  expect(phrase: string): void {
    if (!this.accept(phrase)) throw this.unexpected(/^\w/.test(phrase) ? phrase : `"${phrase}"`);
  }

  name(what = "a name"): string {
    const name = this.#take(what, "word", "name");
    if (name === "" || name.length > 255 || name.includes("\0"))
      throw this.error("A name must have 1 to 255 characters.", -1);
    return name;
  }

  string(what: string): string {
    return this.#take(`${what} in single quotes`, "string");
  }

  integer(what: string, min: number, max: number): number {
    const value = Number(this.#take(what, "number"));
    if (!Number.isInteger(value) || value < min || value > max)
      throw this.error(`Expected ${what} from ${min} to ${max}.`, -1);
    return value;
  }

  /** Items separated by commas, up to and including `close`. */
  list<T>(item: () => T, close = ")"): T[] {
    const items = [item()];
    while (this.accept(",")) items.push(item());
    if (!this.accept(close)) throw this.unexpected(`"," or "${close}"`);
    return items;
  }

  end(): void {
    if (this.peek()) throw this.unexpected("the end of the statement");
  }

  unexpected(expected: string): MillraceError {
    const token = this.peek();
    return this.error(
      `Expected ${expected}, but found ${token ? this.text.slice(token.start, token.end).slice(0, 60) : "nothing more"}.`,
    );
  }

  error(cause: string, ahead = 0): MillraceError {
    const offset = this.peek(ahead)?.start ?? this.tokens.at(-1)?.end ?? 0;
    return new MillraceError("SQL_SYNTAX", { message: `Syntax error at ${placeOf(this.text, offset)}. ${cause}` });
  }

  #take(what: string, ...kinds: Token["kind"][]): string {
    const token = this.peek();
    if (!token || !kinds.includes(token.kind)) throw this.unexpected(what);
    this.index++;
    return token.value;
  }
}
