// Lets a table's changes out at checkpoints alone, so that nobody sees a row that is in no checkpoint's answer.
import { Backlog } from "../../runtime/backlog.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump } from "../../runtime/operator.ts";
import { KeyIndex } from "../../runtime/state/key-index.ts";
import type { Compare, ValueType } from "../../schema/values.ts";
import { codeOfRows, fieldsOf, identityOfRow, orderOf, type Row } from "./rows.ts";

const LEAST_TIDIED = 262_144;

/** Stands where equal rows come together. Deletes go first, so that an update frees its key. */
export class NetChanges implements Operator, Pump {
  readonly #next: Operator;
  readonly #types: ValueType[];
  readonly #backlog: Backlog;
  readonly #codeOf: (row: Row) => number;
  readonly #compare: Compare<Row>;
  /** Each row once, with its net weight, which may have come to 0. */
  #rows: Row[] = [];
  /** By code: the index of the first row that had it. */
  #firsts = new KeyIndex();
  /** The rows whose code another has, by their identity. */
  #others = new Map<string, Row>();
  #untilTidied = LEAST_TIDIED;

  constructor(next: Operator, types: ValueType[]) {
    this.#next = next;
    this.#types = types;
    this.#codeOf = codeOfRows(types);
    this.#compare = orderOf(fieldsOf(types));
    this.#backlog = new Backlog(next);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[]): void {
    for (const row of records as Row[]) {
      const code = this.#codeOf(row);
      const slot = this.#firsts.get(code);
      const held = slot < 0 ? undefined : this.#rows[slot];
      if (held === undefined) this.#firsts.add(code, this.#rows.push(row) - 1);
      else if (this.#compare(held, row) === 0) held[0] += row[0];
      else this.#addOther(row);
    }
    if (this.#rows.length > this.#untilTidied) this.#tidy();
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

  #addOther(row: Row): void {
    const identity = identityOfRow(row, this.#types);
    const held = this.#others.get(identity);
    if (held) held[0] += row[0];
    else {
      this.#rows.push(row);
      this.#others.set(identity, row);
    }
  }

  #take(): Row[] {
    const rows = this.#rows;
    [this.#rows, this.#firsts, this.#others] = [[], new KeyIndex(), new Map()];
    return rows;
  }

  /** Lets go of what has cancelled, once that is most of it. */
  #tidy(): void {
    const left = this.#rows.filter((row) => row[0] !== 0);
    const mostlyGone = 2 * left.length < this.#rows.length;
    this.#untilTidied = Math.max(LEAST_TIDIED, 2 * (mostlyGone ? left : this.#rows).length);
    if (!mostlyGone) return;
    this.#take();
    this.push(left);
  }

  #flush(): void {
    const all = this.#take();
    const rows = all.filter((row) => row[0] < 0).concat(all.filter((row) => row[0] > 0));
    this.#untilTidied = LEAST_TIDIED;
    let sent = 0;
    this.#backlog.add(() => {
      if (sent < rows.length) this.#next.push(rows.slice(sent, sent + MAX_BATCH), undefined);
      sent += MAX_BATCH;
      return sent >= rows.length;
    });
  }
}
