// The types of what we use of the Kafka client.

export interface Connection {
  readonly socket?: { destroy(): void };
  connect(host: string, port: number): Promise<void>;
  isConnected(): boolean;
  close(): Promise<void>;
  on(event: "error", listener: () => void): void;
}

/** The requests that we make. Brokers from Kafka 3.1 on accept these versions. */
export type Api =
  | "metadataV12"
  | "findCoordinatorV3"
  | "rawFetch"
  | "listOffsetsV5"
  | "offsetCommitV8"
  | "offsetFetchV7"
  | "rawProduce"
  | "initProducerIdV4"
  | "addPartitionsToTxnV3"
  // From version 5 on a commit raises the epoch, which `transactions.ts` does not expect.
  | "endTxnV3"
  | "listTransactionsV0"
  | "describeTransactionsV0";

export type Compression = "none" | "gzip" | "snappy" | "lz4" | "zstd";

export interface Request {
  api: { async(connection: Connection, ...args: unknown[]): Promise<unknown> };
}

export interface WireWriter {
  appendInt16(value: number): WireWriter;
  appendInt32(value: number): WireWriter;
  appendString(value: string | null, compact: boolean): WireWriter;
  appendBytes(value: Buffer, compact: boolean): WireWriter;
}

export interface WireReader {
  readInt16(): number;
  readInt32(): number;
  readInt64(): bigint;
  readUUID(): string;
  readString(compact: boolean): string;
  readNullableBytes(): Buffer | null;
  readArray<T>(read: (reader: WireReader) => T, compact?: boolean, tagged?: boolean): T[];
  readNullableArray<T>(read: (reader: WireReader) => T): T[] | null;
  skip(bytes: number): void;
}

interface Compressor {
  bitmask: number;
  compress?(bytes: Buffer): Promise<Uint8Array>;
  compressSync(bytes: Buffer): Uint8Array;
  decompressSync(bytes: Buffer): Uint8Array;
}

/** The part of the client that we use: its connections and its wire formats. */
export type Library = Record<Api, Request> & {
  Connection: new (clientId: string, options: object) => Connection;
  ProtocolError: new (code: number) => Error;
  Writer: { create(): WireWriter };
  fetchV13: { createRequest(...args: never[]): WireWriter };
  compressionsAlgorithms: Record<Compression, Compressor>;
  compressionsAlgorithmsByBitmask: Record<number, Compressor | undefined>;
  crc32c(bytes: Buffer): number;
  readKnownTaggedFields(reader: WireReader, handlers: Record<number, (field: WireReader) => void>): void;
  createAPI(
    key: number,
    version: number,
    write: (...args: never[]) => WireWriter,
    read: (correlationId: number, key: number, version: number, reader: WireReader) => unknown,
    taggedRequest?: boolean,
    taggedResponse?: boolean,
  ): Request["api"];
};
