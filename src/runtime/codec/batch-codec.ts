// Encodes and decodes batches of records.
import { type ByteReader, ByteWriter, damaged } from "./bytes.ts";
import { generateReader, generateWriter, type ReadColumns, type WriteColumns } from "./columnar.ts";
import { writeValue } from "./general.ts";
import { NotPlainData } from "./kinds.ts";
import { inferShape, parseShape, type Shape } from "./shape.ts";

// A batch is its count (u32), its shape as JSON text, and its columns. It needs no other batch to be read.

/**
 * The most shapes per encoder. Records of further shapes take the general encoding, as generating code for each would
 * cost more.
 */
const MAX_SHAPES = 32;
const MAX_CACHED = 512;
/** The most text of all cached shapes together. The code for a shape is a few times as long as its text. */
const MAX_CACHED_CHARACTERS = 1 << 20;
export const MAX_RECORDS = 1 << 20;
/** One odd record widens the shape. This many records later, the encoder looks for a narrower one. */
const RELEARN_AFTER = 100_000;

const GENERAL = JSON.stringify("*" satisfies Shape);
const writers = new Map<string, WriteColumns>();
const readers = new Map<string, ReadColumns>();

/** Encodes one stream's batches, with code generated for the shape that its records have. */
export class BatchEncoder {
  readonly #shapes = new Set<string>();
  #shape: string | undefined;
  #write: WriteColumns | undefined;
  #untilRelearning = 0;

  write(out: ByteWriter, records: readonly unknown[]): void {
    out.u32(records.length);
    if (records.length === 0) return;
    const start = out.length;
    try {
      if (this.#untilRelearning > 0 && this.#tryWrite(out, records)) return;
      out.length = start;
      this.#learn(JSON.stringify(inferShape(records)));
      if (this.#tryWrite(out, records)) return;
      // A getter gave another value the second time, or a prototype has enumerable fields.
      out.length = start;
      this.#learn(GENERAL);
      this.#tryWrite(out, records);
    } catch (error) {
      if (error instanceof NotPlainData) assertPlainData(records);
      throw error;
    }
  }

  #tryWrite(out: ByteWriter, records: readonly unknown[]): boolean {
    this.#untilRelearning -= records.length;
    out.text(this.#shape as string);
    return (this.#write as WriteColumns)(out, records);
  }

  #learn(shape: string): void {
    if (this.#shapes.size < MAX_SHAPES) this.#shapes.add(shape);
    this.#shape = this.#shapes.has(shape) ? shape : GENERAL;
    this.#write = cached(writers, this.#shape, generateWriter);
    this.#untilRelearning = this.#shape.includes(GENERAL) ? RELEARN_AFTER : Number.POSITIVE_INFINITY;
  }
}

export function readBatch(input: ByteReader): unknown[] {
  const count = input.u32();
  if (count === 0) return [];
  if (count > MAX_RECORDS) throw damaged(`a batch claims ${count} records`);
  return cached(readers, input.text(), generateReader)(input, count);
}

/** Throws `NotPlainData` with the record and the whole path to its field. */
export function assertPlainData(records: readonly unknown[]): void {
  const scratch = new ByteWriter();
  for (const record of records) {
    try {
      scratch.length = 0;
      writeValue(scratch, record);
    } catch (error) {
      if (error instanceof NotPlainData) error.record = record;
      throw error;
    }
  }
}

function cached<T>(cache: Map<string, T>, shape: string, generate: (shape: Shape) => T): T {
  let code = cache.get(shape);
  if (code === undefined) {
    code = generate(parseShape(shape));
    let characters = shape.length;
    for (const known of cache.keys()) characters += known.length;
    for (const oldest of cache.keys()) {
      if (cache.size < MAX_CACHED && characters <= MAX_CACHED_CHARACTERS) break;
      cache.delete(oldest);
      characters -= oldest.length;
    }
    cache.set(shape, code);
  }
  return code;
}
