import { addAbortSignal } from "node:stream";
import { LF } from "../../formats/bytes.ts";
import { compressionOf, unpack } from "../../formats/compression.ts";
import { LIMITS, type Range, type TextFormat } from "../../formats/format.ts";
import { createFormat, type FormatName } from "../../formats/registry.ts";
import { TextWindow } from "../../formats/text-window.ts";
import { MillraceError, type ReadContext, type Source, type SourceBatch, type Split } from "../kit/index.ts";
import { unreadable } from "./errors.ts";
import { toUtf8 } from "./feed.ts";
import { describeText, HEAD_BYTES, type InputFile } from "./input-file.ts";
import { type FileSourceOptions, STANDARD_INPUT } from "./options.ts";
import { FilePlaces } from "./places.ts";
import { checkedBatches, textInput } from "./records.ts";

type Chunks = AsyncIterableIterator<Buffer>;

const NAME = "stdin";
const WHOLE: Range<null> = { start: 0, end: null, layout: null };

let taken = false;

export function standardInputSource<T>(options: FileSourceOptions<T>): Source<T, Split, number> {
  const name = options.format as FormatName;
  const format = createFormat(name, options) as TextFormat;

  async function* read(
    _: Split,
    position: number | undefined,
    context: ReadContext,
  ): AsyncGenerator<SourceBatch<T, number>> {
    if (taken || position !== undefined) {
      throw new MillraceError("NOT_SUPPORTED", {
        message: "Standard input cannot be read twice.",
        fix: "Read it with one source, and use that stream as often as you like. A job that must resume needs a file.",
      });
    }
    taken = true;
    const [packedHead, packed] = await peek(arriving(context.signal), isHead);
    const compression = compressionOf(packedHead);
    const [head, bytes] = await peek(compression ? unpack(compression, packed, NAME) : packed, isHead);
    const content = describeText(head, NAME, options.encoding);
    const file: InputFile = { path: STANDARD_INPUT, name: NAME, size: 0, version: "", tail: "", ...content };
    const [range, text] = await plan(toUtf8(bytes, file), file, context.signal);
    if (!range) return;
    const places = new FilePlaces(file);
    const window = new TextWindow({ text, live: true }, places, LIMITS, context.signal);
    const input = await textInput({ format, range, position, window, places }, options, context);
    yield* checkedBatches(input, options, context);
  }

  /** Plans on as little text as will do, as if it were the whole file. */
  async function plan(
    all: Chunks,
    file: InputFile,
    signal: AbortSignal,
  ): Promise<[Range<unknown> | undefined, Chunks]> {
    if (name === "jsonl" || name === "text") return [WHOLE, all];
    const lines = name === "csv" ? (options.headerLine ?? (options.columns ? 0 : 1)) + 1 : 0;
    const isEnough = (bytes: Buffer): boolean =>
      bytes.length >= LIMITS.readBytes || bytes.toString("latin1").split(/[\r\n]+/).length > lines;

    for (let text = all, seen = 0; ; ) {
      const [head, replayed, ended] = await peek(text, (bytes) => bytes.length > seen && isEnough(bytes));
      const sample = ended || name === "json" ? head : head.subarray(0, head.lastIndexOf(LF) + 1 || head.length);
      const places = new FilePlaces(file);
      const window = new TextWindow({ text: replay(sample), live: false }, places, LIMITS, signal);
      const [range] = await format.plan({
        window,
        places,
        options,
        chosen: true,
        splitBytes: Number.POSITIVE_INFINITY,
      });
      if (range && name === "csv") guessNothing(range.layout);
      if (range || ended) return [range, replayed];
      [text, seen] = [replayed, head.length];
    }
  }

  return { bounded: true, readsStandardInput: true, splits: () => [{ id: NAME }], read };
}

/** A column's type depends on all of its values, and most are yet to come. */
function guessNothing(layout: unknown): void {
  for (const column of (layout as { columns: object[] }).columns) Object.assign(column, { kind: "text" });
}

function isHead(bytes: Buffer): boolean {
  return bytes.length >= HEAD_BYTES || bytes.includes(LF);
}

async function* arriving(signal: AbortSignal): Chunks {
  try {
    yield* addAbortSignal(signal, process.stdin);
  } catch (error) {
    signal.throwIfAborted();
    throw unreadable("standard input", error);
  }
}

/** Gives the first bytes, and all the chunks again from the start. */
async function peek(chunks: Chunks, isEnough: (head: Buffer) => boolean): Promise<[Buffer, Chunks, ended: boolean]> {
  let head = Buffer.alloc(0);
  while (!isEnough(head)) {
    const { done, value } = await chunks.next();
    if (done) return [head, replay(head), true];
    head = Buffer.concat([head, value]);
  }
  return [head, replay(head, chunks), false];
}

async function* replay(head: Buffer, rest: Chunks | Buffer[] = []): Chunks {
  yield head;
  yield* rest;
}
