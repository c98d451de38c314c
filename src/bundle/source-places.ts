// Maps an error's stack to the lines of the job's author.
import { SourceMap, type SourceMapPayload } from "node:module";

export interface SourcePlace {
  file: string;
  line: number;
  column: number;
  /** The line's text. Undefined in a package. */
  text: string | undefined;
}

/** Finds the frames of a stack that lie in the user's own files, innermost first. */
export type PlaceFinder = (error: unknown) => SourcePlace[];

/** Makes the finder for one bundle. The map is parsed only if something goes wrong. */
export function placeFinder(scriptName: string, mapText: string): PlaceFinder {
  let parsed: { payload: SourceMapPayload; map: SourceMap } | undefined;
  return (error) => {
    const stack = (error as Error | undefined)?.stack;
    if (typeof stack !== "string") return [];
    if (!parsed) {
      const payload: SourceMapPayload = JSON.parse(mapText);
      parsed = { payload, map: new SourceMap(payload) };
    }
    const { payload, map } = parsed;
    return [...stack.matchAll(new RegExp(`${scriptName}:(\\d+):(\\d+)`, "g"))].flatMap(([, line, column]) => {
      const entry = map.findEntry(Number(line) - 1, Number(column) - 1);
      if (!("originalSource" in entry) || /^host(-\w+)?:|^<stdin>$|node_modules\//.test(entry.originalSource))
        return [];
      const text =
        payload.sourcesContent[payload.sources.indexOf(entry.originalSource)]?.split(/\r?\n/)[entry.originalLine];
      return [
        {
          file: decodeURIComponent(entry.originalSource),
          line: entry.originalLine + 1,
          column: entry.originalColumn + 1,
          text,
        },
      ];
    });
  };
}
