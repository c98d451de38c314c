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
const MOST_KEYS = 10_000;

export class Doubts {
  /** The tables are consistent once the log has been read up to here. */
  until: number;
  /** Up to here, every row is in doubt. */
  #allUntil: number;
  /** The transaction that is being read. */
  #at = { lsn: 0, xid: 0 };
  readonly #keys = new Set<string>();
  readonly #wanted = new Map<Part, KeyText[]>();
  readonly #writers = new Set<number>();
  #wire: Wire | undefined;

  constructor(until: number) {
    this.until = until;
    this.#allUntil = until;
  }

  get exist(): boolean {
    return this.#at.lsn < this.until || this.wantsRows;
  }

  get commitLsn(): number {
    return this.#at.lsn;
  }

  get wantsRows(): boolean {
    return this.#wanted.size > 0;
  }

  /** `lsn` is that of the transaction's commit. */
  begin(lsn: number, xid: number): void {
    this.#at = { lsn, xid };
    if (this.#wire && !this.exist) this.close();
  }

  concern(part: Part, key: RowKey): boolean {
    return this.#at.lsn < this.#allUntil || (this.exist && this.#keys.has(nameOf(part, key)));
  }

  fetchLater(part: Part, key: RowKey, text: KeyText): void {
    if (!this.#wanted.get(part)?.push(text)) this.#wanted.set(part, [text]);
    this.#keys.add(nameOf(part, key));
    this.#writers.add(this.#at.xid);
  }

  async fetch(database: Database, tables: readonly CapturedTable[], signal: AbortSignal): Promise<KeyedChange[]> {
    await database.transaction("read", signal, (query) => untilVisible(query, [...this.#writers], signal));
    this.#wire ??= await Wire.open(database, "", signal);
    const rows: KeyedChange[][] = [];
    for (const [part, keys] of this.#wanted)
      rows.push(await new PartReader(this.#wire, part, tables[part.table]).rows(keys));
    this.until = await markLog(database, signal);
    if (this.#keys.size > MOST_KEYS) {
      this.#allUntil = this.until;
      this.#keys.clear();
    }
    this.#wanted.clear();
    this.#writers.clear();
    return rows.flat(1);
  }

  close(): void {
    this.#wire?.close();
    this.#wire = undefined;
    this.#keys.clear();
  }
}

function nameOf({ table }: Part, key: RowKey): string {
  return JSON.stringify([table, key]);
}
