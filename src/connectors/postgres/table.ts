// Describes a table from the server's catalog.

import { MillraceError, nearest } from "../kit/index.ts";
import type { Query } from "./database.ts";

export interface Column {
  name: string;
  /** The column's type, as the server writes it in SQL, with its length or precision. */
  type: string;
  /** As `type`, of the domain beneath it if it is one. */
  baseType: string;
  /** The built-in type beneath domains and an array, such as `int8`. */
  kind: string;
  isArray: boolean;
  notNull: boolean;
  hasDefault: boolean;
  isDomain: boolean;
  /** `GENERATED ALWAYS`: the server takes no value for it. */
  isGenerated: boolean;
}

export interface Table {
  oid: number;
  name: [schema: string, table: string];
  quoted: string;
  columns: Map<string, Column>;
  primaryKey: string[];
  /** Also a foreign table: its rows are kept in another, whose defaults apply. */
  isView: boolean;
  /** Other tables inherit from it. Unlike partitions, they are outside its unique indexes. */
  hasHeirs: boolean;
}

const TABLE = `
  SELECT c.oid, n.nspname, c.relname, current_user,
    (SELECT string_agg(p, ' and ') FROM unnest($2::text[]) p WHERE NOT has_any_column_privilege(c.oid, p)),
    (SELECT json_agg(a.attname ORDER BY k.n)
      FROM pg_constraint p, unnest(p.conkey) WITH ORDINALITY k(attnum, n), pg_attribute a
      WHERE p.conrelid = c.oid AND p.contype = 'p' AND a.attrelid = c.oid AND a.attnum = k.attnum),
    c.relkind IN ('v', 'f'), c.relkind = 'r' AND c.relhassubclass
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)`;

const COLUMNS = `
  WITH RECURSIVE walk(attnum, type, is_array, not_null, depth) AS (
    SELECT attnum, atttypid, false, attnotnull, 0 FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, is_array OR t.typtype <> 'd',
      not_null OR (t.typnotnull AND NOT is_array), depth + 1
    FROM walk JOIN pg_type t ON t.oid = walk.type
    WHERE t.typtype = 'd' OR (NOT is_array AND t.typdelim = ',' AND t.typinput = 'array_in'::regproc))
  SELECT DISTINCT ON (a.attnum) a.attname, format_type(a.atttypid, a.atttypmod),
    CASE own.typtype WHEN 'd' THEN format_type(own.typbasetype, own.typtypmod) ELSE format_type(a.atttypid, a.atttypmod) END,
    CASE t.typnamespace WHEN 'pg_catalog'::regnamespace THEN t.typname ELSE '' END,
    is_array, not_null, a.atthasdef OR a.attidentity <> '' OR own.typdefault IS NOT NULL, own.typtype = 'd',
    a.attidentity = 'a' OR a.attgenerated <> ''
  FROM walk JOIN pg_type t ON t.oid = walk.type JOIN pg_attribute a ON a.attrelid = $1 AND a.attnum = walk.attnum
    JOIN pg_type own ON own.oid = a.atttypid
  ORDER BY a.attnum, depth DESC`;

export function quote(...parts: string[]): string {
  return parts.map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
}

/** For a statement that takes no parameters. */
export function literal(text: string): string {
  return `E'${text.replace(/['\\]/g, "$&$&")}'`;
}

export function listOf(columns: Column[]): string {
  return columns.map(({ name }) => quote(name)).join(", ");
}

export async function describeTable(query: Query, name: string[], privileges: string[]): Promise<Table> {
  const [found] = await query(TABLE, [quote(...name), privileges]);
  if (!found) {
    throw new MillraceError("POSTGRES_NOT_FOUND", {
      message: `PostgreSQL has no table ${quote(...name)} that this user can see.`,
      fix: 'Create it, or correct the name. Case matters, and a table of another schema is ["schema", "table"].',
    });
  }
  const [oid, schema, table, user, lacking, primaryKey, isView, hasHeirs] = found as string[];
  const quoted = quote(schema, table);
  if (lacking) {
    throw new MillraceError("POSTGRES_DENIED", {
      message: `The user ${quote(user)} lacks the permission ${lacking} on table ${quoted}.`,
      fix: `Run: GRANT ${privileges.join(", ")} ON ${quoted} TO ${quote(user)}`,
    });
  }
  const columns = new Map<string, Column>();
  for (const [column, type, baseType, kind, ...flags] of (await query(COLUMNS, [oid])) as string[][]) {
    const [isArray, notNull, hasDefault, isDomain, isGenerated] = flags.map((flag) => flag === "t");
    columns.set(column, { name: column, type, baseType, kind, isArray, notNull, hasDefault, isDomain, isGenerated });
  }
  return {
    oid: Number(oid),
    name: [schema, table],
    quoted,
    columns,
    primaryKey: JSON.parse(primaryKey ?? "[]"),
    isView: isView === "t",
    hasHeirs: hasHeirs === "t",
  };
}

export function columnsOf(table: Table, names: string[] = [...table.columns.keys()]): Column[] {
  return names.map((name) => {
    const column = table.columns.get(name);
    if (column) return column;
    throw new MillraceError("POSTGRES_NOT_FOUND", {
      message: `Table ${table.quoted} has no column ${JSON.stringify(name.slice(0, 100))}.`,
      fix: `Did you mean "${nearest(name.slice(0, 100), [...table.columns.keys()])}"? Add the column, or rename or drop the field.`,
    });
  });
}

export function keyOf(table: Table, given: string[] | undefined, fix: string): Column[] {
  const names = given ?? table.primaryKey;
  if (names.length > 0) return columnsOf(table, names);
  throw new MillraceError("POSTGRES_NO_KEY", { message: `Table ${table.quoted} has no primary key.`, fix });
}
