// What a captured table is told, from a job or from SQL.
import type { CapturedTable } from "../../kit/index.ts";

export interface CaptureOptions {
  url: string | undefined;
  /** The table's name, after that of its schema if that is given. */
  table: string[];
  /** Whether the input ends once the snapshot is consistent. */
  once: boolean;
  slot?: string;
  warnBytes?: number;
}

export const SLOT_NAME = /^[a-z\d_]{1,63}$/;

/** Names a captured table in checkpoints. */
export function declaredOf({ name, options }: CapturedTable<CaptureOptions>): string {
  return `${name} (${options.table.join(".")})`;
}
