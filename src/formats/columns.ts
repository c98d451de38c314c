// The columns of a table that is being written: as given, or all that its records have shown so far.
import { MillraceError } from "../base/errors.ts";
import { show } from "../base/show.ts";
import { MAX_COLUMNS } from "../schema/types.ts";

export const COLUMN_TYPES = ["boolean", "int32", "int64", "double", "string", "timestamp", "bytes", "json"] as const;
export type ColumnType = (typeof COLUMN_TYPES)[number];

/** The type is null until the column has had a value. */
export type KnownColumn = [name: string, type: ColumnType | null];

type Fields = Record<string, unknown>;

/** Columns are only ever appended, and a type never changes once a record has been written with it. */
export class Columns {
  readonly names: string[] = [];
  /** Grows with each new column and each new type. */
  revision = 0;
  readonly #types = new Map<string, ColumnType | null>();
  readonly #given: boolean;
  readonly #typed: boolean;

  constructor(given: readonly string[] | Readonly<Record<string, ColumnType>> | undefined, typed: boolean) {
    this.#given = given !== undefined;
    this.#typed = typed;
    if (Array.isArray(given)) for (const name of given) this.#set(name, null);
    else for (const [name, type] of Object.entries(given ?? {})) this.#set(name, type as ColumnType);
  }

  get known(): KnownColumn[] {
    return [...this.#types];
  }

  typeOf(name: string): ColumnType | null {
    return this.#types.get(name) ?? null;
  }

  has(name: string): boolean {
    return this.#types.has(name);
  }

  learn(records: readonly unknown[]): void {
    for (const record of records) {
      if (typeof record !== "object" || record === null || Array.isArray(record)) throw noFields(record);
      if (this.#given) continue;
      for (const name of Object.keys(record)) if (!this.#types.has(name)) this.#set(name, null);
    }
    if (this.names.length === 0 && records.length > 0) throw noFields(records[0]);
    if (!this.#typed) return;
    for (const [name, known] of this.#types) {
      const type = known ?? typeAmong(records as Fields[], name);
      if (type !== known) this.#set(name, type);
    }
  }

  /** Takes over what other writers of the table know. A column that has a type keeps it. */
  adopt(columns: readonly KnownColumn[]): void {
    for (const [name, type] of columns)
      if (this.#types.has(name) ? type && !this.typeOf(name) : !this.#given) this.#set(name, type);
  }

  valuesOf(record: unknown): unknown[] {
    return this.names.map((name) => fieldOf(record as Fields, name));
  }

  #set(name: string, type: ColumnType | null): void {
    if (!this.#types.has(name) && this.names.push(name) > MAX_COLUMNS) {
      throw new MillraceError("BAD_OUTPUT", {
        message: `With ${show(name)}, the records have over ${MAX_COLUMNS} different fields.`,
        fix: 'Put such fields into one object, choose some with the option columns, or use the format "jsonl".',
      });
    }
    this.#types.set(name, type);
    this.revision++;
  }
}

function fieldOf(record: Fields, name: string): unknown {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

/** That of the first value. Sources give a 64-bit integer as a number while it is small, so a bigint outweighs those. */
function typeAmong(records: readonly Fields[], name: string): ColumnType | null {
  let type: ColumnType | null = null;
  for (const record of records) {
    const value = fieldOf(record, name);
    if (value === null || value === undefined) continue;
    if (typeof value === "bigint") return "int64";
    type ??= typeOfValue(value);
    if (type !== "double") break;
  }
  return type;
}

function typeOfValue(value: unknown): ColumnType {
  if (value instanceof Date) return "timestamp";
  if (value instanceof Uint8Array) return "bytes";
  if (typeof value === "object") return "json";
  if (typeof value === "number") return "double";
  return typeof value === "boolean" ? "boolean" : "string";
}

function noFields(record: unknown): MillraceError {
  return new MillraceError("BAD_OUTPUT", {
    message: `${show(record)} has no fields to write as columns.`,
    fix: "Map each record to an object.",
  });
}
