// The formats of a message, whose bytes hold one value: a key or a value of a queue, for example.
import { utf8Text } from "../base/decode.ts";
import { show } from "../base/show.ts";
import { toJsonLines } from "./json/encode.ts";
import { parseJson } from "./json/parse.ts";
import { type Decode, type Encode, type FormatUse, isSchemaFormat, type SchemaFormat } from "./schema-format.ts";

export const MESSAGE_FORMATS = ["json", "text", "bytes"] as const;

/** A format of the user's own. A source needs `decode`, and a sink `encode`. */
export interface Codec<T> {
  decode?(bytes: Uint8Array): T | Promise<T>;
  encode?(value: T): Uint8Array | Promise<Uint8Array>;
}

export type MessageFormat<T> = (typeof MESSAGE_FORMATS)[number] | Codec<T>;

/** A schema is loaded here, so that what is wrong with it is not taken for the fault of a message. */
export async function openDecoder(format: MessageFormat<unknown> | SchemaFormat, use: FormatUse): Promise<Decode> {
  return isSchemaFormat(format) ? format.decoder(use) : decoderOf(format);
}

export async function openEncoder(format: MessageFormat<unknown> | SchemaFormat, use: FormatUse): Promise<Encode> {
  return isSchemaFormat(format) ? format.encoder(use) : encoderOf(format);
}

export function decoderOf(format: MessageFormat<unknown>): Decode {
  if (format === "text") return textOf;
  if (format === "json") return (bytes) => parseJson(textOf(bytes));
  // Copies, since a view would keep the whole response in memory.
  if (format === "bytes") return (bytes) => new Uint8Array(bytes);
  return (bytes) => format.decode?.(Buffer.from(bytes));
}

export function encoderOf(format: MessageFormat<unknown>): Encode {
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
  return bytes && (utf8Text(bytes) ?? new Uint8Array(bytes));
}

function textOf(bytes: Buffer): string {
  const text = utf8Text(bytes);
  if (text === undefined) throw new Error("it is not UTF-8");
  return text;
}

function bytesOf(value: unknown): Buffer {
  if (value instanceof Uint8Array) return Buffer.from(value);
  throw new Error(`${show(value)} is not a Uint8Array`);
}
