// Makes a table's changes of rows as the server spells them, in the snapshot and in the log alike.
import { Misfit } from "../../../schema/convert.ts";
import { type KeyedChange, Op, type RowKey } from "../../../schema/keyed-change.ts";
import { ofBytes } from "../../../schema/values-of-bytes.ts";
import { type CapturedTable, MillraceError, show } from "../../kit/index.ts";
import { valueReader } from "../column-values.ts";
import { quote } from "../table.ts";
import type { Part } from "./catalog.ts";

/** In place of a field's start. The log leaves out a large value that an update has not changed. */
export const NULL = -1;
export const UNCHANGED = -2;

/** A table has at most 1,600 columns, and a snapshot asks for those of its key too. */
const MOST_FIELDS = 1700;

const wholeNumber = ofBytes({ type: "BIGINT", nullable: true }, -1) as NonNullable<ReturnType<typeof ofBytes>>;

/** Where the fields of one row lie. */
export class Tuple {
  bytes: Buffer = Buffer.alloc(0);
  readonly starts = new Int32Array(MOST_FIELDS);
  readonly ends = new Int32Array(MOST_FIELDS);

  textOf(field: number): string {
    return this.bytes.toString("utf8", this.starts[field], this.ends[field]);
  }
}

/** Reads the tuples of one part of a table. `fields` is the names of their fields. */
export class TupleReader {
  readonly part: Part;
  readonly keyFields: number[];
  readonly #table: CapturedTable;
  readonly #fields: number[];
  readonly #change: (op: number, key: RowKey, tuple: Tuple) => KeyedChange;
  readonly #nulls: null[];

  constructor(part: Part, table: CapturedTable, fields: string[]) {
    this.part = part;
    this.#table = table;
    this.#fields = part.columns.map(({ name }) => fields.indexOf(name));
    this.keyFields = part.key.map((name) => fields.indexOf(name));
    this.#nulls = table.columns.map(() => null);
    const readers = table.columns.map(({ logicalType }, at) => valueReader(part.columns[at].kind, logicalType));
    const values = this.#fields.map((field, at) => {
      const absent = table.columns[at].logicalType.nullable ? "null" : `refuse(${at})`;
      const start = `starts[${field}]`;
      return `${start} >= 0 ? read${at}(bytes, ${start}, ends[${field}]) : ${start} === ${NULL} ? ${absent} : undefined`;
    });
    const refuse = (at: number): never => {
      throw new Misfit(table.columns[at].logicalType, null);
    };
    const code = `"use strict"; const [${readers.map((_, at) => `read${at}`)}] = readers;
      return (op, key, { bytes, starts, ends }) => [op, ${part.table}, key, ${values}];`;
    this.#change = new Function("readers", "refuse", code)(readers, refuse);
  }

  /** Keys are the same if their text is. The server says so of any update that changes a key's bytes. */
  keyOf(tuple: Tuple): RowKey {
    const { keyFields, part } = this;
    if (keyFields.length === 1 && !part.isShared) return keyPart(tuple, keyFields[0]);
    const parts = keyFields.map((field) => keyPart(tuple, field));
    return part.isShared ? [part.oid, ...parts] : parts;
  }

  lacksValues({ starts }: Tuple): boolean {
    for (const field of this.#fields) if (starts[field] === UNCHANGED) return true;
    return false;
  }

  change(op: number, key: RowKey, tuple: Tuple): KeyedChange {
    try {
      return this.#change(op, key, tuple);
    } catch (error) {
      throw error instanceof Misfit ? this.#misfit(error, tuple) : error;
    }
  }

  removal(key: RowKey): KeyedChange {
    return [Op.REMOVE, this.part.table, key, ...this.#nulls];
  }

  #misfit(misfit: Misfit, tuple: Tuple): MillraceError {
    const at = this.#table.columns.findIndex(({ logicalType }) =>
      [logicalType, logicalType.elementType].includes(misfit.type),
    );
    misfit.path = quote(this.part.columns[at]?.name ?? "");
    const key = this.keyFields.map((field, index) => `${this.part.key[index]} = ${show(tuple.textOf(field))}`);
    return new MillraceError("BAD_ROW", {
      message: `The row of ${this.part.name} with ${key.join(" and ")} ${misfit.cause}.`,
      fix: "Declare a type that holds it, such as STRING, and start the job anew.",
    });
  }
}

function keyPart(tuple: Tuple, field: number): string | number {
  return wholeNumber(tuple.bytes, tuple.starts[field], tuple.ends[field]) ?? tuple.textOf(field);
}
