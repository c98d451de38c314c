export const TAB = 0x09;
export const LF = 0x0a;
export const CR = 0x0d;
export const SPACE = 0x20;
export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const OPEN_BRACKET = 0x5b;
export const BACKSLASH = 0x5c;
export const CLOSE_BRACKET = 0x5d;
export const OPEN_BRACE = 0x7b;
export const CLOSE_BRACE = 0x7d;

export function isWhitespace(byte: number): boolean {
  return byte === SPACE || byte === LF || byte === CR || byte === TAB;
}

/** Counts LF, CRLF and CR. `previous` is the byte before these. */
export function countLineEnds(bytes: Uint8Array, previous = 0): number {
  let count = 0;
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index];
    if (byte <= CR && (byte === CR || (byte === LF && (index > 0 ? bytes[index - 1] : previous) !== CR))) count++;
  }
  return count;
}

/** Bytes that can be read from any position. */
export interface Readable {
  /** Gives the number of bytes read, which is at least one. */
  read(target: Uint8Array, index: number, length: number, position: number): Promise<number>;
}

export async function readAt(handle: Readable, position: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafeSlow(length);
  for (let index = 0; index < length; ) index += await handle.read(bytes, index, length - index, position + index);
  return bytes;
}

export async function* chunksOf(handle: Readable, from: number, to: number, bytes: number): AsyncGenerator<Buffer> {
  for (let position = from; position < to; position += bytes) {
    yield await readAt(handle, position, Math.min(bytes, to - position));
  }
}
