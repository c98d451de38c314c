// Turns a job's records into Kafka's messages.

import { openEncoder } from "../../formats/message.ts";
import type { Encode } from "../../formats/schema-format.ts";
import { isMillraceError, MillraceError, messageOf, show } from "../kit/index.ts";
import { isNetworkFailure } from "./errors.ts";
import type { Message } from "./record-batch.ts";
import type { KafkaSinkOptions } from "./types.ts";

export type SinkOptions = KafkaSinkOptions<unknown, unknown, unknown>;

const MAX_RECORD_BYTES = 1_000_000;

/** Registers the schemas, if the formats have a registry. */
export async function openEncoders(
  { topic, key, keyFormat = "text", format = "json" }: SinkOptions,
  directory: string,
): Promise<[key: Encode, value: Encode]> {
  return [
    await openEncoder(key ? keyFormat : "text", { subject: `${topic}-key`, directory }),
    await openEncoder(format, { subject: `${topic}-value`, directory }),
  ];
}

export function messageEncoder(options: SinkOptions, directory: string): (record: unknown) => Promise<Message> {
  const { topic, maxRecordBytes = MAX_RECORD_BYTES } = options;
  let encoders: [key: Encode, value: Encode] | undefined;

  return async (record) => {
    encoders ??= await openEncoders(options, directory);
    const [encodeKey, encodeValue] = encoders;
    const key = options.key?.(record) ?? null;
    const value = options.value ? options.value(record) : record;
    const headers = options.headers?.(record);
    const time = options.timestamp ? options.timestamp(record) : Date.now();
    const message: Message = { key: null, value: null, headers: [], timestamp: 0 };
    try {
      if (key !== null) message.key = await encodeKey(key);
      if (value !== null) message.value = await encodeValue(value);
      message.timestamp = timestampOf(time);
      if (headers) message.headers = Object.entries(headers).map(headerOf);
    } catch (cause) {
      if (isMillraceError(cause) || isNetworkFailure(cause)) throw cause;
      throw new MillraceError("BAD_RECORD", {
        message: `The record ${show(record)} cannot be written to topic "${topic}": ${messageOf(cause)}.`,
        fix: "Correct the record, or the sink's format or keyFormat.",
        summary: `A record cannot be written to topic "${topic}".`,
        cause,
      });
    }
    let size = (message.key?.length ?? 0) + (message.value?.length ?? 0);
    for (const [name, bytes] of message.headers) size += (name?.length ?? 0) + (bytes?.length ?? 0);
    if (size <= maxRecordBytes) return message;
    throw new MillraceError("RECORD_TOO_LARGE", {
      message: `A record for topic "${topic}" has ${size} bytes, and maxRecordBytes is ${maxRecordBytes}: ${show(record)}`,
      fix: "Write smaller records, or raise maxRecordBytes and the topic's max.message.bytes.",
    });
  };
}

function timestampOf(time: unknown): number {
  const ms = time instanceof Date ? time.getTime() : time;
  if (typeof ms === "number" && ms >= 0 && ms <= Number.MAX_SAFE_INTEGER) return Math.floor(ms);
  throw new Error(`its timestamp ${show(time)} is not a Date or epoch milliseconds from 1970 on`);
}

function headerOf([name, value]: [string, unknown]): [Buffer, Buffer | null] {
  if (value === null) return [Buffer.from(name), null];
  if (typeof value === "string" || value instanceof Uint8Array) return [Buffer.from(name), Buffer.from(value)];
  throw new Error(`its header "${name}" is neither text nor bytes`);
}
