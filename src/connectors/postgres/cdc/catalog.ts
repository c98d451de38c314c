// What the server's catalog says of the captured tables. The log tells of no change to it, so it is looked at ahead of
// every checkpoint.
import { matchNames } from "../../../schema/names.ts";
import { type CapturedTable, MillraceError } from "../../kit/index.ts";
import { assertHolds } from "../column-values.ts";
import type { Query } from "../database.ts";
import { columnsOf, describeTable, quote } from "../table.ts";
import { type CaptureOptions, declaredOf } from "./options.ts";

/** A table that holds rows: a captured one, or one of its partitions or heirs. Plain data. */
export interface Part {
  /** The index of the captured table. */
  table: number;
  oid: number;
  name: string;
  /** Whether the captured table has other parts, so that keys must name theirs. */
  isShared: boolean;
  /** The columns by which the log names a row. */
  key: string[];
  /** Whether two rows may have one key within a transaction. The log then has the whole old row. */
  deferrable: boolean;
  /** By declared column. */
  columns: { name: string; kind: string }[];
}

/** A captured table as a job found it when it began. Plain data. */
export interface Root {
  declared: string;
  oid: number;
  name: string;
  isShared: boolean;
  columns: Part["columns"];
}

/** What a relation is like. Plain data. */
export interface Facts {
  oid: number;
  name: string;
  kind: string;
  persistence: string;
  identity: string;
  /** The columns of its replica identity's index, or else of its primary key. */
  key: string[] | null;
  deferrable: boolean;
  file: number;
  /** The transaction that made it a partition or heir. */
  attached: string | null;
  columns: Record<string, ColumnFacts | undefined>;
}

export interface ColumnFacts {
  number: number;
  type: string;
  typeOid: number;
  /** The last transaction that altered it. */
  altered: string;
  generated: boolean;
  /** An enum's labels, by their oids. */
  labels: Record<string, string> | null;
}

const FAMILY = `
  WITH RECURSIVE family(oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)
  SELECT json_build_object('oid', c.oid::int8, 'name', json_build_array(n.nspname, c.relname), 'kind', relkind,
    'persistence', relpersistence, 'identity', relreplident, 'file', relfilenode::int8,
    'key', k.names, 'deferrable', NOT coalesce(i.indimmediate, true),
    'attached', (SELECT min(xmin::text) FROM pg_inherits WHERE inhrelid = c.oid AND c.oid <> $1),
    'columns', (SELECT coalesce(json_object_agg(attname, json_build_object('number', attnum,
        'type', format_type(atttypid, atttypmod), 'typeOid', atttypid::int8, 'altered', a.xmin::text, 'generated', attgenerated <> '',
        'labels', (SELECT json_object_agg(e.oid, enumlabel) FROM pg_enum e WHERE enumtypid IN (t.oid, t.typelem, t.typbasetype)))), '{}')
      FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
      WHERE attrelid = c.oid AND NOT attisdropped AND (attname = ANY ($2) OR attname = ANY (k.names))))
  FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_index i ON indrelid = c.oid AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END,
    LATERAL (SELECT array_agg(attname ORDER BY place) AS names
      FROM unnest(i.indkey) WITH ORDINALITY used(attnum, place) JOIN pg_attribute USING (attnum)
      WHERE attrelid = c.oid AND place <= i.indnkeyatts) k
  ORDER BY c.oid <> $1, c.oid`;

/** The captured table comes first, unless it is gone. */
export async function familyOf(query: Query, { oid, columns }: Pick<Root, "oid" | "columns">): Promise<Facts[]> {
  const rows = await query(FAMILY, [oid, columns.map(({ name }) => name)]);
  return rows.map(([json]) => JSON.parse(json as string)).map((facts) => ({ ...facts, name: quote(...facts.name) }));
}

export function partsOf(roots: readonly Root[], families: readonly Facts[][]): Part[] {
  return roots.flatMap(({ isShared, columns }, table) =>
    families[table]
      .filter(({ kind }) => kind === "r")
      .map(({ oid, name, key, deferrable }) => ({
        table,
        oid,
        name,
        isShared,
        deferrable,
        key: key as string[],
        columns,
      })),
  );
}

/** Refuses a table that cannot be captured. */
export async function findRoot(query: Query, table: CapturedTable<CaptureOptions>): Promise<[Root, Facts[]]> {
  const described = await describeTable(query, table.options.table, ["SELECT"]);
  const declared = table.columns.map(({ name }) => name);
  const names = matchNames(declared, [...described.columns.keys()]).map((name, at) => name ?? declared[at]);
  const own = columnsOf(described, names);
  for (const [at, column] of own.entries()) assertHolds(described.quoted, column, table.columns[at]);
  const columns = own.map(({ name, kind }) => ({ name, kind }));
  const family = await familyOf(query, { oid: described.oid, columns });
  const isShared = family.length > 1 || family[0].kind === "p";
  for (const facts of family) {
    assertPublishable(facts);
    await assertRights(query, facts, Object.keys(facts.columns));
  }
  return [{ declared: declaredOf(table), oid: described.oid, name: described.quoted, isShared, columns }, family];
}

export function assertPublishable({ name, kind, persistence, identity, key, deferrable, columns }: Facts): void {
  const refused = (cause: string, fix: string, code = "POSTGRES_CANNOT_CAPTURE"): MillraceError =>
    new MillraceError(code, { message: `${name} cannot be captured: ${cause}.`, fix });
  if (kind !== "r" && kind !== "p")
    throw refused("it is no table, and so has no log", "Capture the tables that it reads.");
  if (persistence !== "p") throw refused("it is not logged", `Run: ALTER TABLE ${name} SET LOGGED`);
  const generated = Object.keys(columns).find((column) => columns[column]?.generated);
  if (generated !== undefined)
    throw refused(
      `the log leaves out its generated column ${quote(generated)}`,
      "Leave the column out, and compute it in the query.",
    );
  if (kind === "p") return;
  if (identity === "n" || (identity === "i" && !key))
    throw refused("it has no replica identity", `Run: ALTER TABLE ${name} REPLICA IDENTITY DEFAULT`, "POSTGRES_NO_KEY");
  if (!key) throw refused("it has no primary key", `Run: ALTER TABLE ${name} ADD PRIMARY KEY (…)`, "POSTGRES_NO_KEY");
  if (deferrable && identity !== "f")
    throw refused(
      "its primary key is deferrable, and so is no replica identity",
      `Run: ALTER TABLE ${name} REPLICA IDENTITY FULL`,
      "POSTGRES_NO_KEY",
    );
}

async function assertRights(query: Query, { oid, name, kind }: Facts, columns: string[]): Promise<void> {
  const [[user, owner, owns, reads, hides]] = (await query(
    `SELECT current_user, pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE'),
      (SELECT bool_and(has_column_privilege(c.oid, name, 'SELECT')) FROM unnest($2::text[]) name), row_security_active(c.oid)
    FROM pg_class c WHERE oid = $1`,
    [oid, columns],
  )) as string[][];
  const denied = (cause: string, statement: string): MillraceError =>
    new MillraceError("POSTGRES_DENIED", { message: `The user ${quote(user)} ${cause}.`, fix: `Run: ${statement}` });
  if (owns !== "t") throw denied(`must own ${name} to publish it`, `GRANT ${quote(owner)} TO ${quote(user)}`);
  if (reads !== "t" && kind === "r") throw denied(`may not read ${name}`, `GRANT SELECT ON ${name} TO ${quote(user)}`);
  if (hides === "t")
    throw denied(`sees only some rows of ${name}, while the log has all`, `ALTER ROLE ${quote(user)} BYPASSRLS`);
}
