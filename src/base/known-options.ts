import { badArgument, MillraceError } from "./errors.ts";
import { nearest } from "./nearest.ts";
import { show } from "./show.ts";

/** Jobs are not type-checked when they run, so a misspelt option would otherwise be ignored in silence. */
export function checkOptionNames(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw badArgument(
      `The options of ${owner} are ${show(options)}, not an object.`,
      `Pass an object with any of: ${known.join(", ")}.`,
    );
  }
  for (const name of Object.keys(options)) {
    if (known.includes(name)) continue;
    throw new MillraceError("UNKNOWN_OPTION", {
      message: `${owner} has no option "${name}".`,
      fix: `Did you mean "${nearest(name, known)}"? Its options are: ${known.join(", ")}.`,
    });
  }
}
