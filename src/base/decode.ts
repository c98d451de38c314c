// The one place where bytes become text: by a byte-order mark, else the named encoding, else strict UTF-8.
import { isUtf8 } from "node:buffer";
import { MillraceError } from "./errors.ts";

export interface Encoding {
  /** The encoding's name, as `TextDecoder` knows it. */
  encoding: string;
  /** The length of the byte-order mark, which is no part of the text. */
  markBytes: number;
}

const MARKS: [hex: string, encoding: string][] = [
  ["efbbbf", "utf-8"],
  ["fffe", "utf-16le"],
  ["feff", "utf-16be"],
];

export function encodingOf(head: Buffer, named = "utf-8"): Encoding {
  const [mark = "", encoding = named] = MARKS.find(([hex]) => head.toString("hex", 0, 3).startsWith(hex)) ?? [];
  return { encoding: new TextDecoder(encoding).encoding, markBytes: mark.length / 2 };
}

/**
 * Gives a function that decodes the chunks that follow the mark, in order. `fix` says how the user can name another
 * encoding, if at all.
 */
export function decoder(encoding: string, name: string, fix: string): (chunk: Uint8Array, last: boolean) => string {
  const strict = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  return (chunk, last) => {
    try {
      // Without `stream`, some releases of Node read Windows-1252 as Latin-1, and lose the euro sign.
      return strict.decode(chunk, { stream: true }) + (last ? strict.decode() : "");
    } catch (cause) {
      throw new MillraceError("BAD_ENCODING", { message: `${name} is not valid ${encoding} text.`, fix, cause });
    }
  };
}

/** Decodes a whole small file that people write, such as a script. */
export function decodeText(
  bytes: Buffer,
  name: string,
  named?: string,
  fix = "Save it with the encoding UTF-8.",
): string {
  const { encoding, markBytes } = encodingOf(bytes, named);
  return decoder(encoding, name, fix)(bytes.subarray(markBytes), true);
}

/** For one value among many, such as a message's key, in which a mark is data. Undefined if it is not UTF-8. */
export function utf8Text(bytes: Buffer): string | undefined {
  const text = bytes.toString();
  // Only text with a replacement character can be invalid, so most is spared a second pass.
  return !text.includes("\uFFFD") || isUtf8(bytes) ? text : undefined;
}

export function isEncoding(name: unknown): boolean {
  try {
    return typeof name === "string" && new TextDecoder(name).encoding !== "";
  } catch {
    return false;
  }
}
