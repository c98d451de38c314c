// A table's declaration, as SHOW CREATE TABLE and DESCRIBE give it back.
import { maskedOption } from "../../base/mask.ts";
import type { DeclaredTable } from "../../schema/declared-table.ts";
import { type Column, typeText } from "../../schema/types.ts";
import { type ReadyResult, textResult } from "../results/ready-result.ts";
import { backquote, quoteText } from "../syntax/quoting.ts";

type Computed = NonNullable<DeclaredTable["computed"]>[number];

const UNITS: [name: string, ms: number][] = [
  ["DAY", 86_400_000],
  ["HOUR", 3_600_000],
  ["MINUTE", 60_000],
];

/** What follows the table's name. */
export function tableText(table: DeclaredTable): string {
  const { key, partitionBy, watermark } = table;
  const elements = inOrder(table).map((column) => {
    if ("expression" in column) return `${backquote(column.name)} AS ${column.expression}`;
    const { name, logicalType, comment } = column;
    const notes = [!logicalType.nullable && "NOT NULL", metadataText(table, name)];
    if (comment !== null) notes.push(`COMMENT ${quoteText(comment)}`);
    return [backquote(name), typeText(logicalType), ...notes.filter(Boolean)].join(" ");
  });
  if (watermark) elements.push(`WATERMARK FOR ${backquote(watermark.column)} AS ${watermarkText(watermark)}`);
  if (key) elements.push(`PRIMARY KEY (${key.map(backquote).join(", ")}) NOT ENFORCED`);
  const partitions = partitionBy ? ` PARTITIONED BY (${partitionBy.map(backquote).join(", ")})` : "";
  const options = Object.entries(table.options).map(
    ([name, value]) => `${quoteText(name)} = ${quoteText(maskedOption(name, value))}`,
  );
  return `(\n  ${elements.join(",\n  ")}\n)${partitions} WITH (\n  ${options.join(",\n  ")}\n)`;
}

/** In the layout of Flink's DESCRIBE. A computed column has its type only in a query. */
export function describeTable(table: DeclaredTable): ReadyResult {
  const { key, watermark, columns } = table;
  const rows = inOrder(table).map((column) => {
    const { name } = column;
    const timed = watermark?.column === name ? watermarkText(watermark) : null;
    if ("expression" in column) return [name, null, true, null, `AS ${column.expression}`, timed, null];
    const { logicalType, comment } = column;
    const keyed = key?.includes(name) ? `PRI(${key.join(", ")})` : null;
    return [name, typeText(logicalType), logicalType.nullable, keyed, metadataText(table, name), timed, comment];
  });
  const width = columns.some(({ comment }) => comment !== null) ? 7 : 6;
  return textResult(
    ["name", "type", "null", "key", "extras", "watermark", "comment"].slice(0, width),
    rows.map((row) => row.slice(0, width)),
  );
}

function inOrder({ columns, computed = [] }: DeclaredTable): (Column | Computed)[] {
  const all: (Column | Computed)[] = [...columns];
  for (const column of computed) all.splice(column.position, 0, column);
  return all;
}

function metadataText({ metadata }: DeclaredTable, name: string): string | null {
  const found = metadata?.find(({ column }) => column === name);
  if (!found) return null;
  return `METADATA${found.key === name ? "" : ` FROM ${quoteText(found.key)}`}${found.virtual ? " VIRTUAL" : ""}`;
}

function watermarkText({ column, delayMs }: NonNullable<DeclaredTable["watermark"]>): string {
  if (delayMs === 0) return backquote(column);
  const [unit, ms] = UNITS.find(([, length]) => delayMs % length === 0) ?? ["SECOND", 1_000];
  return `${backquote(column)} - INTERVAL '${delayMs / ms}' ${unit}`;
}
