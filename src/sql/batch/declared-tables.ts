// Which declared tables a short query can read and write, and the query that stands for one.
import { MillraceError } from "../../base/errors.ts";
import { bindable, type DeclaredTable } from "../../schema/declared-table.ts";
import { duckTypeText } from "../syntax/data-types.ts";
import { edited } from "../syntax/edits.ts";
import { quoteName } from "../syntax/quoting.ts";
import { fileTable, type Surroundings } from "./files/file-tables.ts";
import { readingOfTable, type Table } from "./files/reading.ts";
import { patternEdits } from "./flink-functions.ts";

/** A query that is only checked or described needs no more than the columns, so it may name any table. */
export async function tableQuery(table: Table, around: Surroundings): Promise<string> {
  const { columns, computed = [] } = table;
  const obstacle = obstacleToReading(table);
  if (obstacle && around.withRows) {
    throw new MillraceError("SQL_NOT_SUPPORTED", {
      message: `It ${obstacle}, so only a query that names it in FROM or JOIN can read it.`,
      fix: "Name it there.",
    });
  }
  const nulls = columns.map(({ name, logicalType }) => `NULL::${duckTypeText(logicalType)} AS ${quoteName(name)}`);
  const stored = obstacle ? `SELECT ${nulls} WHERE false` : (await fileTable(readingOfTable(table), around)).sql;
  if (computed.length === 0) return stored;
  const list = columns.map(({ name }) => quoteName(name));
  for (const { name, expression, position } of computed)
    list.splice(position, 0, `(${edited(bindable(expression), patternEdits(expression)).text}) AS ${quoteName(name)}`);
  return `SELECT ${list} FROM (${stored})`;
}

export function obstacleToReading(table: DeclaredTable): string | undefined {
  return obstacleTo(table) ?? ("source.monitor-interval" in table.options ? "never ends" : undefined);
}

export function obstacleToWriting(table: DeclaredTable): string | undefined {
  return obstacleTo(table) ?? (table.partitionBy && "has PARTITIONED BY");
}

function obstacleTo({ options: { connector, format }, metadata }: DeclaredTable): string | undefined {
  if (connector !== "filesystem") return `has the connector '${connector}'`;
  if (format === "raw" || format === "debezium-json") return `has the format '${format}'`;
  return metadata && "has METADATA columns";
}
