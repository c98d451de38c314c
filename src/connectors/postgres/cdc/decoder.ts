// Turns the messages of `pgoutput`, in version 1 of its protocol, into changes.
import { type KeyedChange, Op, type RowKey } from "../../../schema/keyed-change.ts";
import type { CapturedTable } from "../../kit/index.ts";
import { quote } from "../table.ts";
import type { Part } from "./catalog.ts";
import type { Doubts } from "./doubts.ts";
import { NULL, Tuple, TupleReader, UNCHANGED } from "./tuples.ts";
import { captureBroken } from "./untold.ts";

export const [BEGIN, COMMIT, RELATION] = Buffer.from("BCR");
const [INSERT, UPDATE, DELETE, TRUNCATE, NEW_ROW, WHOLE_OLD_ROW, TEXT, NO_VALUE] = Buffer.from("IUDTNOtn");

export class Decoder {
  readonly #tables: readonly CapturedTable[];
  readonly #doubts: Doubts;
  /** By relation. A job may declare one table several times. */
  readonly #readers = new Map<number, TupleReader[]>();
  readonly #old = new Tuple();
  readonly #new = new Tuple();
  #tickets = 0;

  constructor(tables: readonly CapturedTable[], doubts: Doubts) {
    this.#tables = tables;
    this.#doubts = doubts;
  }

  /** Takes a relation's columns. They come ahead of its first change, and again once they have changed. */
  relation(bytes: Buffer, start: number, parts: Part[]): void {
    let at = start + 5;
    const text = (): string => {
      const from = at;
      at = bytes.indexOf(0, at) + 1;
      return bytes.toString("utf8", from, at - 1);
    };
    const name = quote(text(), text());
    const count = bytes.readUInt16BE(at + 1);
    at += 3;
    const fields = Array.from({ length: count }, () => {
      const field = { inKey: (bytes[at++] & 1) === 1, name: text() };
      at += 8;
      return field;
    });
    const names = fields.map((field) => field.name);
    for (const { columns, key, deferrable } of parts) {
      const lost = columns.find((column) => !names.includes(column.name));
      if (lost) throw captureBroken(`The column ${quote(lost.name)} of ${name} was dropped or renamed.`);
      if ((deferrable ? names : key).some((column) => !fields[names.indexOf(column)]?.inKey))
        throw captureBroken(`The primary key or the replica identity of ${name} was changed.`);
    }
    const readers = parts.map((part) => new TupleReader(part, this.#tables[part.table], names));
    this.#readers.set(bytes.readUInt32BE(start + 1), readers);
  }

  /** Adds the changes that a message tells of, if any. */
  message(bytes: Buffer, start: number, changes: KeyedChange[]): void {
    const kind = bytes[start];
    if (kind === TRUNCATE) this.#truncate(bytes, start, changes);
    if (kind !== INSERT && kind !== UPDATE && kind !== DELETE) return;
    const readers = this.#readers.get(bytes.readUInt32BE(start + 1)) as TupleReader[];
    const [before, after] = [this.#old, this.#new];
    const first = bytes[start + 5];
    const next = first === NEW_ROW ? start + 5 : cut(before, bytes, start + 6);
    if (kind !== DELETE) cut(after, bytes, next + 1);
    for (const reader of readers) {
      if (reader.part.deferrable) {
        if (kind !== INSERT) changes.push(this.#counted(reader, Op.SUBTRACT, before));
        if (kind === UPDATE) this.#fill(reader, true, bytes.readUInt16BE(start + 6));
        if (kind !== DELETE) changes.push(this.#counted(reader, Op.ADD, after));
      } else if (kind === DELETE) changes.push(reader.removal(reader.keyOf(before)));
      else if (first === NEW_ROW) changes.push(this.#written(reader, reader.keyOf(after)));
      else this.#moved(reader, first === WHOLE_OLD_ROW, bytes.readUInt16BE(start + 6), changes);
    }
  }

  #written(reader: TupleReader, key: RowKey): KeyedChange {
    const op = !reader.lacksValues(this.#new) ? Op.PUT : this.#doubts.exist ? Op.PATCH_IF_THERE : Op.PATCH;
    return reader.change(op, key, this.#new);
  }

  #counted(reader: TupleReader, op: number, tuple: Tuple): KeyedChange {
    return [...reader.change(op, reader.keyOf(tuple), tuple), this.#doubts.commitLsn];
  }

  /** Takes the unchanged values that the old tuple has: all of them if it is `whole`, or else those of the key. */
  #fill(reader: TupleReader, whole: boolean, count: number): void {
    const [before, after] = [this.#old, this.#new];
    for (let field = 0; field < count; field++) {
      if (after.starts[field] !== UNCHANGED || !(whole || reader.keyFields.includes(field))) continue;
      after.starts[field] = before.starts[field];
      after.ends[field] = before.ends[field];
    }
  }

  /** An update that comes with the old key, which may be the new one too, or with the whole old row. */
  #moved(reader: TupleReader, whole: boolean, count: number, changes: KeyedChange[]): void {
    const [before, after] = [this.#old, this.#new];
    this.#fill(reader, whole, count);
    const [oldKey, key] = [reader.keyOf(before), reader.keyOf(after)];
    const isSame = Array.isArray(key) ? key.every((part, at) => part === (oldKey as unknown[])[at]) : key === oldKey;
    if (isSame) changes.push(this.#written(reader, key));
    else if (!reader.lacksValues(after)) changes.push(reader.removal(oldKey), reader.change(Op.PUT, key, after));
    else if (this.#doubts.concern(reader.part, oldKey)) {
      changes.push(reader.removal(oldKey));
      this.#doubts.want(
        reader.part,
        key,
        reader.keyFields.map((field) => after.textOf(field)),
      );
    } else {
      const ticket = ++this.#tickets;
      changes.push(
        [Op.HAND_OVER, reader.part.table, oldKey, ticket, key],
        [...reader.change(Op.CLAIM, key, after), ticket],
      );
    }
  }

  #truncate(bytes: Buffer, start: number, changes: KeyedChange[]): void {
    for (let index = 0; index < bytes.readUInt32BE(start + 1); index++)
      for (const { part } of this.#readers.get(bytes.readUInt32BE(start + 6 + 4 * index)) ?? [])
        changes.push([Op.CLEAR, part.table, part.isShared ? part.oid : null]);
  }
}

/** Finds a tuple's fields, and gives the offset behind it. */
function cut(tuple: Tuple, bytes: Buffer, start: number): number {
  const { starts, ends } = tuple;
  const count = (bytes[start] << 8) | bytes[start + 1];
  let at = start + 2;
  tuple.bytes = bytes;
  for (let field = 0; field < count; field++) {
    const kind = bytes[at++];
    if (kind === TEXT) {
      starts[field] = at + 4;
      at += 4 + ((bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3]);
      ends[field] = at;
    } else starts[field] = kind === NO_VALUE ? NULL : UNCHANGED;
  }
  return at;
}
