import zlib from "node:zlib";
import { MESSAGE_FORMATS } from "../../formats/message.ts";
import { isSchemaFormat } from "../../formats/schema-format.ts";
import {
  checkOptions,
  DURATION_HINT,
  holdsSecret,
  listChoices,
  MillraceError,
  parseDuration,
  type Rule,
  SCHEMA,
  TEXT,
  wholeNumberFrom,
  z,
} from "../kit/index.ts";
import { NO_ZSTD } from "./errors.ts";
import type { KafkaConnection, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";

export interface Address {
  host: string;
  port: number;
}

const ADDRESS = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;
const SECRET = ["tls", "sasl", "brokers"];
const FUNCTION = z.function().describe("a function of the record");
const BYTES = wholeNumberFrom(1).describe("a number of bytes");
const TOPIC = z.string().regex(/^[\w.-]{1,249}$/);
const MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] as const;

const CONNECTION: Record<keyof KafkaConnection, Rule> = {
  brokers: z
    .custom((value) => [value].flat().some(holdsSecret) || addressesOf(value).length > 0)
    .describe('host and port, such as "localhost:9092", or an array of those'),
  tls: z.union([z.boolean(), z.object({})]).describe("true, or { ca, cert, key } as PEM text"),
  sasl: z
    .union([
      z.object({ mechanism: z.enum(MECHANISMS), username: TEXT, password: TEXT }),
      z.object({
        mechanism: z.literal("OAUTHBEARER"),
        token: z.function(),
        extensions: z.record(z.string().regex(/^[A-Za-z]+$/), TEXT).optional(),
      }),
    ])
    .describe(
      `{ mechanism, username, password }, with the mechanism ${listChoices(MECHANISMS)}, or { mechanism: "OAUTHBEARER", token }, with a function that gives a token`,
    ),
};

const SOURCE: Record<keyof KafkaSourceOptions, Rule> = {
  ...CONNECTION,
  topics: z
    .union([TOPIC, z.array(TOPIC).min(1), z.instanceof(RegExp)])
    .describe("a topic's name, an array of names, or a RegExp"),
  startAt: timeOr("earliest", "latest", "group"),
  endAt: timeOr("latest"),
  group: TEXT,
  isolation: z.enum(["read-committed", "read-uncommitted"]),
  format: format("decode"),
  keyFormat: format("decode"),
  schema: SCHEMA,
  onBadRecord: z.enum(["fail", "skip", "dead-letter"]),
  maxRecordBytes: BYTES,
  onLostOffset: z.enum(["fail", "earliest", "latest"]),
  discoverEvery: duration((ms) => ms > 0).describe(DURATION_HINT),
};

const SINK: Record<keyof KafkaSinkOptions, Rule> = {
  ...CONNECTION,
  topic: TOPIC.describe("a topic's name"),
  key: FUNCTION,
  value: FUNCTION,
  headers: FUNCTION,
  timestamp: FUNCTION,
  format: format("encode"),
  keyFormat: format("encode"),
  guarantee: z.enum(["exactly-once", "at-least-once"]),
  compression: z.enum(["none", "gzip", "snappy", "lz4", "zstd"]),
  maxRecordBytes: BYTES,
  transactionTimeout: duration((ms) => ms >= 1_000 && ms < 2 ** 31).describe('a duration from "1s" to "24d"'),
  transactionalIdPrefix: TEXT,
  onLostTransaction: z.enum(["fail", "warn"]),
};

export function checkSourceOptions(options: Pick<KafkaSourceOptions, "startAt" | "group">): void {
  const required = ["brokers", "topics", ...(options?.startAt === "group" ? ["group"] : [])];
  checkOptions("kafkaSource", options, SOURCE, { required, secret: SECRET });
}

export function checkSinkOptions(options: object): void {
  checkOptions("kafkaSink", options, SINK, { required: ["brokers", "topic"], secret: SECRET });
}

/** For workers to ask, whose Node may not be the client's. */
export function checkCompression(compression: string | undefined): void {
  if (compression === "zstd" && !("zstdCompressSync" in zlib)) throw new MillraceError("NOT_SUPPORTED", NO_ZSTD);
}

/** Empty if any is malformed. */
export function addressesOf(brokers: unknown): Address[] {
  const texts = [brokers].flat().flatMap((each) => String(each).split(","));
  const addresses = texts.map((text) => {
    const [, v6, name, port] = ADDRESS.exec(text.trim()) ?? [];
    return { host: v6 ?? name, port: Number(port) };
  });
  return addresses.every(({ port }) => port > 0 && port < 65_536) ? addresses : [];
}

function timeOr(...words: [string, ...string[]]): Rule {
  return z
    .union([z.enum(words), z.date().min(new Date(0)), wholeNumberFrom(0)])
    .describe(`${listChoices(words)}, a Date or epoch milliseconds`);
}

function duration(accepts: (ms: number) => boolean): Rule {
  return z.custom((value) => accepts(parseDuration(value) ?? 0));
}

function format(method: string): Rule {
  const codec = z.custom((value) => isSchemaFormat(value) || typeof Object(value)[method] === "function");
  return z
    .union([z.enum(MESSAGE_FORMATS), codec])
    .describe(
      `${listChoices(MESSAGE_FORMATS)}, what avro(), avroConfluent() or protobuf() gives, or an object with the method ${method}`,
    );
}
