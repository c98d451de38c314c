// Avro's binary encoding. It is written here because avsc's reader believes the counts that a message claims, rounds
// 64-bit integers and replaces bytes that are not UTF-8.
import { utf8Text } from "../../base/decode.ts";
import { type Integer, integer } from "../../schema/values.ts";

/** Nulls and empty records take no bytes, so a message's length alone does not bound the work. */
const FREE_VALUES = 100_000;
const VALUES_PER_BYTE = 4;
const MAX_DEPTH = 500;

export class Input {
  readonly #bytes: Buffer;
  #at: number;
  #valuesLeft: number;
  #depth = 0;

  constructor(bytes: Buffer, start = 0) {
    this.#bytes = bytes;
    this.#at = start;
    this.#valuesLeft = FREE_VALUES + VALUES_PER_BYTE * bytes.length;
  }

  get left(): number {
    return this.#bytes.length - this.#at;
  }

  long(): Integer {
    let zigzag = 0;
    // Seven bytes hold 49 bits, which a number keeps exactly.
    for (let scale = 1; scale < 2 ** 49; scale *= 128) {
      const byte = this.byte();
      zigzag += (byte & 127) * scale;
      if (byte < 128) return zigzag % 2 === 0 ? zigzag / 2 : -(zigzag + 1) / 2;
    }
    let wide = BigInt(zigzag);
    for (let shift = 49n; shift <= 63n; shift += 7n) {
      const byte = this.byte();
      wide |= BigInt(byte & 127) << shift;
      if (byte < 128 && wide >> 64n === 0n) return integer((wide >> 1n) ^ -(wide & 1n));
    }
    throw new Error("it has an integer of more than 64 bits");
  }

  int(): number {
    const value = this.long();
    if (value >= -(2 ** 31) && value < 2 ** 31) return value as number;
    throw new Error(`it has ${value} in place of an int`);
  }

  byte(): number {
    return this.#bytes[this.#take(1)];
  }

  float(): number {
    return this.#bytes.readFloatLE(this.#take(4));
  }

  double(): number {
    return this.#bytes.readDoubleLE(this.#take(8));
  }

  /** A view, of as many bytes as the message says unless `size` is given. */
  bytes(size = this.int()): Buffer {
    return this.#bytes.subarray(this.#take(size), this.#at);
  }

  text(size?: number): string {
    const text = utf8Text(this.bytes(size));
    if (text === undefined) throw new Error("it has a string that is not UTF-8");
    return text;
  }

  /** The number of items in the next block of an array or a map. Zero ends it. */
  block(): number {
    const count = this.int();
    // A negative count is followed by the block's size in bytes.
    if (count < 0) this.long();
    this.#spend(Math.abs(count));
    return Math.abs(count);
  }

  enter(fieldCount: number): void {
    this.#spend(fieldCount);
    if (++this.#depth > MAX_DEPTH) throw new Error(`its records are nested more than ${MAX_DEPTH} deep`);
  }

  leave(): void {
    this.#depth--;
  }

  #spend(values: number): void {
    this.#valuesLeft -= values;
    if (this.#valuesLeft < 0) throw new Error(`it claims far more values than its ${this.#bytes.length} bytes hold`);
  }

  #take(size: number): number {
    if (size < 0) throw new Error("it has a negative length");
    if (size > this.left) throw new Error("it ends before its schema does");
    this.#at += size;
    return this.#at - size;
  }
}

export class Output {
  #bytes = Buffer.allocUnsafe(1024);
  /** Setting it back discards what was written since. */
  length = 0;

  long(value: Integer): void {
    this.#reserve(10);
    if (typeof value === "number" && Math.abs(value) < 2 ** 52) {
      let zigzag = value < 0 ? -2 * value - 1 : 2 * value;
      for (; zigzag >= 128; zigzag = Math.floor(zigzag / 128)) this.#bytes[this.length++] = (zigzag % 128) | 128;
      this.#bytes[this.length++] = zigzag;
      return;
    }
    let wide = (BigInt(value) << 1n) ^ (BigInt(value) >> 63n);
    for (; wide >= 128n; wide >>= 7n) this.#bytes[this.length++] = Number(wide & 127n) | 128;
    this.#bytes[this.length++] = Number(wide);
  }

  byte(value: number): void {
    this.#reserve(1);
    this.#bytes[this.length++] = value;
  }

  float(value: number): void {
    this.#reserve(4);
    this.length = this.#bytes.writeFloatLE(value, this.length);
  }

  double(value: number): void {
    this.#reserve(8);
    this.length = this.#bytes.writeDoubleLE(value, this.length);
  }

  raw(bytes: Uint8Array): void {
    this.#reserve(bytes.length);
    this.#bytes.set(bytes, this.length);
    this.length += bytes.length;
  }

  text(text: string): void {
    const size = Buffer.byteLength(text);
    this.long(size);
    this.#reserve(size);
    this.length += this.#bytes.write(text, this.length);
  }

  copy(): Buffer {
    return Buffer.from(this.#bytes.subarray(0, this.length));
  }

  #reserve(size: number): void {
    if (this.length + size <= this.#bytes.length) return;
    this.#bytes = Buffer.concat([this.#bytes.subarray(0, this.length)], 2 * (this.length + size));
  }
}

/** From two's complement, with the highest byte first. */
export function unscaledOf(bytes: Buffer): Integer {
  if (bytes.length === 0) return 0;
  if (bytes.length <= 6) return bytes.readIntBE(0, bytes.length);
  if (bytes.length > 1024) throw new Error(`it has a decimal of ${bytes.length} bytes`);
  return integer(BigInt.asIntN(8 * bytes.length, BigInt(`0x${bytes.toString("hex")}`)));
}

/** As few bytes of two's complement as hold the value, but no fewer than `least`. */
export function bytesOfUnscaled(value: Integer, least: number): Buffer {
  const wide = BigInt(value);
  const size = Math.max(least, ((wide < 0n ? ~wide : wide).toString(2).length >> 3) + 1);
  const hex = BigInt.asUintN(8 * size, wide).toString(16);
  return Buffer.from(hex.padStart(2 * size, "0"), "hex");
}
