// Builds the query that the source and lookups read rows with.
import { MAX_RECORD_BYTES } from "./options.ts";
import { type Column, quote } from "./table.ts";

const SMALL = /^(bool|int\d|float\d|date|timestamp(tz)?|uuid)$/;

/**
 * SQL for `columns`, the size of the row, and `key`, for the rows of `from`. The values of a row that is too large stay
 * on the server. If keys can repeat, their rows come in the order in which they are stored.
 */
export function selectOf(columns: Column[], key: Column[], from: string, keysRepeat = false): string {
  const sizes = columns
    .filter(({ kind, isArray }) => isArray || !SMALL.test(kind))
    .map(({ name }) => `coalesce(octet_length(${quote(name)}::text), 0)`);
  const inner = [...columns, ...key].map(({ name }, index) => `source.${quote(name)} AS "#${index}"`);
  const values = columns.map((_, index) => `CASE WHEN size <= ${MAX_RECORD_BYTES} THEN "#${index}" END`);
  const keys = key.map((_, index) => `"#${columns.length + index}"`);
  if (keysRepeat) inner.push("source.tableoid AS origin", "source.ctid AS place");
  return `SELECT ${[...values, "size", ...keys]}
    FROM (SELECT ${inner}, ${["0::bigint", ...sizes].join(" + ")} AS size FROM ${from}) page
    ORDER BY ${keysRepeat ? [...keys, "origin", "place"] : keys}`;
}
