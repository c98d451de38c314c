// Adds up the weights of equal rows.
import { KeyIndex } from "../../runtime/state/key-index.ts";
import type { Compare, ValueType } from "../../schema/values.ts";
import { codeOfRows, fieldsOf, identityOfRow, orderOf, type Row } from "./rows.ts";

const LEAST_TIDIED = 262_144;

export class RowSums {
  readonly #types: ValueType[];
  readonly #codeOf: (row: Row) => number;
  readonly #compare: Compare<Row>;
  /** Each row once, with its net weight, which may have come to 0. */
  #rows: Row[] = [];
  /** By code: the index of the first row that had it. */
  #firsts = new KeyIndex();
  /** The rows whose code another has, by their identity. */
  #others = new Map<string, Row>();
  #untilTidied = LEAST_TIDIED;

  constructor(types: ValueType[]) {
    this.#types = types;
    this.#codeOf = codeOfRows(types);
    this.#compare = orderOf(fieldsOf(types));
  }

  /** It changes the weights of the rows that it is given. */
  add(rows: readonly Row[]): void {
    for (const row of rows) {
      const code = this.#codeOf(row);
      const slot = this.#firsts.get(code);
      const held = slot < 0 ? undefined : this.#rows[slot];
      if (held === undefined) this.#firsts.add(code, this.#rows.push(row) - 1);
      else if (this.#compare(held, row) === 0) held[0] += row[0];
      else this.#addOther(row);
    }
    if (this.#rows.length > this.#untilTidied) this.#tidy();
  }

  /** Gives the rows that have not cancelled, and starts anew. */
  take(): Row[] {
    const rows = this.#rows.filter((row) => row[0] !== 0);
    [this.#rows, this.#firsts, this.#others, this.#untilTidied] = [[], new KeyIndex(), new Map(), LEAST_TIDIED];
    return rows;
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

  /** Lets go of what has cancelled, once that is most of it. */
  #tidy(): void {
    const count = this.#rows.length;
    const left = this.#rows.reduce((sum, row) => sum + +(row[0] !== 0), 0);
    if (2 * left >= count) this.#untilTidied = 2 * count;
    else {
      const rows = this.take();
      this.#untilTidied = Math.max(LEAST_TIDIED, 2 * left);
      this.add(rows);
    }
  }
}
