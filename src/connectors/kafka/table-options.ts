// Flink's options for a 'kafka' table, and what they are to `kafkaSource` and `kafkaSink`.
import {
  badTable,
  type DeclaredTable,
  FORMAT_OPTIONS,
  holdsSecret,
  isOneSecret,
  matching,
  parseDuration,
  SCHEMA_FORMAT_OPTIONS,
  SCHEMA_FORMAT_SECRETS,
  SCHEMA_FORMATS,
  type TableConnector,
  z,
} from "../kit/index.ts";
import { JAAS_FORM, loginOf, OAUTH_JAAS_FORM, oauthOf, type TableSasl } from "./credentials.ts";
import { isTokenUrl } from "./oauth.ts";
import { addressesOf } from "./options.ts";
import type { KafkaConnection, KafkaSinkOptions, KafkaSourceOptions } from "./types.ts";

const BROKERS = "properties.bootstrap.servers";
const JAAS = "properties.sasl.jaas.config";
const TOKEN_URL = "properties.sasl.oauthbearer.token.endpoint.url";
const HANDLER = "properties.sasl.login.callback.handler.class";
const PEMS = {
  ca: "properties.ssl.truststore.certificates",
  cert: "properties.ssl.keystore.certificate.chain",
  key: "properties.ssl.keystore.key",
  passphrase: "properties.ssl.key.password",
};
export const SECRET_OPTIONS = [BROKERS, JAAS, TOKEN_URL, ...Object.values(PEMS), ...SCHEMA_FORMAT_SECRETS];

const oneOf = (...values: string[]): TableConnector["options"][string] =>
  matching(new RegExp(`^(${values.join("|")})$`), values.map((value) => `'${value}'`).join(" or "));
const TEXT = matching(/./s, "text");
const MILLISECONDS = matching(/^\d{1,15}$/, "a number of milliseconds");
const FORMAT = oneOf("json", "csv", "raw", "debezium-json", ...SCHEMA_FORMATS);

export const OPTIONS: TableConnector["options"] = {
  topic: matching(/^[\w.-]{1,249}(;[\w.-]{1,249})*$/, "a topic's name, or several with semicolons between them"),
  "topic-pattern": z.custom(isPattern).describe("a regular expression"),
  [BROKERS]: z
    .custom((value) => holdsSecret(value) || addressesOf(value).length > 0)
    .describe("host and port, such as 'localhost:9092', or several with commas between them"),
  "properties.group.id": TEXT,
  "properties.auto.offset.reset": oneOf("earliest"),
  "properties.isolation.level": oneOf("read_committed", "read_uncommitted"),
  "properties.compression.type": oneOf("none", "gzip", "snappy", "lz4", "zstd"),
  "properties.max.request.size": matching(/^[1-9]\d{0,9}$/, "a number of bytes"),
  "properties.transaction.timeout.ms": matching(/^[1-9]\d{3,8}$/, "a number of milliseconds from 1000 on"),
  "properties.security.protocol": oneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
  "properties.sasl.mechanism": oneOf("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"),
  [TOKEN_URL]: z
    .custom((value) => holdsSecret(value) || isTokenUrl(String(value)))
    .describe("an https:// URL without a password"),
  [HANDLER]: matching(/\.OAuthBearerLoginCallbackHandler$/, "Kafka's OAuthBearerLoginCallbackHandler, or leave it out"),
  [JAAS]: TEXT,
  "properties.ssl.truststore.type": oneOf("PEM"),
  "properties.ssl.keystore.type": oneOf("PEM"),
  ...Object.fromEntries(Object.values(PEMS).map((key) => [key, TEXT])),
  "scan.startup.mode": oneOf("earliest-offset", "latest-offset", "group-offsets", "timestamp"),
  "scan.startup.timestamp-millis": MILLISECONDS,
  "scan.bounded.mode": oneOf("unbounded", "latest-offset", "timestamp"),
  "scan.bounded.timestamp-millis": MILLISECONDS,
  "scan.topic-partition-discovery.interval": z.custom(parseDuration).describe("a duration such as '10 s'"),
  "sink.delivery-guarantee": oneOf("exactly-once", "at-least-once", "none"),
  "sink.transactional-id-prefix": TEXT,
  format: FORMAT,
  "value.format": FORMAT,
  "value.fields-include": oneOf("ALL"),
  "key.format": oneOf("json", "csv", "raw", ...SCHEMA_FORMATS),
  "key.fields": TEXT,
  ...FORMAT_OPTIONS,
  ...SCHEMA_FORMAT_OPTIONS,
  ...Object.fromEntries(Object.entries(FORMAT_OPTIONS).map(([key, rule]) => [`value.${key}`, rule])),
};

function isPattern(text: unknown): boolean {
  try {
    return Boolean(new RegExp(text as string));
  } catch {
    return false;
  }
}

/** The table with `value.format` and that format's options under their short names. */
export function withShortNames(table: DeclaredTable): DeclaredTable {
  const options: Record<string, string> = {};
  for (const [key, value] of Object.entries(table.options)) {
    const short = key.replace(/^value\./, "");
    if (Object.hasOwn(options, short))
      throw badTable(`The table has both '${short}' and 'value.${short}'.`, "Remove one of them.");
    options[short] = value;
  }
  return { ...table, options };
}

function connectionOf({ options }: DeclaredTable): KafkaConnection {
  const { "properties.security.protocol": protocol = "PLAINTEXT", "properties.sasl.mechanism": mechanism } = options;
  const [usesTls, usesSasl] = [protocol.endsWith("SSL"), protocol.startsWith("SASL")];
  // Ignoring these would connect with less protection than their author expects.
  const idle = Object.keys(options).find(
    (key) => (key.startsWith("properties.ssl.") && !usesTls) || (key.startsWith("properties.sasl.") && !usesSasl),
  );
  if (idle) {
    const fix = "Set 'properties.security.protocol' to 'SASL_SSL', 'SASL_PLAINTEXT' or 'SSL', as the brokers expect.";
    throw badTable(`The option '${idle}' does not belong to the protocol ${protocol}.`, fix);
  }
  const pems = Object.entries(PEMS).flatMap(([name, key]) => (key in options ? [[name, options[key]]] : []));
  const connection = { brokers: options[BROKERS], tls: usesTls && Object.fromEntries(pems) };
  if (!usesSasl) return connection;
  if (!mechanism)
    throw badTable(
      "The table has no 'properties.sasl.mechanism'.",
      "Give 'PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512' or 'OAUTHBEARER'.",
    );
  const jaas = options[JAAS] ?? "";
  if ((mechanism === "OAUTHBEARER") !== TOKEN_URL in options)
    throw badTable(`The mechanism 'OAUTHBEARER' and '${TOKEN_URL}' go together.`, "Give both or neither.");
  if (mechanism === "OAUTHBEARER") {
    const sasl = oauthOf(options[TOKEN_URL], jaas);
    if (!sasl) throw badTable(`The table has no clientId and clientSecret in '${JAAS}'.`, OAUTH_JAAS_FORM);
    return { ...connection, sasl };
  }
  const login = isOneSecret(jaas) ? { username: jaas, password: jaas, jaas } : loginOf(jaas);
  if (!login) throw badTable(`The table has no user name and password in '${JAAS}'.`, JAAS_FORM);
  return { ...connection, sasl: { mechanism: mechanism as TableSasl["mechanism"], ...login } };
}

export function sourceOptionsOf(table: DeclaredTable): KafkaSourceOptions {
  const { options } = table;
  const { topic, "topic-pattern": pattern, "properties.group.id": group } = options;
  if ((topic === undefined) === (pattern === undefined))
    throw badTable("A Kafka table needs either 'topic' or 'topic-pattern'.", "Give exactly one of them.");
  const start = timeOr(options, "startup") ?? (group === undefined ? "earliest-offset" : "group-offsets");
  const end = timeOr(options, "bounded") ?? "unbounded";
  if (start === "group-offsets" && group === undefined)
    throw badTable("'group-offsets' needs a group.", "Add 'properties.group.id', or start at 'earliest-offset'.");
  return {
    ...connectionOf(table),
    topics: topic?.split(";") ?? new RegExp(`^(?:${pattern})$`),
    group,
    startAt: typeof start === "number" ? start : (start.split("-")[0] as "earliest" | "latest" | "group"),
    endAt: end === "unbounded" ? undefined : typeof end === "number" ? end : "latest",
    isolation: options["properties.isolation.level"] === "read_uncommitted" ? "read-uncommitted" : undefined,
    discoverEvery: options["scan.topic-partition-discovery.interval"],
  };
}

/** The mode, or the time that it stands for. */
function timeOr(options: Record<string, string>, which: "startup" | "bounded"): string | number | undefined {
  const [mode, time] = [`scan.${which}.mode`, `scan.${which}.timestamp-millis`];
  if ((options[mode] === "timestamp") !== time in options)
    throw badTable(`'${mode}' = 'timestamp' and '${time}' go together.`, "Give both or neither.");
  return time in options ? Number(options[time]) : options[mode];
}

export function sinkOptionsOf(table: DeclaredTable): Omit<KafkaSinkOptions, "format" | "keyFormat" | "key"> {
  const { options } = table;
  const { topic, "sink.delivery-guarantee": guarantee = "exactly-once" } = options;
  if (topic === undefined || topic.includes(";"))
    throw badTable("A Kafka table that is written to needs one topic.", "Give it 'topic' with one name.");
  return {
    ...connectionOf(table),
    topic,
    guarantee: guarantee === "exactly-once" ? guarantee : "at-least-once",
    transactionalIdPrefix: options["sink.transactional-id-prefix"],
    transactionTimeout: options["properties.transaction.timeout.ms"],
    compression: options["properties.compression.type"] as KafkaSinkOptions["compression"],
    maxRecordBytes: Number(options["properties.max.request.size"]) || undefined,
  };
}
