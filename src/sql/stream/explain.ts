// EXPLAIN of a continuous query.
import type { Edge, Steps } from "./steps.ts";

/** One line for the result, and two for each step with state, the last step first. */
export function explain({ holders, keepers }: Pick<Steps, "holders" | "keepers">, result: Edge): string {
  const lines = [
    `Result (${result.fields.map(({ name }) => name).join(", ")}): ${result.changing ? "changes" : "only appends"}, from ${result.account.join(" of ")}`,
  ];
  for (const { id, text, account, keeps, bounded } of holders.toReversed())
    lines.push(
      `${id}: ${text}${account.length > 0 ? `, from ${account.join(" and ")}` : ""}`,
      `  keeps ${keeps}${bounded ? "" : " (no bound)"}`,
    );
  for (const id of keepers)
    lines.push(`${id}: the table's rows`, "  keeps the row of each key, on disk once the heap fills (no bound)");
  return lines.join("\n");
}
