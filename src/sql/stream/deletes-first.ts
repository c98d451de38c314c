// Puts the changes of several INSERTs into one table in the order that its sink counts on.
import { Backlog } from "../../runtime/backlog.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump } from "../../runtime/operator.ts";
import type { Change } from "../../schema/types.ts";
import type { Steps } from "./steps.ts";

/**
 * A key may leave one statement's result as it enters another's. Its changes then have to meet on one subtask, with
 * the delete ahead of the insert. The records of `node` are `{ kind, row }`, and `key` names columns.
 */
export function deletesFirst(steps: Steps, node: number, key: string[], words: string): number {
  const keyOf = (record: unknown): string =>
    JSON.stringify(
      key.map((name) => (record as Change).row[name]),
      (_, value) => (typeof value === "bigint" ? String(value) : value),
    );
  return steps.transform(steps.exchange(node, keyOf, words), undefined, words, (next) => new InsertsLast(next));
}

class InsertsLast implements Operator, Pump {
  readonly #next: Operator;
  readonly #backlog: Backlog;
  #inserts: Change[] = [];

  constructor(next: Operator) {
    this.#next = next;
    this.#backlog = new Backlog(next);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[]): void {
    const deletes: Change[] = [];
    for (const change of records as Change[]) (change.kind === "delete" ? deletes : this.#inserts).push(change);
    if (deletes.length > 0) this.#backlog.add(() => this.#next.push(deletes, undefined));
  }

  watermark(time: number): void {
    this.#backlog.add(() => this.#next.watermark(time));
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
    this.#backlog.add(() => this.#next.end());
  }

  pump(): boolean {
    return this.#backlog.pump();
  }

  #flush(): void {
    const inserts = this.#inserts;
    this.#inserts = [];
    for (let from = 0; from < inserts.length; from += MAX_BATCH)
      this.#backlog.add(() => this.#next.push(inserts.slice(from, from + MAX_BATCH), undefined));
  }
}
