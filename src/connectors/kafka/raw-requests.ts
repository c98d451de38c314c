// Produce and Fetch, with record batches as plain bytes: `record-batch.ts` says why the library must not touch those.
import type { Library, Request, WireReader, WireWriter } from "./library.ts";

export interface ProducedPartition {
  partition: number;
  errorCode: number;
  firstOffset: number;
}

export interface FetchedPartition {
  topicId: string;
  partition: number;
  errorCode: number;
  highWatermark: number;
  lastStableOffset: number;
  abortedTransactions: { producerId: bigint; firstOffset: number }[];
  records: Buffer;
  /** Set if the leader's log does not have the asker's last epoch up to its offset: where that epoch ends there. */
  divergesAt?: number;
}

const ALL_REPLICAS = -1;
const REPLICATION_TIMEOUT_MS = 20_000;
const DIVERGING_EPOCH_TAG = 0;

/** Version 7. It takes a transactional id or null, a topic, and `[partition, batch]` pairs. */
export function rawProduce(library: Library): Request {
  const write = (transactionalId: string | null, topic: string, batches: [number, Buffer][]): WireWriter => {
    const writer = library.Writer.create().appendString(transactionalId, false);
    writer.appendInt16(ALL_REPLICAS).appendInt32(REPLICATION_TIMEOUT_MS);
    writer.appendInt32(1).appendString(topic, false).appendInt32(batches.length);
    for (const [partition, batch] of batches) writer.appendInt32(partition).appendBytes(batch, false);
    return writer;
  };
  const readPartition = (reader: WireReader): ProducedPartition => {
    const [partition, errorCode, firstOffset] = [reader.readInt32(), reader.readInt16(), Number(reader.readInt64())];
    // The time of the append, and the log's start.
    reader.skip(16);
    return { partition, errorCode, firstOffset };
  };
  const readTopic = (reader: WireReader): ProducedPartition[] => {
    reader.readString(false);
    return reader.readArray(readPartition, false, false);
  };
  const read = (reader: WireReader): ProducedPartition[] => reader.readArray(readTopic, false, false).flat();
  return { api: library.createAPI(0, 7, write, (_id, _key, _version, reader) => read(reader), false, false) };
}

/** Version 13, the first to name topics by their id. It takes the arguments of the library's own. */
export function rawFetch(library: Library): Request {
  const readPartition = (reader: WireReader, topicId: string): FetchedPartition => {
    const [partition, errorCode] = [reader.readInt32(), reader.readInt16()];
    const [highWatermark, lastStableOffset] = [Number(reader.readInt64()), Number(reader.readInt64())];
    // The log's start.
    reader.skip(8);
    const aborted = reader.readNullableArray(() => ({
      producerId: reader.readInt64(),
      firstOffset: Number(reader.readInt64()),
    }));
    // The preferred replica.
    reader.skip(4);
    const fetched: FetchedPartition = {
      topicId,
      partition,
      errorCode,
      highWatermark,
      lastStableOffset,
      abortedTransactions: aborted ?? [],
      records: reader.readNullableBytes() ?? Buffer.alloc(0),
    };
    library.readKnownTaggedFields(reader, {
      [DIVERGING_EPOCH_TAG]: (field) => {
        if (field.readInt32() >= 0) fetched.divergesAt = Number(field.readInt64());
      },
    });
    return fetched;
  };
  const readTopic = (reader: WireReader): FetchedPartition[] => {
    const topicId = reader.readUUID();
    return reader.readArray(() => readPartition(reader, topicId), true, false);
  };
  const read = (reader: WireReader): FetchedPartition[] => {
    const [_throttleMs, errorCode, _session] = [reader.readInt32(), reader.readInt16(), reader.readInt32()];
    if (errorCode !== 0) throw new library.ProtocolError(errorCode);
    return reader.readArray(readTopic).flat();
  };
  const write = library.fetchV13.createRequest;
  return { api: library.createAPI(1, 13, write, (_id, _key, _version, reader) => read(reader)) };
}
