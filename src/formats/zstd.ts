// Unpacks Zstandard with the reference decoder, which holds each frame to its checksum. Node has its own from 22.15 on.
import assert from "node:assert/strict";
import { damaged, notSupported } from "./errors.ts";

/** The C functions of zstd.h, compiled to WebAssembly. Pointers are offsets in `memory`, and errors are negative. */
interface Libzstd {
  memory: { buffer: ArrayBuffer };
  malloc(bytes: number): number;
  free(pointer: number): void;
  ZSTD_createDCtx(): number;
  ZSTD_freeDCtx(context: number): void;
  ZSTD_decompressStream(context: number, output: number, input: number): number;
}

/** The largest block of a frame. */
const BUFFER_BYTES = 2 ** 17;
/** ZSTD_inBuffer and ZSTD_outBuffer are three words each: an address, a size and a position. */
const CURSOR_BYTES = 12;
/** From zstd_errors.h. */
const ERRORS = { unknownPrefix: -10, windowTooLarge: -16, wrongChecksum: -22, wrongDictionary: -32, noMemory: -64 };

let loading: Promise<Libzstd> | undefined;

export function isZstd(head: Buffer): boolean {
  return /^(28b52ffd|5.2a4d18)/.test(head.toString("hex", 0, 4));
}

/** Holds two buffers and a frame's window, which the decoder limits to 128 MiB, however far the input expands. */
export async function* unzstd(chunks: AsyncIterable<Buffer>, name: string): AsyncGenerator<Buffer> {
  loading ??= load();
  const zstd = await loading;
  const context = zstd.ZSTD_createDCtx();
  const cursors = zstd.malloc(2 * CURSOR_BYTES + 2 * BUFFER_BYTES);
  const input = cursors + 2 * CURSOR_BYTES;
  const output = input + BUFFER_BYTES;
  // Views are made anew for each use, since memory that grows leaves the old ones empty.
  const bytesAt = (address: number, length: number): Uint8Array => new Uint8Array(zstd.memory.buffer, address, length);
  const words = (): Uint32Array => new Uint32Array(zstd.memory.buffer, cursors, 6);
  let inFrame = false;

  function* unpackPiece(piece: Buffer): Generator<Buffer> {
    bytesAt(input, piece.length).set(piece);
    for (let taken = 0, given = 0; taken < piece.length || (inFrame && given === BUFFER_BYTES); ) {
      words().set([input, piece.length, taken, output, BUFFER_BYTES, 0]);
      const outcome = zstd.ZSTD_decompressStream(context, cursors + CURSOR_BYTES, cursors);
      if (outcome < 0) throw failure(outcome, name);
      inFrame = outcome > 0;
      [, , taken, , , given] = words();
      if (given > 0) yield Buffer.from(bytesAt(output, given));
    }
  }

  try {
    if (context === 0 || cursors === 0) throw failure(ERRORS.noMemory, name);
    for await (const chunk of chunks)
      for (let at = 0; at < chunk.length; at += BUFFER_BYTES) yield* unpackPiece(chunk.subarray(at, at + BUFFER_BYTES));
    if (inFrame) throw damaged(name, "Zstandard", "it is cut short");
  } finally {
    zstd.ZSTD_freeDCtx(context);
    zstd.free(cursors);
  }
}

/**
 * Takes the C functions out of zstddec, whose version is pinned for that. Its own `decodeStreaming` cannot wait for
 * input, loops for ever on an error, and frees nothing when its reader stops early.
 */
async function load(): Promise<Libzstd> {
  const { ZSTDDecoder } = await import("zstddec/stream");
  const decoder = new ZSTDDecoder();
  const start = decoder._init;
  let functions: Libzstd | undefined;
  decoder._init = (source) => {
    start(source);
    functions = source.instance.exports as unknown as Libzstd;
  };
  await decoder.init();
  assert(functions, "zstddec was started by other code in this process");
  return functions;
}

function failure(code: number, name: string): Error {
  const repack = "Unpack it, and pack it again with plain `zstd`.";
  switch (code) {
    case ERRORS.windowTooLarge:
      return notSupported(`The Zstandard window of ${name}, which is above 128 MiB,`, repack);
    case ERRORS.wrongDictionary:
      return notSupported(`The Zstandard dictionary that ${name} needs`, repack);
    case ERRORS.noMemory:
      return new RangeError(`There is no memory left to unpack ${name}.`);
    case ERRORS.wrongChecksum:
      return damaged(name, "Zstandard", "its content does not match its checksum");
    case ERRORS.unknownPrefix:
      return damaged(name, "Zstandard", "bytes that are not Zstandard follow its compressed data");
    default:
      return damaged(name, "Zstandard", "its compressed data is corrupt");
  }
}
