// Lets a table's changes out at checkpoints alone, so that nobody sees a row that is in no checkpoint's answer.
import { Backlog } from "../../runtime/backlog.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump } from "../../runtime/operator.ts";
import type { ValueType } from "../../schema/values.ts";
import { identityOfRow, type Row } from "./rows.ts";

/** Stands behind an exchange that brings equal rows together. Deletes go first, so that an update frees its key. */
export class NetChanges implements Operator, Pump {
  readonly #next: Operator;
  readonly #types: ValueType[];
  readonly #backlog: Backlog;
  #rows = new Map<string, Row>();

  constructor(next: Operator, types: ValueType[]) {
    this.#next = next;
    this.#types = types;
    this.#backlog = new Backlog(next);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[]): void {
    for (const row of records as Row[]) {
      const identity = identityOfRow(row, this.#types);
      const held = this.#rows.get(identity);
      if (held === undefined) this.#rows.set(identity, row);
      else held[0] += row[0];
      if (held?.[0] === 0) this.#rows.delete(identity);
    }
  }

  watermark(time: number): void {
    if (time < Number.POSITIVE_INFINITY) this.#backlog.add(() => this.#next.watermark(time));
  }

  idle(): void {
    this.#backlog.add(() => this.#next.idle());
  }

  barrier(barrier: Barrier): void {
    this.#flush();
    this.#backlog.add(() => this.#next.barrier(barrier));
  }

  end(): void {
    this.#flush();
    this.#backlog.add(() => this.#next.watermark(Number.POSITIVE_INFINITY));
    this.#backlog.add(() => this.#next.end());
  }

  pump(): boolean {
    return this.#backlog.pump();
  }

  #flush(): void {
    const all = [...this.#rows.values()];
    const rows = all.filter(([weight]) => weight < 0).concat(all.filter(([weight]) => weight > 0));
    this.#rows = new Map();
    let sent = 0;
    this.#backlog.add(() => {
      if (sent < rows.length) this.#next.push(rows.slice(sent, sent + MAX_BATCH), undefined);
      sent += MAX_BATCH;
      return sent >= rows.length;
    });
  }
}
