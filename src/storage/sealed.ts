// Guards a checkpoint's files with a version, a length and a checksum.
import { crc32 } from "node:zlib";
import { MillraceError } from "../base/errors.ts";

// A sealed file is: "MLRC", the format version (u32), the body's length (u32), the body's CRC-32 (u32), the body.
// Numbers are little-endian.
const MAGIC = "MLRC";
const HEADER_BYTES = 16;

export function seal(version: number, parts: readonly Uint8Array[]): Buffer {
  const file = Buffer.concat([Buffer.alloc(HEADER_BYTES), ...parts]);
  file.write(MAGIC, "latin1");
  file.writeUInt32LE(version, 4);
  file.writeUInt32LE(file.length - HEADER_BYTES, 8);
  file.writeUInt32LE(crc32(file.subarray(HEADER_BYTES)), 12);
  return file;
}

/** The body of a checkpoint's file, or an error that names the file. */
export function unseal(location: string, bytes: Uint8Array | undefined, version: number): Buffer {
  if (!bytes) throw damagedCheckpoint(location, "it is missing");
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (file.length < HEADER_BYTES || file.toString("latin1", 0, 4) !== MAGIC || file.readUInt32LE(4) === 0) {
    throw damagedCheckpoint(location, "it does not start as a checkpoint's file does");
  }
  if (file.readUInt32LE(4) > version) {
    throw new MillraceError("FORMAT_TOO_NEW", {
      message: `${location} has format ${file.readUInt32LE(4)}, but this release reads formats up to ${version}.`,
      fix: "Use the release of Millrace that wrote it, or a later one.",
    });
  }
  const body = file.subarray(HEADER_BYTES);
  if (body.length !== file.readUInt32LE(8)) throw damagedCheckpoint(location, "its length is wrong");
  if (crc32(body) !== file.readUInt32LE(12)) throw damagedCheckpoint(location, "its checksum is wrong");
  return body;
}

export function damagedCheckpoint(location: string, cause: string): MillraceError {
  return new MillraceError("CHECKPOINT_DAMAGED", {
    message: `Cannot restore from ${location}: ${cause}.`,
    fix: "Put the file back from a backup, start --from another savepoint, or start without the state (`millrace run --fresh`).",
  });
}
