import { expect, test } from "vitest";
import { checkTable } from "./registry.ts";

test.each([
  [{ pth: "a", format: "csv" }, "A table has no option 'pth'.", "Did you mean 'path'?"],
  [{ path: "a", format: "xml" }, "The option 'format' cannot be 'xml'.", "Give 'csv', 'json' or 'parquet'."],
  [{ format: "csv" }, "The table has no 'path'.", expect.stringContaining("'path' = '…'")],
])("a table with the options %j is refused", (options, message, fix) => {
  expect(() => checkTable({ columns: [], options: { connector: "filesystem", ...options } })).toThrow(
    expect.objectContaining({ code: "SQL_BAD_TABLE", message, fix }),
  );
});
