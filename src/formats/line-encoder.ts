// What the formats of lines share in writing: a buffer of text, and gzip.
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import type { Encoder, Encoding, EncodingOptions } from "./encoding.ts";

export const LINE_CHUNK_BYTES = 256 * 1024;
/** What V8 spends on joining two strings without copying them, a few times over for each batch. */
const JOIN_BYTES = 128;

type Encode = (records: readonly unknown[], first: boolean) => string;

/** For a format without a header, whose files can be laid end to end. */
export function lineEncoding(encode: Encode, { compression }: EncodingOptions): Encoding {
  return {
    chunkBytes: LINE_CHUNK_BYTES,
    newFile: () => new LineEncoder(encode, compression === "gzip"),
    join: (files) => files,
  };
}

/** Members that follow each other are one gzip file. */
export function compressed(text: string, compress: boolean): string | Promise<Uint8Array> {
  return compress && text ? promisify(gzip)(text) : text;
}

export class LineEncoder implements Encoder {
  memoryBytes = 0;
  readonly revision: number | undefined;
  readonly #encode: Encode;
  readonly #compress: boolean;
  #text = "";
  #first = true;

  constructor(encode: Encode, compress: boolean, revision?: number) {
    this.revision = revision;
    this.#encode = encode;
    this.#compress = compress;
  }

  get buffered(): number {
    return this.#text.length;
  }

  add(records: readonly unknown[]): void {
    const text = this.#encode(records, this.#first);
    this.#text += text;
    this.#first = false;
    this.memoryBytes += text.length + JOIN_BYTES;
  }

  setAside(): Uint8Array {
    return Buffer.from(this.#takeText());
  }

  putBack(piece: Uint8Array): void {
    this.#text += Buffer.from(piece.buffer, piece.byteOffset, piece.length).toString();
  }

  take(): string | Promise<Uint8Array> {
    return compressed(this.#takeText(), this.#compress);
  }

  #takeText(): string {
    const text = this.#text;
    this.#text = "";
    this.memoryBytes = 0;
    return text;
  }
}
