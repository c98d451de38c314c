// The contract between a join and a table that it asks for rows by key.
import type { Value, ValueType } from "../schema/values.ts";

/** Gives each key's rows. It may give more than those that equal the key, since the join tests them again. */
export type FindRows = (keys: Value[][], signal: AbortSignal) => Promise<Value[][][]>;

/**
 * Called once in each subtask. `key` has the index of each column to search by, with the type of the values that it is
 * given, which are never NULL. Rows have the values of `columns`. All are in the form of `schema/values.ts`.
 */
export type TableLookup = (key: { index: number; type: ValueType }[], columns: number[]) => FindRows;
