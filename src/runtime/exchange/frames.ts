// The frames that workers send each other.
import { type BatchEncoder, readBatch } from "../codec/batch-codec.ts";
import { ByteReader, ByteWriter, damaged } from "../codec/bytes.ts";
import { valueFromBase64, valueToBase64 } from "../codec/general.ts";
import type { Times } from "../operator.ts";

// A frame between workers is its kind (u8), the index of its exchange in the job's graph (u32), and a body.
// The body of a signal is one f64.
export const DATA = 0;
export const TIMED_DATA = 1;
export const WATERMARK = 2;
/** Its value is the checkpoint's id, and negative if the barrier is provisional. */
export const BARRIER = 3;
export const END = 4;
/** This kind flows from receiver to sender. */
export const CREDIT = 5;
/** These two kinds concern the whole subtask: its splits from subtask 0, and that a peer has started. */
export const SPLITS = 6;
export const READY = 7;
export const IDLE = 8;
/** A frame for the whole subtask: the lowest watermark of its splits that are aligned. */
export const PROGRESS = 9;
/** A frame between a node's operators on two subtasks: the sender's last checkpoint, then a message. */
export const MESSAGE = 10;
/** A frame for the whole subtask: how many beats its sender has sent. */
export const BEAT = 11;
/** The source at this index of the graph has passed a milestone. */
export const MILESTONE = 12;

export const HEADER_BYTES = 5;

export function kindOf(frame: Buffer): number {
  if (frame.length < HEADER_BYTES + 8 || frame[0] > MILESTONE) throw damaged("a frame has no valid header");
  return frame[0];
}

export function exchangeOf(frame: Buffer): number {
  return frame.readUInt32LE(1);
}

export function signalFrame(kind: number, exchange: number, value = 0): Buffer {
  const frame = Buffer.allocUnsafe(HEADER_BYTES + 8);
  frame[0] = kind;
  frame.writeUInt32LE(exchange, 1);
  frame.writeDoubleLE(value, HEADER_BYTES);
  return frame;
}

/** A signal that is followed by a value in the general encoding. */
export function valueFrame(kind: number, exchange: number, signal: number, value: unknown): Buffer {
  return Buffer.concat([signalFrame(kind, exchange, signal), Buffer.from(valueToBase64(value), "latin1")]);
}

export function valueIn(frame: Buffer): unknown {
  return valueFromBase64(frame.toString("latin1", HEADER_BYTES + 8));
}

export function signalOf(frame: Buffer): number {
  const value = frame.readDoubleLE(HEADER_BYTES);
  // A NaN among credits or watermarks would stall the job for good, with no error.
  if (frame[0] === WATERMARK || frame[0] === PROGRESS ? Number.isNaN(value) : !Number.isSafeInteger(value)) {
    throw damaged(`a signal has the value ${value}`);
  }
  return value;
}

/** What a frame costs in credits: its records, or its size if they are large. */
export function weightOf(frame: Buffer): number {
  if (frame[0] > TIMED_DATA) return 1;
  return Math.max(frame.readUInt32LE(HEADER_BYTES), frame.length >>> 7) + 4;
}

const scratch = new ByteWriter();
const KEPT_SCRATCH_BYTES = 4 * 1024 * 1024;

export function dataFrame(exchange: number, encoder: BatchEncoder, records: readonly unknown[], times: Times): Buffer {
  scratch.length = 0;
  scratch.u8(times ? TIMED_DATA : DATA);
  scratch.u32(exchange);
  encoder.write(scratch, records);
  if (times) scratch.raw(new Uint8Array(times.buffer, times.byteOffset, records.length * 8));
  const frame = Buffer.allocUnsafe(scratch.length);
  scratch.buffer.copy(frame);
  if (scratch.length > KEPT_SCRATCH_BYTES) Object.assign(scratch, new ByteWriter());
  return frame;
}

const carried = new WeakMap<Buffer, unknown[]>();

/** A frame that stays in the process, and stands for its records. They have no times. */
export function localFrame(exchange: number, records: unknown[]): Buffer {
  const frame = signalFrame(DATA, exchange);
  frame.writeUInt32LE(records.length, HEADER_BYTES);
  carried.set(frame, records);
  return frame;
}

export function readDataFrame(frame: Buffer): { records: unknown[]; times: Times } {
  const own = carried.get(frame);
  if (own && carried.delete(frame)) return { records: own, times: undefined };
  const input = new ByteReader(frame);
  input.skip(HEADER_BYTES);
  const records = readBatch(input);
  // The times are copied, since a Float64Array must be aligned.
  const times = frame[0] === DATA ? undefined : new Float64Array(new Uint8Array(input.raw(records.length * 8)).buffer);
  input.end();
  return { records, times };
}
