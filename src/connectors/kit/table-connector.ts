// What a connector offers to the tables that SQL declares.
import { MillraceError } from "../../base/errors.ts";
import type { Column } from "../../schema/types.ts";

export interface DeclaredTable {
  columns: Column[];
  /** The table's options, as `WITH (…)` gives them. */
  options: Record<string, string>;
}

/** `expected` completes "Give …". */
export type TableOption = [values: Pick<RegExp, "test">, expected: string];

export interface TableConnector {
  /** All that it takes beside `connector`. Any other is an error. */
  options: Record<string, TableOption>;
  required: string[];
  /** The required options with values, for a table that lacks one. */
  example: string;
  /** Refuses options that do not go together, or with these columns. */
  check?(table: DeclaredTable): void;
}

export const FLAG: TableOption = [/^(true|false)$/i, "'true' or 'false'"];

export function isOn({ options }: DeclaredTable, key: string): boolean {
  return options[key]?.toLowerCase() === "true";
}

export function badTable(message: string, fix: string): MillraceError {
  return new MillraceError("SQL_BAD_TABLE", { message, fix });
}

export function tableNotSupported(what: string, fix: string): MillraceError {
  return new MillraceError("SQL_NOT_SUPPORTED", { message: `${what} is not supported.`, fix });
}
