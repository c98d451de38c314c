// Encodes and decodes one value of any shape.
import { setField } from "../../base/set-field.ts";
import { ByteReader, ByteWriter, damaged } from "./bytes.ts";
import { foundAt, kindOf, MAX_BIGINT_DIGITS, MAX_DEPTH, NotPlainData } from "./kinds.ts";

// The encoding of any plain value: a tag, then its content. Checkpoints store it, so a tag never changes.
// It is our own because MessagePack libraries lose lone surrogates, -0 or `__proto__`, and flatten class instances.
const UNDEFINED = 0;
const NULL = 1;
const FALSE = 2;
const TRUE = 3;
const INT = 4;
const FLOAT = 5;
const STRING = 6;
const BIGINT = 7;
const DATE = 8;
const BYTES = 9;
const BUFFER = 10;
const ARRAY = 11;
const SET = 12;
const MAP = 13;
const OBJECT = 14;
const BARE_OBJECT = 15;

export function isInt32(value: unknown): value is number {
  return typeof value === "number" && (value | 0) === value && (value !== 0 || 1 / value > 0);
}

export function writeValue(out: ByteWriter, value: unknown, depth = 0): void {
  switch (typeof value) {
    case "undefined":
      out.u8(UNDEFINED);
      break;
    case "boolean":
      out.u8(value ? TRUE : FALSE);
      break;
    case "number":
      writeNumber(out, value);
      break;
    case "string":
      out.u8(STRING);
      out.text(value);
      break;
    case "bigint": {
      const digits = value.toString();
      if (tooManyDigits(digits)) throw new NotPlainData(value);
      out.u8(BIGINT);
      out.text(digits);
      break;
    }
    case "object":
      if (value === null) out.u8(NULL);
      else if (Array.isArray(value) && Object.getPrototypeOf(value) === Array.prototype)
        writeArray(out, value, depth + 1);
      else writeObject(out, value, depth + 1);
      break;
    default:
      throw new NotPlainData(value);
  }
}

function tooManyDigits(text: string): boolean {
  return text.length > MAX_BIGINT_DIGITS + (text[0] === "-" ? 1 : 0);
}

function writeNumber(out: ByteWriter, value: number): void {
  const whole = isInt32(value);
  const at = out.reserve(whole ? 5 : 9);
  out.buffer[at] = whole ? INT : FLOAT;
  if (whole) out.view.setInt32(at + 1, value, true);
  else out.view.setFloat64(at + 1, value, true);
}

function writeArray(out: ByteWriter, items: unknown[], depth: number): void {
  if (depth > MAX_DEPTH) throw new NotPlainData(items, true);
  out.u8(ARRAY);
  out.u32(items.length);
  let at = 0;
  try {
    for (; at < items.length; at++) {
      const item = items[at];
      if (typeof item === "number") writeNumber(out, item);
      else writeValue(out, item, depth);
    }
  } catch (error) {
    throw foundAt(error, at);
  }
}

function writeObject(out: ByteWriter, value: object, depth: number): void {
  if (depth > MAX_DEPTH) throw new NotPlainData(value, true);
  const kind = kindOf(value);
  if (kind === undefined) throw new NotPlainData(value);
  let step: string | number = 0;
  try {
    if (kind === "object" || kind === "bare-object") {
      const names = Object.keys(value);
      out.u8(kind === "object" ? OBJECT : BARE_OBJECT);
      out.u32(names.length);
      for (step of names) {
        out.text(step);
        writeValue(out, (value as Record<string, unknown>)[step], depth);
      }
    } else if (kind === "array" || kind === "set") {
      const items = [...(value as Iterable<unknown>)];
      out.u8(kind === "array" ? ARRAY : SET);
      out.u32(items.length);
      for (; step < items.length; step++) writeValue(out, items[step], depth);
    } else if (kind === "map") {
      out.u8(MAP);
      out.u32((value as Map<unknown, unknown>).size);
      for (const [key, item] of value as Map<unknown, unknown>) {
        writeValue(out, key, depth);
        writeValue(out, item, depth);
        step++;
      }
    } else if (kind === "date") {
      out.u8(DATE);
      out.f64((value as Date).getTime());
    } else {
      out.u8(kind === "bytes" ? BYTES : BUFFER);
      out.u32((value as Uint8Array).length);
      out.raw(value as Uint8Array);
    }
  } catch (error) {
    throw foundAt(error, step);
  }
}

export function readValue(input: ByteReader, depth = 0): unknown {
  if (depth > MAX_DEPTH) throw damaged("they are nested too deep");
  const tag = input.u8();
  switch (tag) {
    case UNDEFINED:
      return undefined;
    case NULL:
      return null;
    case FALSE:
    case TRUE:
      return tag === TRUE;
    case INT:
      return input.u32() | 0;
    case FLOAT:
      return input.f64();
    case STRING:
      return input.text();
    case BIGINT: {
      const digits = input.text();
      if (tooManyDigits(digits)) throw damaged("a bigint is too long");
      if (!/^-?\d+$/.test(digits)) throw damaged("a bigint has no digits");
      return BigInt(digits);
    }
    case DATE:
      return new Date(input.f64());
    case BYTES:
      return new Uint8Array(input.raw(input.u32()));
    case BUFFER:
      return Buffer.from(input.raw(input.u32()));
    case ARRAY:
    case SET: {
      // The array is grown item by item, so that a damaged length runs out of bytes before it can claim memory.
      const items: unknown[] = [];
      for (let left = input.u32(); left > 0; left--) items.push(readValue(input, depth + 1));
      return tag === ARRAY ? items : new Set(items);
    }
    case MAP: {
      const map = new Map<unknown, unknown>();
      for (let left = input.u32(); left > 0; left--) map.set(readValue(input, depth + 1), readValue(input, depth + 1));
      return map;
    }
    case OBJECT:
    case BARE_OBJECT: {
      const object: Record<string, unknown> = tag === OBJECT ? {} : Object.create(null);
      for (let left = input.u32(); left > 0; left--) setField(object, input.text(), readValue(input, depth + 1));
      return object;
    }
    default:
      throw damaged(`${tag} is not a known tag`);
  }
}

export function valueToBase64(value: unknown): string {
  const out = new ByteWriter();
  writeValue(out, value);
  return out.bytes().toString("base64");
}

export function valueFromBase64(text: string): unknown {
  const input = new ByteReader(Buffer.from(text, "base64"));
  const value = readValue(input);
  input.end();
  return value;
}
