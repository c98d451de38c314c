// A table of given rows.
import { valueToBase64 } from "../../runtime/codec/general.ts";
import { type Barrier, Chained, MAX_BATCH, type Operator } from "../../runtime/operator.ts";
import type { StatefulOperator } from "../../runtime/plan.ts";
import { type Row, weighted } from "./rows.ts";

/** It follows some source for the barriers alone, so that its rows are in the very first checkpoint. */
export class ConstantRows extends Chained implements StatefulOperator {
  readonly #id: string;
  readonly #signature: string;
  readonly #expendable: true | undefined;
  #rows: Row[] | undefined;

  /** `rows` are those that this subtask sends. */
  constructor(next: Operator, id: string, signature: string, rows: Row[], expendable?: true) {
    super(next);
    this.#expendable = expendable;
    this.#id = id;
    this.#signature = signature;
    this.#rows = rows;
  }

  restore(values: unknown[]): void {
    if (values.length > 0) this.#rows = [];
  }

  push(): void {
    this.#send();
  }

  override watermark(time: number): void {
    this.#send();
    this.next.watermark(time);
  }

  override barrier(barrier: Barrier): void {
    this.#send();
    barrier.add(this.#id, {
      kind: "stateful",
      signature: this.#signature,
      expendable: this.#expendable,
      data: valueToBase64(true),
    });
    this.next.barrier(barrier);
  }

  override end(): void {
    this.#send();
    this.next.end();
  }

  #send(): void {
    const rows = this.#rows?.map((row) => weighted(row, 1)) ?? [];
    this.#rows = undefined;
    for (let at = 0; at < rows.length; at += MAX_BATCH) this.next.push(rows.slice(at, at + MAX_BATCH), undefined);
  }
}
