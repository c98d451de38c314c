import zlib from "node:zlib";
import {
  checkRules,
  choice,
  DURATION_HINT,
  isText,
  MillraceError,
  parseDuration,
  type Rule,
  SCHEMA,
} from "../kit/index.ts";
import { NO_ZSTD } from "./errors.ts";
import type { KafkaConnection, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";

export interface Address {
  host: string;
  port: number;
}

const ADDRESS = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;
const SECRET = ["tls", "sasl", "brokers"];
const FUNCTION: Rule = [(value) => typeof value === "function", "a function of the record"];
const BYTES: Rule = [(value) => Number.isInteger(value) && (value as number) > 0, "a number of bytes"];
const TEXT: Rule = [isText, "text that is not empty"];
const MECHANISM = choice("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512");

const CONNECTION: Record<keyof KafkaConnection, Rule> = {
  brokers: [(value) => addressesOf(value).length > 0, 'host and port, such as "localhost:9092", or an array of those'],
  tls: [(value) => typeof value === "boolean" || Object(value) === value, "true, or { ca, cert, key } as PEM text"],
  sasl: [
    (value) => {
      const { mechanism, username, password } = Object(value);
      return MECHANISM[0](mechanism) && isText(username) && isText(password);
    },
    `{ mechanism, username, password }, with the mechanism ${MECHANISM[1]}`,
  ],
};

const SOURCE: Record<keyof KafkaSourceOptions, Rule> = {
  ...CONNECTION,
  topics: [
    (value) => value instanceof RegExp || ([value].flat().length > 0 && [value].flat().every(isTopic)),
    "a topic's name, an array of names, or a RegExp",
  ],
  startAt: orTime(choice("earliest", "latest", "group")),
  endAt: orTime(choice("latest")),
  group: TEXT,
  isolation: choice("read-committed", "read-uncommitted"),
  format: format("decode"),
  keyFormat: format("decode"),
  schema: SCHEMA,
  onBadRecord: choice("fail", "skip", "dead-letter"),
  maxRecordBytes: BYTES,
  onLostOffset: choice("fail", "earliest", "latest"),
  discoverEvery: [(value) => (parseDuration(value) ?? 0) > 0, DURATION_HINT],
};

const SINK: Record<keyof KafkaSinkOptions, Rule> = {
  ...CONNECTION,
  topic: [isTopic, "a topic's name"],
  key: FUNCTION,
  value: FUNCTION,
  headers: FUNCTION,
  timestamp: FUNCTION,
  format: format("encode"),
  keyFormat: format("encode"),
  guarantee: choice("exactly-once", "at-least-once"),
  compression: choice("none", "gzip", "snappy", "lz4", "zstd"),
  maxRecordBytes: BYTES,
  transactionTimeout: [
    (value) => (parseDuration(value) ?? 0) >= 1_000 && (parseDuration(value) ?? 0) < 2 ** 31,
    'a duration from "1s" to "24d"',
  ],
  transactionalIdPrefix: TEXT,
  onLostTransaction: choice("fail", "warn"),
};

export function checkSourceOptions(options: Pick<KafkaSourceOptions, "startAt" | "group">): void {
  const required = ["brokers", "topics", ...(options?.startAt === "group" ? ["group"] : [])];
  checkRules("kafkaSource", options, SOURCE, { required, secret: SECRET });
}

export function checkSinkOptions(options: object): void {
  checkRules("kafkaSink", options, SINK, { required: ["brokers", "topic"], secret: SECRET });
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

function orTime([accepts, expected]: Rule): Rule {
  const isTime = (value: unknown): boolean =>
    (value instanceof Date || Number.isSafeInteger(value)) && Number(value) >= 0;
  return [(value) => accepts(value) || isTime(value), `${expected}, a Date or epoch milliseconds`];
}

function format(method: string): Rule {
  const [accepts, expected] = choice("json", "text", "bytes");
  return [
    (value) => accepts(value) || typeof Object(value)[method] === "function",
    `${expected}, or an object with the method ${method}`,
  ];
}

function isTopic(value: unknown): boolean {
  return typeof value === "string" && /^[\w.-]{1,249}$/.test(value);
}
