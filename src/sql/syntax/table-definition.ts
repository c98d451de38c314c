import { checkTable } from "../../connectors/registry.ts";
import type { TableDefinition } from "../../protocol/sql.ts";
import type { Column } from "../../schema/types.ts";
import type { Cursor } from "./cursor.ts";
import { parseType } from "./data-types.ts";
import { notSupported, streamingNotSupported } from "./not-supported.ts";

/** Reads what follows the name in CREATE TABLE. */
export function parseTableDefinition(cursor: Cursor): TableDefinition {
  const unsupported = (): void => {
    if (cursor.sees("AS") || cursor.sees("LIKE"))
      throw notSupported("CREATE TABLE with AS or LIKE", "List the columns, and then INSERT INTO the table.");
    if (cursor.sees("PARTITIONED"))
      throw notSupported(
        "PARTITIONED BY",
        "Leave it out. A table reads the columns that it declares from folders such as city=Oslo.",
      );
  };
  unsupported();
  cursor.expect("(");
  const names = new Set<string>();
  const columns = cursor.list(() => parseColumn(cursor, names)).flat();
  if (columns.length === 0) throw cursor.error("A table needs a column.", -1);
  if (cursor.accept("COMMENT")) cursor.string("a comment");
  unsupported();
  cursor.expect("WITH (");
  const options = new Map<string, string>();
  cursor.list(() => {
    const key = cursor.string("an option");
    if (options.has(key)) throw cursor.error(`The option '${key}' is given twice.`, -1);
    cursor.expect("=");
    options.set(key, cursor.string("its value"));
  });
  unsupported();
  const table = { columns, options: Object.fromEntries(options) };
  checkTable(table);
  return { kind: "table", ...table };
}

/** None for a constraint, which Flink does not enforce either. */
function parseColumn(cursor: Cursor, names: Set<string>): Column[] {
  if (cursor.sees("WATERMARK FOR")) throw streamingNotSupported("WATERMARK");
  if (cursor.accept("CONSTRAINT")) cursor.name();
  if (cursor.accept("PRIMARY KEY (")) {
    cursor.list(() => cursor.name());
    cursor.expect("NOT ENFORCED");
    return [];
  }
  const name = cursor.name("a column's name");
  if (names.has(name.toLowerCase())) throw cursor.error(`The column ${name} is declared twice.`, -1);
  names.add(name.toLowerCase());
  if (cursor.sees("AS PROCTIME")) throw streamingNotSupported("PROCTIME");
  if (cursor.sees("AS")) throw notSupported("A computed column", "Compute it in a view.");
  const logicalType = parseType(cursor);
  if (cursor.sees("METADATA")) throw notSupported("A metadata column");
  cursor.accept("PRIMARY KEY NOT ENFORCED");
  return [{ name, logicalType, comment: cursor.accept("COMMENT") ? cursor.string("a comment") : null }];
}
