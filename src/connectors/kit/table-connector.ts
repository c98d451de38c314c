// What a connector offers to the tables that SQL declares.
import { MillraceError } from "../../base/errors.ts";
import { type Rule, z } from "../../base/known-options.ts";
import type { Column } from "../../schema/types.ts";

export interface DeclaredTable {
  columns: Column[];
  /** The table's options, as `WITH (…)` gives them. */
  options: Record<string, string>;
}

export interface TableConnector {
  /** All that it takes beside `connector`. Any other is an error. */
  options: Record<string, Rule>;
  required: string[];
  /** The required options with values, for a table that lacks one. */
  example: string;
  /** Refuses options that do not go together, or with these columns. */
  check?(table: DeclaredTable): void;
}

/** A table's options are all text. `expected` completes "Give …". */
export function matching(pattern: RegExp, expected: string): Rule {
  return z.string().regex(pattern).describe(expected);
}

export const FLAG: Rule = matching(/^(true|false)$/i, "'true' or 'false'");

export function isOn({ options }: DeclaredTable, key: string): boolean {
  return options[key]?.toLowerCase() === "true";
}

export function badTable(message: string, fix: string): MillraceError {
  return new MillraceError("SQL_BAD_TABLE", { message, fix });
}

export function tableNotSupported(what: string, fix: string): MillraceError {
  return new MillraceError("SQL_NOT_SUPPORTED", { message: `${what} is not supported.`, fix });
}
