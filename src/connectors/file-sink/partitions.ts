import { MillraceError, plainResult, show, toEventTime } from "../kit/index.ts";
import type { FileSinkOptions } from "./options.ts";

/** What Hive, Spark and DuckDB read as null. */
const NULL = "__HIVE_DEFAULT_PARTITION__";
const LONGEST_NAME = 255;

/** Gives a record's subfolder, with a slash after it. Undefined if the output has none. */
export function partitioner({
  partitionBy,
  partitionByTime,
}: FileSinkOptions): ((record: unknown) => string) | undefined {
  if (partitionBy === undefined && partitionByTime === undefined) return undefined;
  const valuesOf = (record: unknown): [string, unknown][] => {
    if (typeof partitionBy !== "function")
      return [partitionBy ?? []].flat().map((name) => [name, (record as Record<string, unknown> | null)?.[name]]);
    const values = plainResult(partitionBy(record), "partitionBy");
    if (typeof values === "object" && values !== null) return Object.entries(values);
    throw badPartition(
      `partitionBy returned ${show(values)}.`,
      "Return names and values, such as { country: record.country }.",
    );
  };
  const timeOf = (record: unknown): [string, string][] => {
    if (!partitionByTime) return [];
    const [date, clock] = new Date(toEventTime(partitionByTime.of(record))).toISOString().split("T");
    if (partitionByTime.every === "month") return [["month", date.slice(0, -3)]];
    return partitionByTime.every === "day"
      ? [["date", date]]
      : [
          ["date", date],
          ["hour", clock.slice(0, 2)],
        ];
  };
  return (record) =>
    [...timeOf(record), ...valuesOf(record)].map(([name, value]) => `${folderName(name, value, record)}/`).join("");
}

/** It always has a name and `=` ahead of the value, and no slash. So no value can lead out of the folder, or hide it. */
function folderName(name: string, value: unknown, record: unknown): string {
  const text =
    value instanceof Date
      ? value.toISOString()
      : /^(string|number|bigint|boolean)$/.test(typeof value)
        ? String(value)
        : undefined;
  if (text === undefined && value !== null) {
    throw badPartition(
      `The partition "${name}" of ${show(record)} is ${show(value)}.`,
      "Check the field's name. Give text, a number, a boolean, a Date or null.",
    );
  }
  const folder = `${escaped(name).replace(/^[._]/, percent)}=${text === undefined ? NULL : escaped(text).replace(/^_(?=_HIVE)|\.$/, percent)}`;
  if (folder.length <= LONGEST_NAME) return folder;
  throw badPartition(
    `The partition "${name}" is ${show(value)}, which is too long for a folder's name.`,
    "Partition by something shorter.",
  );
}

function escaped(text: string): string {
  return text.replace(/[^\w.-]+/g, percent);
}

function percent(text: string): string {
  return Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");
}

function badPartition(message: string, fix: string): MillraceError {
  return new MillraceError("BAD_PARTITION", { message, fix });
}
