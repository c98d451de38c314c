// Which declared tables a short query can read and write, and the query that stands for one.
import { MillraceError } from "../../base/errors.ts";
import type { DeclaredTable } from "../../schema/declared-table.ts";
import { duckTypeText } from "../syntax/data-types.ts";
import { quoteName } from "../syntax/quoting.ts";
import { fileTable, type Surroundings } from "./files/file-tables.ts";
import { readingOfTable, type Table } from "./files/reading.ts";

const AS_A_JOB = "Put the statements in a file, and run it as a continuous query: millrace run job.sql.";

/** A query that is only checked or described needs no more than the columns, so it may name any table. */
export async function tableQuery(table: Table, around: Surroundings): Promise<string> {
  const { columns, computed = [], options } = table;
  const obstacle = obstacleTo(table) ?? ("source.monitor-interval" in options ? "never ends" : undefined);
  if (obstacle && around.withRows) {
    const readable = options.connector !== "print" && options.connector !== "blackhole";
    throw new MillraceError("SQL_NOT_SUPPORTED", {
      message: `It ${obstacle}, so a short query cannot read it.`,
      fix: readable ? AS_A_JOB : "Such a table is only written to.",
    });
  }
  const nulls = columns.map(({ name, logicalType }) => `NULL::${duckTypeText(logicalType)} AS ${quoteName(name)}`);
  const stored = obstacle ? `SELECT ${nulls} WHERE false` : (await fileTable(readingOfTable(table), around)).sql;
  if (computed.length === 0) return stored;
  const list = columns.map(({ name }) => quoteName(name));
  for (const { name, expression, position } of computed)
    list.splice(position, 0, `(${expression}) AS ${quoteName(name)}`);
  return `SELECT ${list} FROM (${stored})`;
}

export function assertInsertable(table: Table): void {
  const obstacle = obstacleTo(table) ?? (table.partitionBy && "has PARTITIONED BY");
  if (!obstacle) return;
  throw new MillraceError("SQL_NOT_SUPPORTED", {
    message: `The table ${table.name} ${obstacle}, so a short INSERT cannot write to it.`,
    fix: table.options.connector === "datagen" ? "Such a table is only read." : AS_A_JOB,
  });
}

function obstacleTo({ options: { connector, format }, metadata }: DeclaredTable): string | undefined {
  if (connector !== "filesystem") return `has the connector '${connector}'`;
  if (format === "raw" || format === "debezium-json") return `has the format '${format}'`;
  return metadata && "has METADATA columns";
}
