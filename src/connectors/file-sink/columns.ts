import { MillraceError, show } from "../kit/index.ts";
import type { FileSinkOptions } from "./options.ts";

/** The columns of a table: as given, or those of the first record. Then no later field is left out in silence. */
export class Columns {
  names: readonly string[];
  readonly #given: boolean;
  #known = new Set<string>();

  constructor(given: FileSinkOptions["columns"]) {
    this.names = Array.isArray(given) ? given : Object.keys(given ?? {});
    this.#given = given !== undefined;
  }

  valuesOf(record: unknown): unknown[] {
    if (
      typeof record !== "object" ||
      record === null ||
      Array.isArray(record) ||
      (!this.#given && this.names.length + Object.keys(record).length === 0)
    ) {
      throw new MillraceError("BAD_OUTPUT", {
        message: `${show(record)} has no fields to write as columns.`,
        fix: "Map each record to an object.",
      });
    }
    if (this.names.length === 0) {
      this.names = Object.keys(record);
      this.#known = new Set(this.names);
    }
    const extra = this.#given ? undefined : Object.keys(record).find((name) => !this.#known.has(name));
    if (extra !== undefined) {
      throw new MillraceError("BAD_OUTPUT", {
        message: `${show(record)} has the field "${extra}", which the first record did not have.`,
        fix: "List all columns in the option columns of fileSink().",
      });
    }
    return this.names.map((name) =>
      Object.hasOwn(record, name) ? (record as Record<string, unknown>)[name] : undefined,
    );
  }
}
