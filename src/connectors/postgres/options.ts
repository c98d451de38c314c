import { badArgument, checkOptionNames, type Duration, type StandardSchema, show } from "../kit/index.ts";

export interface PostgresOptions {
  /** `postgres://user:password@host:5432/database`. Only workers need it, so it may be undefined elsewhere. */
  url: string | undefined;
  /** A table on the search path, or `[schema, table]`. Case matters, and a dot is part of the name. */
  table: string | readonly [schema: string, table: string];
}

export interface PostgresUpsertOptions extends PostgresOptions {
  /** The columns of a unique index. Defaults to the primary key. */
  key?: string | readonly string[];
}

export interface PostgresSourceOptions<T> extends PostgresOptions {
  /** The columns to read. Defaults to all. */
  columns?: readonly string[];
  /** How many rows make a split. Defaults to 100,000. */
  rowsPerSplit?: number;
  /** Checks each row, and may change it. */
  schema?: StandardSchema<T>;
  /** What to do for a row that is too large or fails `schema`. Defaults to `"fail"`. */
  onBadRecord?: "fail" | "skip";
}

export interface PostgresLookupOptions extends PostgresOptions {
  /** The columns to search by. Defaults to the primary key. */
  key?: string | readonly string[];
  /** The columns to write. Defaults to all. */
  columns?: readonly string[];
  /** How long an answer is kept, also that there is no row. Defaults to a minute. */
  cacheFor?: Duration;
  /** How many answers are kept. Defaults to 10,000. */
  cacheSize?: number;
}

export const MAX_RECORD_BYTES = 16 * 2 ** 20;
export const TOO_LARGE = `is larger than ${MAX_RECORD_BYTES / 2 ** 20} MiB`;

/** The server would cut a longer name short, and so might find another table. */
const MAX_NAME_BYTES = 63;

export function namesOf(given: string | readonly string[], what: string): string[] {
  const names: unknown[] = Array.isArray(given) ? given : [given];
  const isName = (name: unknown): name is string =>
    typeof name === "string" && name !== "" && !name.includes("\0") && Buffer.byteLength(name) <= MAX_NAME_BYTES;
  if (names.length > 0 && names.every(isName) && new Set(names).size === names.length) return [...names];
  throw badArgument(`${what} is ${show(given)}.`, `Give different names of 1 to ${MAX_NAME_BYTES} bytes.`);
}

export function tableNameOf(given: PostgresOptions["table"], owner: string): string[] {
  const parts = [given].flat();
  if (parts.length === 1 || parts.length === 2) return parts.flatMap((part) => namesOf([part], `table of ${owner}`));
  throw badArgument(`table of ${owner} is ${show(given)}.`, "Give a name, or [schema, table].");
}

export function checkOptions(owner: string, options: unknown, own: string[]): void {
  // The usual message would show it, and it is likely a URL with a password.
  if (typeof options === "string") throw badArgument(`${owner} was given text.`, "Pass { url, table }.");
  checkOptionNames(owner, options, ["url", "table", ...own]);
}
