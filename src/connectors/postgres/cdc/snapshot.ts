// Reads the rows that a table has, in chunks of its key's range. No two pages need see the same instant: the log is
// replayed over them from before the first, and says the last word on every key that has changed since.
import { type KeyedChange, Op } from "../../../schema/keyed-change.ts";
import type { CapturedTable, ReadContext, SourceBatch, Split } from "../../kit/index.ts";
import type { Query } from "../database.ts";
import { literal, quote } from "../table.ts";
import type { Part } from "./catalog.ts";
import { NULL, Tuple, TupleReader } from "./tuples.ts";
import { COPY_DATA, endOf, HEADER_BYTES, READY, type Wire } from "./wire.ts";

const CHUNK_BYTES = 32 * 2 ** 20;
const MOST_CHUNKS = 1024;
const SAMPLED_PAGES_PER_CHUNK = 20;
/** A page is read whole, so that a slow job holds no lock. */
const PAGE_BYTES = 2 * 2 ** 20;
const FIRST_PAGE_ROWS = 64;

const [TAB, BACKSLASH, N] = Buffer.from("\t\\N");
const ESCAPED = new Map([..."bfnrtv"].map((letter, at) => [letter.charCodeAt(0), "\b\f\n\r\t\v".charCodeAt(at)]));

/** Keys are in the server's text form, and only the server compares them. */
export type KeyText = string[];

export interface Chunk extends Split {
  part: Part;
  after: KeyText | undefined;
  upTo: KeyText | undefined;
}

/** Gives the keys at which a part's chunks end, from a sample of its pages. */
export async function boundsOf(query: Query, { oid, name, key }: Part, parallelism: number): Promise<KeyText[]> {
  const [[bytes, pageBytes]] = (
    await query("SELECT pg_relation_size($1::oid), current_setting('block_size')", [oid])
  ).map((row) => row.map(Number));
  const chunks = Math.min(MOST_CHUNKS, Math.max(Math.ceil(bytes / CHUNK_BYTES), bytes > 2 ** 20 ? parallelism : 1));
  if (chunks === 1) return [];
  const fields = key.map((_, at) => `k${at}`);
  const keys = key.map((column) => quote(column));
  const starts = await query(
    `SELECT DISTINCT ON (chunk) ${fields} FROM (SELECT ${keys}, ntile($1) OVER (ORDER BY ${keys})
      FROM ONLY ${name} TABLESAMPLE SYSTEM ($2)) sample (${fields}, chunk) ORDER BY chunk, ${fields}`,
    [chunks, Math.min(100, (100 * chunks * SAMPLED_PAGES_PER_CHUNK * pageBytes) / bytes)],
  );
  return starts.slice(1) as KeyText[];
}

/** Reads rows of one part as changes. */
export class PartReader {
  readonly #wire: Wire;
  readonly #reader: TupleReader;
  readonly #select: string;
  readonly #key: string;
  readonly #tuple = new Tuple();

  constructor(wire: Wire, part: Part, table: CapturedTable) {
    const fields = [...new Set([...part.columns.map(({ name }) => name), ...part.key])];
    this.#wire = wire;
    this.#reader = new TupleReader(part, table, fields);
    this.#select = `SELECT ${fields.map((name) => quote(name))} FROM ONLY ${part.name}`;
    this.#key = part.key.map((name) => quote(name)).join();
  }

  async *chunk(
    { after, upTo }: Chunk,
    position: KeyText | undefined,
    context: ReadContext,
  ): AsyncGenerator<SourceBatch<KeyedChange, KeyText>> {
    const bound = (operator: string, key: KeyText | undefined): string =>
      key ? `(${this.#key}) ${operator} (${key.map(literal)})` : "true";
    const ask = (from: KeyText | undefined, rows: number): void =>
      this.#ask(`${bound(">", from)} AND ${bound("<=", upTo)} ORDER BY ${this.#key} LIMIT ${rows}`);
    let limit = FIRST_PAGE_ROWS;
    ask(position ?? after, limit);
    for (let more = true; more; ) {
      const { pieces, rows, bytes } = await this.#page();
      const last = pieces.at(-1);
      more = rows === limit;
      if (more && last) {
        // The server works on the next page meanwhile.
        limit = Math.ceil(Math.min(limit * 16, (PAGE_BYTES * rows) / bytes));
        const row = Buffer.from(last.bytes.subarray(last.lastRow));
        this.#cut(row, 0);
        ask(this.#keyText(), limit);
      }
      for (const piece of pieces) {
        for (let at = 0; at < piece.bytes.length; ) {
          const records: KeyedChange[] = [];
          at = this.#changes(piece.bytes, at, context.batchSize, records);
          if (records.length > 0) yield { records, position: this.#keyText() };
        }
      }
    }
  }

  /** The rows that have these keys now. */
  async rows(keys: KeyText[]): Promise<KeyedChange[]> {
    this.#ask(`(${this.#key}) IN (${keys.map((key) => `(${key.map(literal)})`)})`);
    const records: KeyedChange[] = [];
    for (const { bytes } of (await this.#page()).pieces) this.#changes(bytes, 0, Number.POSITIVE_INFINITY, records);
    return records;
  }

  #ask(condition: string): void {
    this.#wire.query(`COPY (${this.#select} WHERE ${condition}) TO STDOUT`);
  }

  async #page(): Promise<{ pieces: { bytes: Buffer; lastRow: number }[]; rows: number; bytes: number }> {
    const page = { pieces: [] as { bytes: Buffer; lastRow: number }[], rows: 0, bytes: 0 };
    for (let ended = false; !ended; ) {
      const bytes = await this.#wire.read();
      let lastRow = -1;
      for (let at = 0; at < bytes.length; at = endOf(bytes, at)) {
        if (bytes[at] === COPY_DATA) {
          lastRow = at;
          page.rows++;
        } else if (bytes[at] === READY) ended = true;
        else this.#wire.check(bytes, at);
      }
      if (lastRow >= 0) page.pieces.push({ bytes, lastRow });
      page.bytes += bytes.length;
    }
    return page;
  }

  /** Adds up to `count` changes, and gives the offset of the next message. */
  #changes(bytes: Buffer, start: number, count: number, records: KeyedChange[]): number {
    const [reader, tuple] = [this.#reader, this.#tuple];
    let at = start;
    for (let left = count; at < bytes.length && left > 0; at = endOf(bytes, at)) {
      if (bytes[at] !== COPY_DATA) continue;
      this.#cut(bytes, at);
      records.push(reader.change(Op.PUT, reader.keyOf(tuple), tuple));
      left--;
    }
    return at;
  }

  #keyText(): KeyText {
    return this.#reader.keyFields.map((field) => this.#tuple.textOf(field));
  }

  /** Finds the fields of the row in a message, and undoes their escapes in place. */
  #cut(bytes: Buffer, message: number): void {
    const { starts, ends } = this.#tuple;
    const end = endOf(bytes, message) - 1;
    this.#tuple.bytes = bytes;
    for (let field = 0, at = message + HEADER_BYTES; at <= end; field++, at++) {
      const isNull = bytes[at] === BACKSLASH && bytes[at + 1] === N;
      starts[field] = isNull ? NULL : at;
      while (at < end && bytes[at] !== TAB && bytes[at] !== BACKSLASH) at++;
      let to = at;
      for (; at < end && bytes[at] !== TAB; at++)
        bytes[to++] = bytes[at] === BACKSLASH ? (ESCAPED.get(bytes[++at]) ?? bytes[at]) : bytes[at];
      ends[field] = to;
    }
  }
}
