// Which rows may be ahead of the log, or missing, because they were read from the table later than the log has come.
//
// Replaying the log mends all of those but one kind: a row that changed its key and kept a large value, which the log
// then leaves out. The snapshot may have missed it under both keys. So it is read again, and is in doubt in its turn
// until the log has passed that reading.
import type { KeyedChange, RowKey } from "../../../schema/keyed-change.ts";
import type { CapturedTable } from "../../kit/index.ts";
import type { Database } from "../database.ts";
import type { Part } from "./catalog.ts";
import { markLog, untilVisible } from "./slot.ts";
import { type KeyText, PartReader } from "./snapshot.ts";
import { Wire } from "./wire.ts";

/** With more keys than this in doubt, all are. */
const MOST_KEYS = 20_000;
/** Rows are read again once the log has caught up, when they are least likely to have moved on, or when they are this many. */
const MOST_WANTED = 2_000;

/** A row to read again. Plain data. */
export type Wanted = [table: number, oid: number, key: RowKey, text: KeyText];

export class Doubts {
  /** Unless rows are `wanted`, the tables are consistent once the log has been read up to here. */
  until: number;
  /** Up to here, every row is in doubt. */
  #allUntil: number;
  /** The transaction that is being read. */
  #at = { lsn: 0, xid: 0 };
  /** The rows that have been read again, ahead of the log. */
  readonly #ahead = new Set<string>();
  readonly #wanted = new Map<string, Wanted>();
  readonly #writers = new Set<number>();
  #wire: Wire | undefined;

  constructor(until: number, wanted: Wanted[]) {
    this.until = until;
    this.#allUntil = until;
    for (const row of wanted) this.#wanted.set(nameOf(row[0], row[2]), row);
  }

  get exist(): boolean {
    return this.#at.lsn < this.until || this.#wanted.size > 0;
  }

  get commitLsn(): number {
    return this.#at.lsn;
  }

  get wanted(): Wanted[] {
    return [...this.#wanted.values()];
  }

  /** `lsn` is that of the transaction's commit. */
  begin(lsn: number, xid: number): void {
    this.#at = { lsn, xid };
    if (lsn >= this.until && this.#ahead.size > 0) this.#ahead.clear();
    if (this.#wire && !this.exist) this.close();
  }

  concern({ table }: Part, key: RowKey): boolean {
    if (!this.exist) return false;
    return this.#at.lsn < this.#allUntil || this.#ahead.has(nameOf(table, key)) || this.#wanted.has(nameOf(table, key));
  }

  want({ table, oid }: Part, key: RowKey, text: KeyText): void {
    this.#wanted.set(nameOf(table, key), [table, oid, key, text]);
    this.#writers.add(this.#at.xid);
  }

  /** `lsn` is how far the log has been read. */
  isFetchDue(lsn: number): boolean {
    return this.#wanted.size >= MOST_WANTED || (this.#wanted.size > 0 && lsn >= this.until);
  }

  async fetch(
    database: Database,
    parts: Part[],
    tables: readonly CapturedTable[],
    signal: AbortSignal,
  ): Promise<KeyedChange[]> {
    await database.transaction("read", signal, (query) => untilVisible(query, [...this.#writers], signal));
    const rows: KeyedChange[][] = [];
    this.#wire ??= await Wire.open(database, "", signal);
    for (const part of parts) {
      const keys = this.wanted.flatMap(([table, oid, , text]) =>
        table === part.table && oid === part.oid ? [text] : [],
      );
      if (keys.length > 0) rows.push(await new PartReader(this.#wire, part, tables[part.table]).rows(keys));
    }
    this.until = await markLog(database, signal);
    for (const name of this.#wanted.keys()) this.#ahead.add(name);
    if (this.#ahead.size > MOST_KEYS) {
      this.#allUntil = this.until;
      this.#ahead.clear();
    }
    this.#wanted.clear();
    this.#writers.clear();
    return rows.flat(1);
  }

  close(): void {
    this.#wire?.close();
    this.#wire = undefined;
  }
}

function nameOf(table: number, key: RowKey): string {
  return JSON.stringify([table, key]);
}
