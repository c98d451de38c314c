import { openDecoder, textOrBytes } from "../../formats/message.ts";
import { type Decode, isSetupFailure } from "../../formats/schema-format.ts";
import {
  describeIssues,
  isMillraceError,
  MillraceError,
  messageOf,
  type ReadContext,
  type SchemaResult,
  type SourceBatch,
} from "../kit/index.ts";
import type { Partition } from "./cluster.ts";
import { isNetworkFailure } from "./errors.ts";
import type { UnpackedBatch } from "./fetcher.ts";
import type { Position } from "./position.ts";
import type { RawRecord } from "./record-batch.ts";
import type { Headers, KafkaRecord, KafkaSourceOptions } from "./types.ts";

type Decoded = KafkaRecord<unknown, unknown>;

const MAX_RECORD_BYTES = 16 * 2 ** 20;

export async function openDecoders(
  { keyFormat = "text", format = "json" }: KafkaSourceOptions<unknown, unknown>,
  directory: string,
): Promise<[key: Decode, value: Decode]> {
  return [await openDecoder(keyFormat, { directory }), await openDecoder(format, { directory })];
}

/** Turns what was fetched from one partition into the job's records. */
export class Decoder {
  readonly #options: KafkaSourceOptions<unknown, unknown>;
  readonly #place: Partition;
  readonly #context: ReadContext;
  #decoders: [key: Decode, value: Decode] | undefined;

  constructor(options: KafkaSourceOptions<unknown, unknown>, place: Partition, context: ReadContext) {
    this.#options = options;
    this.#place = place;
    this.#context = context;
  }

  /** Gives the records from offset `from` up to, but without, `to`. */
  async *batches(batches: UnpackedBatch[], from: number, to: Position): AsyncGenerator<SourceBatch<Decoded, Position>> {
    const { topic, partition } = this.#place;
    const { schema, maxRecordBytes = MAX_RECORD_BYTES } = this.#options;
    this.#decoders ??= await openDecoders(this.#options, this.#context.directory);
    const [decodeKey, decodeValue] = this.#decoders;
    let records: Decoded[] = [];
    let offsets: number[] = [];
    let room = this.#context.batchSize;
    for (const batch of batches) {
      for (const raw of batch.records) {
        const { offset, timestamp } = raw;
        if (offset < from || offset >= to.offset) continue;
        const size = (raw.key?.length ?? 0) + (raw.value?.length ?? 0);
        let part = "key";
        if (size > maxRecordBytes) this.#bad(offset, `has ${size} bytes, and maxRecordBytes is ${maxRecordBytes}`);
        else {
          try {
            let key = raw.key && decodeKey(raw.key);
            if (key instanceof Promise) key = await key;
            part = "value";
            let value = raw.value && decodeValue(raw.value);
            if (value instanceof Promise) value = await value;
            if (schema) {
              const outcome = schema["~standard"].validate(value);
              value = accepted(outcome instanceof Promise ? await outcome : outcome);
            }
            records.push({ topic, partition, offset, timestamp, key, value, headers: headersOf(raw) });
            offsets.push(offset);
          } catch (error) {
            // A codec that cannot reach its registry says nothing about the record.
            if (isSetupFailure(error)) throw error;
            if (isMillraceError(error) ? error.retry !== "never" : isNetworkFailure(error)) throw error;
            this.#bad(offset, `has a ${part} that cannot be read (${messageOf(error)})`, raw);
          }
        }
        if (--room > 0) continue;
        yield this.#batch(records, offsets, { ...to, offset: offset + 1, leaderEpoch: batch.leaderEpoch });
        records = [];
        offsets = [];
        room = this.#context.batchSize;
      }
    }
    yield this.#batch(records, offsets, to);
  }

  #batch(records: Decoded[], offsets: number[], position: Position): SourceBatch<Decoded, Position> {
    return { records, position, locate: (index) => this.#locate(offsets[index]) };
  }

  #locate(offset: number): string {
    return `topic "${this.#place.topic}", partition ${this.#place.partition}, offset ${offset}`;
  }

  #bad(offset: number, cause: string, raw?: RawRecord): void {
    const message = `The record at ${this.#locate(offset)} ${cause}.`;
    if ((this.#options.onBadRecord ?? "fail") === "fail") {
      throw new MillraceError("BAD_RECORD", {
        message,
        summary: `The record at ${this.#locate(offset)} is bad.`,
        fix: 'Correct the source\'s options, or set onBadRecord to "skip" or "dead-letter".',
      });
    }
    const { topic, partition } = this.#place;
    const content = raw && { key: textOrBytes(raw.key), value: textOrBytes(raw.value), headers: headersOf(raw) };
    this.#context.skipped(message, { topic, partition, offset, ...content }, this.#locate(offset));
  }
}

function accepted(result: SchemaResult<unknown>): unknown {
  if (result.issues) throw new Error(`it does not fit the schema: ${describeIssues(result.issues)}`);
  return result.value;
}

function headersOf({ headers }: RawRecord): Headers {
  if (headers.length === 0) return {};
  return Object.fromEntries(headers.map(([name, value]) => [String(name), textOrBytes(value)]));
}
