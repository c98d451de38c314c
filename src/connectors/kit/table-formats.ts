// The options of the formats that both files and messages can have.
import { type Column, typeText } from "../../schema/types.ts";
import { badTable, FLAG, matching, type TableConnector } from "./table-connector.ts";

export const MESSAGE_FORMAT_OPTIONS: TableConnector["options"] = {
  "debezium-json.ignore-parse-errors": FLAG,
  "debezium-json.schema-include": FLAG,
  "debezium-json.timestamp-format.standard": matching(/^(SQL|ISO-8601)$/, "'SQL' or 'ISO-8601'"),
  "raw.charset": matching(/^utf-?8$/i, "'UTF-8'"),
};

export function checkRawColumns(columns: Column[]): void {
  if (columns.length === 1 && columns[0].logicalType.type.startsWith("VAR")) return;
  const found = columns.map(({ name, logicalType }) => `${name} ${typeText(logicalType)}`).join(", ");
  throw badTable(
    `The format 'raw' fills one column of STRING or BYTES, but the table has ${found}.`,
    "Declare one, and compute the others from it.",
  );
}
