// The rows that a continuous query's changes add up to. The dashboard bundles this file too.
import { MillraceError } from "../base/errors.ts";
import type { SqlPage } from "./sql-session.ts";

type Rows = SqlPage["rows"];

/** A display of a result that never ends forgets all but this many different rows. */
export const DISPLAYED_ROWS_KEPT = 100_000;

export class NetRows {
  /** How many rows there are. */
  size = 0;
  /** By their JSON, oldest first. A count is negative while a delete is ahead of its insert. */
  readonly #rows = new Map<string, { row: Rows[number]; count: number }>();

  readonly #mostKept: number;
  /** How many of the rows are only counted. */
  #forgotten = 0;

  constructor(mostKept = Number.POSITIVE_INFINITY) {
    this.#mostKept = mostKept;
  }

  apply(changes: Rows): void {
    for (const { kind, fields } of changes) {
      const key = JSON.stringify(fields);
      if (kind === "DELETE" && this.#forgotten > 0 && !this.#rows.has(key)) {
        this.#forgotten--;
        this.size--;
        continue;
      }
      const entry = this.#rows.get(key) ?? { row: { kind: "INSERT", fields }, count: 0 };
      const count = entry.count + (kind === "DELETE" ? -1 : 1);
      this.size += Math.max(count, 0) - Math.max(entry.count, 0);
      if (count === 0) this.#rows.delete(key);
      else this.#rows.set(key, { row: entry.row, count });
    }
    for (const [key, { count }] of this.#rows) {
      if (this.#rows.size <= this.#mostKept) break;
      this.#rows.delete(key);
      this.#forgotten += Math.max(count, 0);
    }
  }

  /** The `most` rows that came last, oldest first. */
  latest(most = Number.POSITIVE_INFINITY): Rows {
    const rows: Rows = [];
    let skipped = this.size - this.#forgotten - most;
    for (const { row, count } of this.#rows.values())
      for (let copy = 0; copy < count; copy++) if (skipped-- <= 0) rows.push(row);
    return rows;
  }
}

/** The pages of a result that ends, with no change among their rows. */
export async function* finalPages(pages: AsyncIterable<SqlPage>): AsyncGenerator<SqlPage> {
  const net = new NetRows();
  let last: SqlPage | undefined;
  for await (const page of pages) {
    if (page.flow === "endless") {
      throw new MillraceError("SQL_ENDLESS", {
        message: "The query reads a table that never ends, so its result is no list of rows.",
        fix: "Read its changes with client.changes(sql).",
      });
    }
    if (!page.flow) yield page;
    else {
      net.apply(page.rows);
      last = page;
    }
  }
  if (last) yield { ...last, flow: undefined, rows: net.latest() };
}
