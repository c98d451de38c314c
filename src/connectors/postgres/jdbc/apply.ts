// The statements that add up a checkpoint's staged changes and apply them to their table, all within the server.
import { MillraceError, printable } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import { fieldsOf, typedRows } from "../rows.ts";
import { type Column, listOf, quote } from "../table.ts";
import type { Target } from "./target.ts";

/** The last field of a staged row: 1 for an insert and -1 for a delete. */
export const WEIGHT: Column = {
  name: "",
  type: "int",
  baseType: "int",
  kind: "int4",
  isArray: false,
  notNull: true,
  hasDefault: false,
  isDomain: false,
  isGenerated: false,
};

/** A temporary table gives the planner the true number of changes, which may be one or millions. */
const NET = "pg_temp.millrace_net";
/** Types whose `=` holds between equal values and no others. Any other is compared as text. */
const COMPARABLE = /^(bool|int\d|float\d|numeric|date|time|timestamp(tz)?|uuid|bytea)$/;
const SHOWN_CHARACTERS = 200;

/** Digests and whole rows are compared as text, which must not depend on the server's settings. */
export const SETTINGS = `SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;
  SET LOCAL bytea_output = hex; SET LOCAL jit = off; SET CONSTRAINTS ALL DEFERRED;
  SELECT set_config('work_mem', '32MB', true) WHERE pg_size_bytes(current_setting('work_mem')) < 32 * 2 ^ 20`;

export interface Applied {
  /** What the changes add to the table's digest. For a replacement, the whole digest. */
  digest: bigint;
  /** How many rows were to be deleted, and were not there. */
  missing: number;
}

/** Names the columns of one side of a statement. */
type Side = (column: Column) => string;

const inTable: Side = ({ name }) => `t.${quote(name)}`;

function netSide({ columns }: Target, prefix = "n."): Side {
  return (column) => `${prefix}"${columns.indexOf(column)}"`;
}

/** A text that is equal for equal values, NULLs too. Adding 0 takes the sign off a zero. */
function textOf(columns: Column[], side: Side): string {
  const values = columns.map((own) => (/^float/.test(own.kind) && !own.isArray ? `${side(own)} + 0` : side(own)));
  return `ROW(${values})::text COLLATE "C"`;
}

function hashOf({ columns, key }: Target, side: Side): string {
  return `hashtextextended(${textOf(key.length > 0 ? key : columns, side)}, 0)::numeric`;
}

export async function digestOf(query: Query, target: Target): Promise<string> {
  const [[digest]] = await query(`SELECT coalesce(sum(${hashOf(target, inTable)}), 0) FROM ${target.table.quoted} t`);
  return digest as string;
}

/** `parts` is a query for the `rows` of staged parts. With `replace`, they are all that the table is to hold. */
export async function applyChanges(query: Query, target: Target, parts: string, replace: boolean): Promise<Applied> {
  const { table, columns, key, changing } = target;
  const fields = fieldsOf(columns);
  const staged = `FROM (${parts}) part, LATERAL ${typedRows([...columns, WEIGHT], "part.rows")}`;
  if (key.length === 0 && !changing && !replace) {
    await query(`INSERT INTO ${table.quoted} (${listOf(columns)}) SELECT ${fields} ${staged}`);
    return { digest: 0n, missing: 0 };
  }
  const changes = `SELECT ${fields}, "${columns.length}" AS weight ${staged}`;
  return key.length > 0 ? applyByKey(query, target, changes, replace) : applyByRow(query, target, changes, replace);
}

/** Each different row of `changes` with the sum of its weights, unless that is 0. */
function summed({ columns }: Target, changes: string): string {
  const asText = columns.map(({ kind, isArray }) => isArray || !COMPARABLE.test(kind));
  const groups = columns.map((_, at) => (asText[at] ? `"${at}"::text COLLATE "C" AS "${at}"` : `"${at}"`));
  const values = columns.map(({ type }, at) =>
    asText[at] ? `("${at}" COLLATE "default")::${type} AS "${at}"` : `"${at}"`,
  );
  return `SELECT ${values}, weight FROM (SELECT ${groups}, sum(weight) AS weight FROM (${changes}) changes
    GROUP BY ${columns.map((_, at) => at + 1)} HAVING sum(weight) <> 0) groups`;
}

async function fillNet(query: Query, select: string, joinedBy: string[]): Promise<void> {
  await query(`CREATE TEMPORARY TABLE ${NET} ON COMMIT DROP AS ${select}; ANALYZE ${NET} (${joinedBy})`);
}

async function applyByKey(query: Query, target: Target, changes: string, replace: boolean): Promise<Applied> {
  const { table, columns, key } = target;
  const inNet = netSide(target);
  const keys = key.map(netSide(target, ""));
  // Each key gets one row, which has its new values if there are any.
  await fillNet(
    query,
    `SELECT DISTINCT ON (${keys}) ${fieldsOf(columns)}, sum(greatest(weight, 0)::int) OVER same AS added,
      bool_or(weight < 0) OVER same AS removed
    FROM (${target.changing ? summed(target, changes) : changes}) summed
    WINDOW same AS (PARTITION BY ${keys} ORDER BY weight DESC ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
    ORDER BY ${keys}, weight DESC`,
    [...keys, "added", "removed"],
  );
  const keyText = `ROW(${key.map(inNet)})::text`;
  const [[repeated, digest, ...counts]] = await query(
    `SELECT min(${keyText}) FILTER (WHERE added > 1),
      coalesce(sum(${hashOf(target, inNet)} * ((added > 0)::int - (removed AND NOT ${replace})::int)), 0),
      count(*) FILTER (WHERE added = 0), count(*) FILTER (WHERE added > 0 AND removed),
      count(*) FILTER (WHERE NOT removed) FROM ${NET} n`,
  );
  if (repeated !== null) throw repeatedKey(target, repeated, "The result has several rows");
  const [deletes, updates, inserts] = counts.map(Number);
  const same = key.map((column) => `${inTable(column)} = ${inNet(column)}`).join(" AND ");
  if (inserts > 0 && !replace) {
    const [[taken]] = await query(
      `SELECT min(${keyText}) FROM ${NET} n JOIN ${table.quoted} t ON ${same} WHERE NOT removed`,
    );
    if (taken !== null) throw repeatedKey(target, taken, "The table has a row, and the result adds a second,");
  }
  if (replace && !table.isView && key.map(({ name }) => name).join() !== table.primaryKey.join()) {
    await query(
      `DELETE FROM ${table.quoted} t USING (SELECT tableoid AS origin, ctid AS place,
        row_number() OVER (PARTITION BY ${listOf(key)}) AS copy FROM ${table.quoted}) copies
      WHERE copy > 1 AND t.tableoid = origin AND t.ctid = place`,
    );
  }
  const others = columns.filter((column) => !key.includes(column));
  const deleted = await inOneStatement(query, [
    replace
      ? `DELETE FROM ${table.quoted} t WHERE NOT EXISTS (SELECT FROM ${NET} n WHERE ${same} AND n.added > 0)`
      : deletes > 0 && `DELETE FROM ${table.quoted} t USING ${NET} n WHERE ${same} AND n.added = 0`,
    (replace || updates > 0) &&
      others.length > 0 &&
      `UPDATE ${table.quoted} t SET ${others.map((column) => `${quote(column.name)} = ${inNet(column)}`)}
      FROM ${NET} n WHERE ${same} AND n.added > 0
      AND ${replace ? `${textOf(others, inTable)} <> ${textOf(others, inNet)}` : "n.removed"}`,
    // A row that is to be updated, and that someone has deleted, comes back.
    inserts + updates > 0 &&
      `INSERT INTO ${table.quoted} (${listOf(columns)}) SELECT ${columns.map(inNet)} FROM ${NET} n
      WHERE n.added > 0 AND NOT EXISTS (SELECT FROM ${table.quoted} t WHERE ${same})`,
  ]);
  return { digest: BigInt(digest as string), missing: replace ? 0 : deletes - deleted };
}

async function applyByRow(query: Query, target: Target, changes: string, replace: boolean): Promise<Applied> {
  const { table, columns } = target;
  const inNet = netSide(target);
  // Rows that the table has already cancel out, and so stay as they are.
  const all = replace ? `${changes} UNION ALL SELECT ${listOf(columns)}, -1 FROM ${table.quoted}` : changes;
  await fillNet(query, `SELECT *, ${textOf(columns, inNet)} AS text FROM (${summed(target, all)}) n`, [
    "weight",
    "text",
  ]);
  const [[digest, deletes, inserts]] = (await query(
    `SELECT coalesce(sum(${hashOf(target, inNet)} * weight), 0), sum(greatest(-weight, 0)), max(weight) FROM ${NET} n`,
  )) as string[][];
  // The texts decide. These only let the server use an index.
  const indexed = columns
    .filter(({ notNull, isArray, kind }) => notNull && !isArray && (COMPARABLE.test(kind) || kind === "text"))
    .map((column) => ` AND ${inTable(column)} = ${inNet(column)}`);
  const deleted = await inOneStatement(query, [
    Number(deletes) > 0 &&
      `DELETE FROM ${table.quoted} t USING (
        SELECT t.tableoid AS origin, t.ctid AS place, n.weight + row_number() OVER (PARTITION BY n.text) AS spare
        FROM ${table.quoted} t JOIN ${NET} n ON ${textOf(columns, inTable)} = n.text${indexed.join("")} WHERE n.weight < 0) found
      WHERE found.spare <= 0 AND t.tableoid = found.origin AND t.ctid = found.place`,
    Number(inserts) > 0 &&
      `INSERT INTO ${table.quoted} (${listOf(columns)}) SELECT ${columns.map(inNet)}
      FROM (SELECT *, generate_series(1, weight) FROM ${NET} WHERE weight > 0) n`,
  ]);
  return {
    digest: BigInt(replace ? await digestOf(query, target) : digest),
    missing: replace ? 0 : Number(deletes) - deleted,
  };
}

/**
 * Runs the steps in their order, so that a delete frees a unique value for an insert. As they are one statement, foreign
 * keys are checked after the last. Gives the number of rows of the first.
 */
async function inOneStatement(query: Query, steps: (string | false)[]): Promise<number> {
  const named = steps.flatMap((step, at) => (step ? `millrace_${at} AS (${step} RETURNING 1)` : []));
  if (named.length === 0) return 0;
  const counts = steps.map((step, at) => (step ? `(SELECT count(*) FROM millrace_${at})` : "0"));
  return Number((await query(`WITH ${named} SELECT ${counts}`))[0][0]);
}

function repeatedKey({ table, key }: Target, values: string, what: string): MillraceError {
  return new MillraceError("POSTGRES_DUPLICATE_KEY", {
    message: `${what} with the key (${listOf(key)}) = ${printable(values.slice(0, SHOWN_CHARACTERS))} of ${table.quoted}.`,
    fix: "If that row is not the job's, delete it and resume the job. Otherwise give the result a key that is unique, as with GROUP BY, and start the job afresh.",
  });
}
