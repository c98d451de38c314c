// A change to a table whose source names rows by their key, and does not say what they were before.
import type { Change, Row } from "./types.ts";
import type { Value } from "./values.ts";

/**
 * The form in which a connector gives such changes. An insert replaces the row of its key, and a delete needs the key
 * alone. A patch is an update that leaves the columns in `kept` as they were, and a clear removes all rows.
 */
export type Upsert = Change | { kind: "patch"; row: Row; kept: string[] } | { kind: "clear" };

export const Op = {
  /** The key has this row from now on. */
  PUT: 0,
  REMOVE: 1,
  /** As PUT, but a value that is undefined stays what it was. The key must have a row. */
  PATCH: 2,
  /** As PATCH, but a key without a row stays so. */
  PATCH_IF_THERE: 3,
  /** As REMOVE, and hands the row to a later CLAIM. In place of values it has a ticket and the key of that claim. */
  HAND_OVER: 4,
  /** As PATCH, with the values of the row that was handed over. Its ticket follows its values. */
  CLAIM: 5,
  /** Removes all rows, or with a key other than null, those whose keys are lists that start with it. */
  CLEAR: 6,
  /** For a key that two rows may have until their transaction ends: one comes, or goes. The transaction's number follows its values. */
  ADD: 7,
  SUBTRACT: 8,
} as const;

export type RowKey = string | number | bigint | boolean | null | (string | number | bigint | boolean | null)[];

/** `table` numbers the tables that share a source. Changes of one key must come in their order. */
export type KeyedChange = [op: number, table: number, key: RowKey, ...values: (Value | undefined)[]];

export const OP = 0;
export const TABLE = 1;
export const KEY = 2;
export const FIRST_VALUE = 3;
