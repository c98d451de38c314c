import { type Column, type LogicalType, STRING_TYPE, typeText } from "../../schema/types.ts";
import { rowJson } from "./values.ts";

/** A result that is known without running a query. `rows` is the JSON of its rows, joined by commas. */
export interface ReadyResult {
  columns: Column[];
  rows: string;
}

export function textResult(names: readonly string[], rows: readonly (readonly unknown[])[]): ReadyResult {
  const typeOf = (index: number): LogicalType =>
    typeof rows[0]?.[index] === "boolean" ? { type: "BOOLEAN", nullable: true } : STRING_TYPE;
  return {
    columns: names.map((name, index) => ({ name, logicalType: typeOf(index), comment: null })),
    rows: rows.map(rowJson).join(),
  };
}

/** Columns in the layout of Flink's DESCRIBE. */
export function describeColumns(columns: readonly Column[]): ReadyResult {
  const rows = columns.map(({ name, logicalType, comment }) => [
    name,
    typeText(logicalType),
    logicalType.nullable,
    null,
    null,
    null,
    comment,
  ]);
  const width = columns.some(({ comment }) => comment !== null) ? 7 : 6;
  const names = ["name", "type", "null", "key", "extras", "watermark", "comment"];
  return textResult(
    names.slice(0, width),
    rows.map((row) => row.slice(0, width)),
  );
}
