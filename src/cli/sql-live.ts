// Shows a continuous query's result in a terminal, as a table that is drawn anew in place.
import { plural } from "../base/show.ts";
import { DISPLAYED_ROWS_KEPT, NetRows } from "../client/net-rows.ts";
import type { SqlPage } from "../client/sql-session.ts";
import { resultPrinter } from "./sql-output.ts";

const REDRAW_MS = 100;
/** The table's head, its rule, the line under it and the cursor's. */
const OTHER_LINES = 4;
const [NO_WRAP, WRAP, CLEAR_BELOW] = ["\x1b[?7l", "\x1b[?7h", "\r\x1b[J"];

export class LiveTable {
  readonly #rows: NetRows;
  #page: SqlPage;
  #drawnLines = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(first: SqlPage) {
    this.#page = first;
    this.#rows = new NetRows(first.flow === "endless" ? DISPLAYED_ROWS_KEPT : undefined);
  }

  add(page: SqlPage): void {
    this.#page = page;
    this.#rows.apply(page.rows);
    if (page.rows.length > 0 || this.#drawnLines === 0)
      this.#timer ??= setTimeout(() => this.#draw(" Ctrl-C stops the query."), REDRAW_MS);
  }

  /** Leaves the rows of a query that was cut short on the screen. */
  stop(): void {
    this.#draw("");
  }

  /** Takes the table off the screen, and gives the whole result of a query that has ended. */
  finish(): SqlPage {
    this.#replaceWith("");
    return { ...this.#page, flow: undefined, rows: this.#rows.latest() };
  }

  #draw(hint: string): void {
    const { size } = this.#rows;
    const rows = this.#rows.latest(Math.max((process.stdout.rows || 24) - OTHER_LINES, 1));
    const table = resultPrinter("table", false)({ ...this.#page, flow: undefined, rows });
    const count = rows.length < size ? `The latest ${rows.length} of ${plural(size, "row")}` : plural(size, "row");
    this.#replaceWith(`${table}${count}.${hint}\n`);
  }

  /** A line that wrapped would throw the count of lines off, so it is cut at the screen's edge. */
  #replaceWith(text: string): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const up = this.#drawnLines > 0 ? `\x1b[${this.#drawnLines}A` : "";
    process.stdout.write(`${up}${CLEAR_BELOW}${NO_WRAP}${text}${WRAP}`);
    this.#drawnLines = text.split("\n").length - 1;
  }
}
