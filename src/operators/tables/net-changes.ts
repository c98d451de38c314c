// Lets a table's changes out at checkpoints alone, so that nobody sees a row that is in no checkpoint's answer.
import { Backlog } from "../../runtime/backlog.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump } from "../../runtime/operator.ts";

import type { ValueType } from "../../schema/values.ts";
import { RowSums } from "./row-sums.ts";
import type { Row } from "./rows.ts";

/** Stands where equal rows come together. Deletes go first, so that an update frees its key. */
export class NetChanges implements Operator, Pump {
  readonly #next: Operator;
  readonly #sums: RowSums;
  readonly #backlog: Backlog;

  constructor(next: Operator, types: ValueType[]) {
    this.#next = next;
    this.#sums = new RowSums(types);
    this.#backlog = new Backlog(next);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[]): void {
    this.#sums.add(records as Row[]);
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
    const all = this.#sums.take();
    const rows = all.filter((row) => row[0] < 0).concat(all.filter((row) => row[0] > 0));

    let sent = 0;
    this.#backlog.add(() => {
      if (sent < rows.length) this.#next.push(rows.slice(sent, sent + MAX_BATCH), undefined);
      sent += MAX_BATCH;
      return sent >= rows.length;
    });
  }
}
