// Finds a table and its columns by the names that SQL gives, in which case may not matter.
import { isMillraceError } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import { type Column, describeTable, type Table } from "../table.ts";

export interface TableName {
  /** The table's name, after that of its schema if that is given. */
  table: string[];
  /** Whether a name that is not found as written is tried in small letters, as PostgreSQL folds one without quotes. */
  folds: boolean;
}

export function findTable(query: Query, { table, folds }: TableName, privileges: string[]): Promise<Table> {
  return describeTable(query, table, privileges).catch((error) => {
    const folded = table.map((part) => part.toLowerCase());
    if (!folds || !isMillraceError(error, "POSTGRES_NOT_FOUND") || folded.join() === table.join()) throw error;
    return describeTable(query, folded, privileges);
  });
}

export function findColumn({ columns }: Table, name: string, folds: boolean): Column | undefined {
  return columns.get(name) ?? (folds ? columns.get(name.toLowerCase()) : undefined);
}
