// Compares values for the checks of sources and sinks.
import { inspect } from "node:util";
import { MillraceError } from "../base/errors.ts";
import { plural, show } from "../base/show.ts";
import { valueFromBase64, valueToBase64 } from "../runtime/codec/general.ts";
import { NotPlainData } from "../runtime/codec/kinds.ts";
import { notPlainData } from "../runtime/step.ts";

type Code = "BAD_SOURCE" | "BAD_SINK";

/** The value as it comes back from a checkpoint. */
export function stored<T>(code: Code, value: T, what: string): T {
  try {
    return valueFromBase64(valueToBase64(value)) as T;
  } catch (error) {
    throw error instanceof NotPlainData ? new MillraceError(code, notPlainData(error, what)) : error;
  }
}

/** Equal values give equal text. */
export function textOf(value: unknown): string {
  return inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null, sorted: true, compact: true });
}

/** Words how two lists differ, their order aside. Undefined if they do not. */
export function difference(expected: readonly unknown[], found: readonly unknown[]): string | undefined {
  const parts = [
    { records: without(expected, found), how: "missing" },
    { records: without(found, expected), how: "too many" },
  ].flatMap(({ records, how }) =>
    records.length > 0 ? `${plural(records.length, "record")} ${how}, such as ${show(records[0])}` : [],
  );
  return parts.join(", and ") || undefined;
}

function without(records: readonly unknown[], others: readonly unknown[]): unknown[] {
  const counts = new Map<string, number>();
  for (const text of others.map(textOf)) counts.set(text, (counts.get(text) ?? 0) + 1);
  return records.filter((record) => {
    const text = textOf(record);
    const left = counts.get(text) ?? 0;
    counts.set(text, left - 1);
    return left <= 0;
  });
}
