// Cuts what a user typed into the texts to send. A statement set is one of them, although it has semicolons.
import { isWord, splitStatements, tokenize } from "./tokens.ts";

type Split = ReturnType<typeof splitStatements>;

/** `rest` is what has not been ended yet. */
export function splitCommands(script: string): Split {
  const { statements, rest } = splitStatements(script);
  const commands: Split["statements"] = [];
  let setStart: number | undefined;
  for (const { text, start } of statements) {
    const tokens = /^(EXECUTE|BEGIN|END)\b/i.test(text) ? tokenize(text) : [];
    if (isWord(tokens[1], "STATEMENT") && isWord(tokens[2], "SET")) setStart ??= start;
    if (setStart === undefined) commands.push({ text, start });
    else if (isWord(tokens.at(-1), "END") && tokens.length <= 5) {
      commands.push({ text: script.slice(setStart, start + text.length), start: setStart });
      setStart = undefined;
    }
  }
  return {
    statements: commands,
    rest: setStart === undefined ? rest : { text: script.slice(setStart), start: setStart },
  };
}
