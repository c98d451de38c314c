// Kafka's record batch, format 2. The client library's own codec garbles timestamps that lie more than 2^31 ms apart,
// and checks no checksum, so only its compression and its CRC-32C are used here.
import type { Compression, Library } from "./library.ts";

export interface Message {
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: Buffer | null, value: Buffer | null][];
  /** The record's time, in epoch milliseconds. */
  timestamp: number;
}

export interface RawRecord extends Message {
  offset: number;
}

/** A batch whose checksum is right. Its records are not unpacked yet. */
export interface Batch {
  firstOffset: number;
  lastOffset: number;
  leaderEpoch: number;
  isTransactional: boolean;
  /** The batch holds the marker that ends a transaction. */
  isControl: boolean;
  producerId: bigint;
  producerEpoch: number;
  bytes: Buffer;
}

/** Who writes a transactional batch, and the number by which the broker recognises a repeat. */
export interface BatchIdentity {
  producerId: bigint;
  epoch: number;
  sequence: number;
}

/** Where each field of a batch's header starts. */
const AT = {
  length: 8,
  leaderEpoch: 12,
  format: 16,
  checksum: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  producerEpoch: 51,
  sequence: 53,
  count: 57,
  records: 61,
} as const;
const FORMAT = 2;
const COMPRESSION = 0b111;
const LOG_APPEND_TIME = 1 << 3;
const TRANSACTIONAL = 1 << 4;
const CONTROL = 1 << 5;
const COMMIT_MARKER = 1;
/** Upper bounds on what the format adds to a record's own bytes, and to each header's. */
const RECORD_OVERHEAD_BYTES = 36;
const HEADER_OVERHEAD_BYTES = 10;

/** An upper bound on a message's size in a batch, before compression. */
export function boundOf({ key, value, headers }: Message): number {
  let bytes = RECORD_OVERHEAD_BYTES + (key?.length ?? 0) + (value?.length ?? 0);
  for (const [name, content] of headers) bytes += HEADER_OVERHEAD_BYTES + (name?.length ?? 0) + (content?.length ?? 0);
  return bytes;
}

export async function encodeBatch(
  library: Library,
  messages: readonly Message[],
  compression: Compression = "none",
  identity?: BatchIdentity,
): Promise<Buffer> {
  const algorithm = library.compressionsAlgorithms[compression];
  const records = encodeRecords(messages);
  const body = algorithm.compress ? await algorithm.compress(records) : algorithm.compressSync(records);
  const latest = messages.reduce((most, { timestamp }) => Math.max(most, timestamp), 0);
  const batch = Buffer.concat([Buffer.alloc(AT.records), body]);
  batch.writeInt32BE(batch.length - AT.leaderEpoch, AT.length);
  batch.writeInt32BE(-1, AT.leaderEpoch);
  batch.writeInt8(FORMAT, AT.format);
  batch.writeInt16BE(algorithm.bitmask | (identity ? TRANSACTIONAL : 0), AT.attributes);
  batch.writeInt32BE(messages.length - 1, AT.lastOffsetDelta);
  batch.writeBigInt64BE(BigInt(messages[0].timestamp), AT.firstTimestamp);
  batch.writeBigInt64BE(BigInt(latest), AT.maxTimestamp);
  batch.writeBigInt64BE(identity?.producerId ?? -1n, AT.producerId);
  batch.writeInt16BE(identity?.epoch ?? -1, AT.producerEpoch);
  batch.writeInt32BE(identity?.sequence ?? -1, AT.sequence);
  batch.writeInt32BE(messages.length, AT.count);
  batch.writeUInt32BE(library.crc32c(batch.subarray(AT.attributes)), AT.checksum);
  return batch;
}

/** The whole batches up to the first damaged one, and what is wrong with that. A broker may cut the last one short. */
export function splitBatches(library: Library, bytes: Buffer): { batches: Batch[]; damage?: string } {
  const batches: Batch[] = [];
  for (let start = 0; start + AT.checksum <= bytes.length; ) {
    const format = bytes.readInt8(start + AT.format);
    if (format !== FORMAT) return { batches, damage: `its format is ${format}, and only format ${FORMAT} can be read` };
    const size = AT.leaderEpoch + bytes.readInt32BE(start + AT.length);
    if (size < AT.records) return { batches, damage: "its length is wrong" };
    if (start + size > bytes.length) break;
    const batch = bytes.subarray(start, start + size);
    if (library.crc32c(batch.subarray(AT.attributes)) !== batch.readUInt32BE(AT.checksum))
      return { batches, damage: "its checksum is wrong" };
    const firstOffset = Number(batch.readBigInt64BE(0));
    const attributes = batch.readInt16BE(AT.attributes);
    batches.push({
      firstOffset,
      lastOffset: firstOffset + batch.readInt32BE(AT.lastOffsetDelta),
      leaderEpoch: batch.readInt32BE(AT.leaderEpoch),
      isTransactional: (attributes & TRANSACTIONAL) !== 0,
      isControl: (attributes & CONTROL) !== 0,
      producerId: batch.readBigInt64BE(AT.producerId),
      producerEpoch: batch.readInt16BE(AT.producerEpoch),
      bytes: batch,
    });
    start += size;
  }
  return { batches };
}

export function recordsOf(library: Library, { bytes, firstOffset }: Batch): RawRecord[] {
  const attributes = bytes.readInt16BE(AT.attributes);
  const algorithm = library.compressionsAlgorithmsByBitmask[attributes & COMPRESSION];
  if (!algorithm) throw new Error(`the batch at offset ${firstOffset} has an unknown compression`);
  const body = algorithm.decompressSync(bytes.subarray(AT.records));
  const cursor = new Cursor(Buffer.from(body.buffer, body.byteOffset, body.length));
  const stampedByBroker = (attributes & LOG_APPEND_TIME) !== 0;
  const baseMs = Number(bytes.readBigInt64BE(stampedByBroker ? AT.maxTimestamp : AT.firstTimestamp));
  const records: RawRecord[] = [];
  for (let left = bytes.readInt32BE(AT.count); left > 0; left--) {
    // The record's length and its attributes, which are unused.
    cursor.readVarint();
    cursor.at++;
    const deltaMs = cursor.readVarint();
    const record: RawRecord = {
      timestamp: stampedByBroker ? baseMs : baseMs + deltaMs,
      offset: firstOffset + cursor.readVarint(),
      key: cursor.readBytes(),
      value: cursor.readBytes(),
      headers: [],
    };
    for (let headers = cursor.readVarint(); headers > 0; headers--)
      record.headers.push([cursor.readBytes(), cursor.readBytes()]);
    records.push(record);
  }
  return records;
}

/** How the transaction ended, if this batch says. Compaction may have emptied a control batch. */
export function markerOf(library: Library, batch: Batch): "committed" | "aborted" | undefined {
  const key = batch.isControl ? recordsOf(library, batch)[0]?.key : undefined;
  if (!key) return undefined;
  return key.readInt16BE(2) === COMMIT_MARKER ? "committed" : "aborted";
}

function encodeRecords(messages: readonly Message[]): Buffer {
  const out = new Cursor(Buffer.allocUnsafe(messages.reduce((bytes, message) => bytes + boundOf(message), 0)));
  for (const [index, { key, value, headers, timestamp }] of messages.entries()) {
    const deltaMs = timestamp - messages[0].timestamp;
    let length = 1 + varintSize(deltaMs) + varintSize(index) + fieldSize(key) + fieldSize(value);
    length += varintSize(headers.length);
    for (const [name, content] of headers) length += fieldSize(name) + fieldSize(content);
    out.writeVarint(length);
    out.bytes[out.at++] = 0;
    out.writeVarint(deltaMs);
    out.writeVarint(index);
    out.writeBytes(key);
    out.writeBytes(value);
    out.writeVarint(headers.length);
    for (const header of headers) for (const part of header) out.writeBytes(part);
  }
  return out.bytes.subarray(0, out.at);
}

function fieldSize(bytes: Buffer | null): number {
  return bytes ? varintSize(bytes.length) + bytes.length : 1;
}

function varintSize(value: number): number {
  let size = 1;
  for (let rest = Math.floor((value < 0 ? -value - 1 : value) / 64); rest > 0; rest = Math.floor(rest / 128)) size++;
  return size;
}

/** Reads and writes zigzag varints. The sign bit is handled apart from the magnitude, so every safe integer is exact. */
class Cursor {
  readonly bytes: Buffer;
  at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  readVarint(): number {
    let byte = this.#readByte();
    const isNegative = (byte & 1) === 1;
    let magnitude = (byte & 0x7f) >> 1;
    for (let scale = 64; byte >= 0x80; scale *= 128) {
      byte = this.#readByte();
      magnitude += (byte & 0x7f) * scale;
    }
    return isNegative ? -magnitude - 1 : magnitude;
  }

  writeVarint(value: number): void {
    const magnitude = value < 0 ? -value - 1 : value;
    let byte = (magnitude % 64) * 2 + (value < 0 ? 1 : 0);
    for (let rest = Math.floor(magnitude / 64); rest > 0; rest = Math.floor(rest / 128)) {
      this.bytes[this.at++] = byte | 0x80;
      byte = rest % 128;
    }
    this.bytes[this.at++] = byte;
  }

  readBytes(): Buffer | null {
    const length = this.readVarint();
    if (length < 0) return null;
    if (this.at + length > this.bytes.length) throw endsEarly();
    this.at += length;
    return this.bytes.subarray(this.at - length, this.at);
  }

  writeBytes(bytes: Buffer | null): void {
    this.writeVarint(bytes ? bytes.length : -1);
    if (bytes) this.at += bytes.copy(this.bytes, this.at);
  }

  #readByte(): number {
    if (this.at >= this.bytes.length) throw endsEarly();
    return this.bytes[this.at++];
  }
}

function endsEarly(): Error {
  return new Error("a batch ends in the middle of a record");
}
