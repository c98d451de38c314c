import { isUtf8 } from "node:buffer";
import { toJsonLines } from "../../formats/json/encode.ts";
import { parseJson } from "../../formats/json/parse.ts";
import { show } from "../kit/index.ts";
import type { Format } from "./types.ts";

export type Decode = (bytes: Buffer) => unknown;
export type Encode = (value: unknown) => Buffer | Promise<Buffer>;

export function decoderOf(format: Format<unknown>): Decode {
  if (format === "text") return textOf;
  if (format === "json") return (bytes) => parseJson(textOf(bytes));
  // Copies, since a view would keep the whole response in memory.
  if (format === "bytes") return (bytes) => new Uint8Array(bytes);
  return (bytes) => format.decode?.(Buffer.from(bytes));
}

export function encoderOf(format: Format<unknown>): Encode {
  if (format === "json") return (value) => Buffer.from(toJsonLines([value]).slice(0, -1));
  if (format === "bytes") return bytesOf;
  if (format === "text") {
    return (value) => {
      if (["string", "number", "bigint", "boolean"].includes(typeof value)) return Buffer.from(String(value));
      throw new Error(`${show(value)} is not text`);
    };
  }
  return (value) => {
    const bytes = format.encode?.(value);
    return bytes instanceof Promise ? bytes.then(bytesOf) : bytesOf(bytes);
  };
}

export function textOrBytes(bytes: Buffer | null): string | Uint8Array | null {
  return bytes && (isUtf8(bytes) ? bytes.toString() : new Uint8Array(bytes));
}

function textOf(bytes: Buffer): string {
  const text = bytes.toString();
  if (text.includes("\uFFFD") && !isUtf8(bytes)) throw new Error("it is not UTF-8");
  return text;
}

function bytesOf(value: unknown): Buffer {
  if (value instanceof Uint8Array) return Buffer.from(value);
  throw new Error(`${show(value)} is not a Uint8Array`);
}
