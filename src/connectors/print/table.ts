// The connector 'print': a table's changes as JSON Lines on the job's output.
import { toJsonLines } from "../../formats/json/encode.ts";
import type { Change } from "../../schema/types.ts";
import { matching, type Sink, type TableConnector } from "../kit/index.ts";

/** Prints `{"kind":"insert","row":{…}}` for each change, with `table` ahead if it has one. A restart may repeat lines. */
export function printChanges(table?: string): Sink<Change> {
  return {
    open: (context) => ({
      write: (changes) => context.print(toJsonLines(changes.map(({ kind, row }) => ({ table, kind, row })))),
    }),
  };
}

export const printTable: TableConnector = {
  required: [],
  example: "",
  options: { "print-identifier": matching(/./, "text") },
  sink: ({ options }) => ({ changes: true, sink: printChanges(options["print-identifier"]) }),
};
