// Finds the rows of a 'jdbc' table for a batch of keys, in one query.
import { toJs } from "../../../schema/to-js.ts";
import { scalarText } from "../../../schema/value-text.ts";
import { isFloating, rangeOf, type Value, type ValueType } from "../../../schema/values.ts";
import { type DeclaredTable, MillraceError, show, type TableLookup } from "../../kit/index.ts";
import type { Database, Query } from "../database.ts";
import { Unfit } from "../encode.ts";
import { type Column, quote } from "../table.ts";
import { textWriter } from "./fit.ts";
import { cacheLimitsOf, LookupCache } from "./lookup-cache.ts";
import { findTable } from "./names.ts";
import { BAD_ROW_FIX, columnsFor, valuesReader } from "./reading.ts";
import { tableNameOf } from "./url.ts";

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

interface KeyPart {
  /** What is compared, and the type that the keys are read as. */
  stored: string;
  readAs: string;
  /** Null for a value that the column cannot have. */
  text(value: Value): string | null;
}

interface Search {
  quoted: string;
  parts: KeyPart[];
  sql: string;
  read: ReturnType<typeof valuesReader>;
}

/** Keys are read as a type without a length or precision, which would round them, and that the column's index serves. */
function keyPart(column: Column, type: ValueType): KeyPart {
  const { kind, isArray } = column;
  const stored = `t.${quote(column.name)}`;
  if (isFloating(type)) return { stored, readAs: "float8", text: String };
  if (rangeOf(type)) {
    const readAs = /^(TINYINT|SMALLINT|INTEGER|BIGINT)$/.test(type.id) ? "int8" : "numeric";
    return { stored: kind === "oid" ? `${stored}::int8` : stored, readAs, text: (value) => scalarText(value, type) };
  }
  if (kind === "uuid" && !isArray)
    return { stored, readAs: kind, text: (value) => (UUID.test(value as string) ? (value as string) : null) };
  // Any other column that is declared as text is compared by the text that it is read as.
  const isOwn = type.id !== "VARCHAR" || (!isArray && /^(text|varchar|bpchar)$/.test(kind));
  const [given, write] = [toJs(type), textWriter(isOwn ? column : { ...column, kind: "text" }, type)];
  return {
    stored: isOwn ? stored : `concat(${stored})`,
    readAs: isOwn ? `pg_catalog.${quote(kind)}` : "text",
    text(value) {
      try {
        return write(given(value));
      } catch (error) {
        if (error instanceof Unfit) return null;
        throw error;
      }
    },
  };
}

export function tableLookup(database: Database, declared: DeclaredTable): TableLookup {
  const limits = cacheLimitsOf(declared.options);
  return (key, indexes) => {
    const cache = limits && new LookupCache<Value[]>(limits);
    let known: Search | undefined;

    async function describe(query: Query): Promise<Search> {
      const table = await findTable(query, tableNameOf(declared.options), ["SELECT"]);
      const all = columnsFor(table, declared.columns);
      const columns = indexes.map((index) => all[index]);
      const parts = key.map(({ index, type }) => keyPart(all[index], type));
      const sql = `SELECT ${columns.map(({ name }) => `t.${quote(name)}`)}, k.place
        FROM unnest(${parts.map(({ readAs }, at) => `$${at + 1}::${readAs}[]`)}) WITH ORDINALITY k (${parts.map((_, at) => `k${at}`)}, place)
        JOIN ${table.quoted} t ON ${parts.map(({ stored }, at) => `${stored} = k.k${at}`).join(" AND ")}`;
      const read = valuesReader(
        columns,
        indexes.map((index) => declared.columns[index]),
      );
      return { quoted: table.quoted, parts, sql, read };
    }

    return async (keys, signal) => {
      known ??= await database.transaction("read", signal, describe);
      const { quoted, parts, sql, read } = known;
      const answers = new Map<string, Value[][]>();
      const asked: { id: string; texts: (string | null)[]; rows: Value[][] }[] = [];
      const results = keys.map((values) => {
        const texts = parts.map(({ text }, at) => text(values[at]));
        const id = JSON.stringify(texts);
        let rows = answers.get(id) ?? cache?.get(id);
        if (!rows) {
          rows = [];
          asked.push({ id, texts, rows });
        }
        answers.set(id, rows);
        return rows;
      });
      if (asked.length === 0) return results;
      const lists = parts.map((_, at) => asked.map(({ texts }) => texts[at]));
      for (const row of await database.transaction("read", signal, (query) => query(sql, lists))) {
        const [{ texts, rows }, values] = [asked[Number(row[indexes.length]) - 1], read(row)];
        if (typeof values === "string") {
          const message = `The row of ${quoted} at ${show(texts)} ${values}`;
          throw new MillraceError("BAD_RECORD", { message, fix: BAD_ROW_FIX });
        }
        rows.push(values);
      }
      for (const { id, rows } of asked) cache?.set(id, rows);
      return results;
    };
  };
}
