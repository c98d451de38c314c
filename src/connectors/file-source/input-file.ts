// What is known of a file before its format is: its compression and encoding, and whether it has changed since.
import { createHash } from "node:crypto";
import { chunksOf, readAt } from "../../formats/bytes.ts";
import { type Compression, compressionOf, unpack } from "../../formats/compression.ts";
import { notSupported } from "../../formats/errors.ts";
import { encodingOf, isS3Location, MillraceError } from "../kit/index.ts";
import { fileChanged } from "./errors.ts";
import { asListed, type Handle, type Listed, type Store } from "./store.ts";

/** What a file's first bytes tell. */
export interface Content {
  encoding: string;
  /** The length of the byte-order mark, which is no part of the text. */
  markBytes: number;
  packing?: Compression | "parquet";
}

/** A file as it was when the job listed it. What is appended later is not read. */
export interface InputFile extends Listed, Content {
  /** A hash of the last bytes. An edit that moves them has moved the records away from their stored offsets. */
  tail: string;
  /** For a watched file: the offsets at which reading stops, in its text and in its unpacked bytes. */
  textEnd?: number;
  unpackedEnd?: number;
  /** Whether the file is watched, and so may end anywhere. */
  growing?: boolean;
}

export const HEAD_BYTES = 8;
export const TAIL_BYTES = 1024;
const PEEK_BYTES = 2 ** 12;

// These patterns match a file's first bytes, in hex.
const PARQUET = /^5041523115/;
const FOREIGN: [RegExp, string][] = [
  [/^(1f8b|28b52ffd)/, "a file that is compressed twice"],
  [PARQUET, "Parquet through gzip or a pipe"],
  [/^425a683.314159/, "bzip2"],
  [/^fd377a585a00/, "xz"],
  [/^4152524f57310000/, "Arrow"],
  [/^504b0304/, "zip or Excel"],
  [/^d0cf11e0/, "Excel"],
  [/^(fffe0000|0000feff)/, "UTF-32"],
];
/** UTF-16 without a mark is valid UTF-8 too, with a zero in every second byte. */
const ALTERNATE_ZEROS = /^((?!00)..00){2}|^(00(?!00)..){2}/;

export async function describeFile(listed: Listed, handle: Handle, encoding: string | undefined): Promise<InputFile> {
  const file = asListed(listed);
  const { name, size, path } = file;
  let head = await readAt(handle, 0, Math.min(size, HEAD_BYTES));
  // An object's version says all that its tail would.
  const tail = isS3Location(path) ? file.version : await hashTail(handle, size);
  if (PARQUET.test(head.toString("hex"))) return { ...file, tail, encoding: "utf-8", markBytes: 0, packing: "parquet" };
  const packing = compressionOf(head);
  if (!packing) return { ...file, tail, ...describeText(head, name, encoding) };

  head = Buffer.alloc(0);
  for await (const chunk of unpack(packing, chunksOf(handle, 0, size, PEEK_BYTES), name)) {
    head = Buffer.concat([head, chunk]);
    if (head.length >= HEAD_BYTES) break;
  }
  return { ...file, tail, ...describeText(head, name, encoding), packing };
}

/** Gives undefined for a file that has been emptied, which is how a user gets a job past one that is lost. */
export async function reopen(file: InputFile, store: Store): Promise<Handle | undefined> {
  const remote = isS3Location(file.path);
  const now = await store.look(file);
  if (!now) throw fileChanged(file.name, remote ? "has been deleted" : "has been deleted, or is not on this machine,");
  if (now.size === 0) return undefined;
  if (now.size < file.size) throw fileChanged(file.name, `has shrunk from ${file.size} to ${now.size} bytes`);
  const handle = await store.open(file);
  try {
    if ((remote ? now.version : await hashTail(handle, file.size)) === file.tail) return handle;
    throw fileChanged(file.name, "has been rewritten");
  } catch (error) {
    await handle.close();
    throw error;
  }
}

/** Whether an offset in the text is one in the file, so that reading can start anywhere. */
export function isSeekable({ encoding, packing }: Content): boolean {
  return encoding === "utf-8" && (packing === undefined || packing === "parquet");
}

export function describeText(bytes: Buffer, name: string, named: string | undefined): Content {
  const head = bytes.toString("hex", 0, HEAD_BYTES);
  const foreign = FOREIGN.find(([pattern]) => pattern.test(head));
  if (foreign) {
    const fix = "Convert the data to a Parquet file, or to JSON Lines, JSON, CSV or text, plain or with gzip.";
    throw notSupported(`Reading ${foreign[1]} (${name})`, fix);
  }
  if (named !== undefined || !ALTERNATE_ZEROS.test(head)) return encodingOf(bytes, named);
  throw new MillraceError("BAD_ENCODING", {
    message: `${name} is not UTF-8 text, and has no byte-order mark.`,
    fix: 'Save the file as UTF-8, or name its encoding. For UTF-16 from Windows, pass encoding: "utf-16le" to fileSource.',
  });
}

export async function hashTail(handle: Handle, size: number): Promise<string> {
  const length = Math.min(size, TAIL_BYTES);
  return hashOf(await readAt(handle, size - length, length));
}

export function hashOf(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex").slice(0, 16);
}
