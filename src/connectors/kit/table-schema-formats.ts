// A table's options for the formats of messages that have a schema: Avro and Protobuf.
import { type AvroTable, bareAvro, REGISTRY_URL, registryAvro } from "../../formats/avro/avro.ts";
import { schemaOfRow } from "../../formats/avro/table-schema.ts";
import { PROTO_FILE, protobufOf } from "../../formats/protobuf/protobuf.ts";
import type { SchemaFormat } from "../../formats/schema-format.ts";
import type { Column, LogicalType } from "../../schema/types.ts";
import { badTable, type DeclaredTable, FLAG, isOn, matching, type TableConnector } from "./table-connector.ts";

export const SCHEMA_FORMATS = ["avro", "avro-confluent", "protobuf"];

const TEXT = matching(/./s, "text");
const USER_INFO = "avro-confluent.basic-auth.user-info";
const TOKEN = "avro-confluent.bearer-auth.token";

const OPTIONS: TableConnector["options"] = {
  "avro.schema": TEXT,
  "avro.encoding": matching(/^binary$/, "'binary'"),
  "avro.timestamp_mapping.legacy": FLAG,
  "avro.ignore-parse-errors": FLAG,
  "avro-confluent.url": REGISTRY_URL,
  "avro-confluent.subject": TEXT,
  "avro-confluent.schema": TEXT,
  "avro-confluent.basic-auth.credentials-source": matching(/^(USER_INFO|URL)$/, "'USER_INFO' or 'URL'"),
  [USER_INFO]: TEXT,
  "avro-confluent.bearer-auth.credentials-source": matching(/^STATIC_TOKEN$/, "'STATIC_TOKEN'"),
  [TOKEN]: TEXT,
  "avro-confluent.timestamp_mapping.legacy": FLAG,
  "avro-confluent.ignore-parse-errors": FLAG,
  "protobuf.message-class-name": matching(/^[\w.$]+$/, "a message's name, such as 'shop.Order'"),
  "protobuf.file": PROTO_FILE,
  "protobuf.schema": TEXT,
  "protobuf.read-default-values": FLAG,
  "protobuf.ignore-parse-errors": FLAG,
};

const spellings = (key: string): string[] => [key, `value.${key}`, `key.${key}`];

/** Each by itself, and with `value.` or `key.` before it. */
export const SCHEMA_FORMAT_OPTIONS: TableConnector["options"] = Object.fromEntries(
  Object.entries(OPTIONS).flatMap(([key, rule]) => spellings(key).map((spelling) => [spelling, rule])),
);

export const SCHEMA_FORMAT_SECRETS = ["avro-confluent.url", USER_INFO, TOKEN].flatMap(spellings);

/**
 * The format of the messages' values or keys, which hold `columns`, if it has a schema. It reads rows, and writes any
 * row that has those columns. The value's options are under their short names. Options that do not go together are
 * refused.
 */
export function schemaFormatOf(
  table: DeclaredTable & { guard?: { check(path: string): void } },
  columns: Column[],
  part: "value" | "key" = "value",
): SchemaFormat | undefined {
  const prefix = part === "key" ? "key." : "";
  const format = table.options[`${prefix}format`];
  const foreign = Object.keys(OPTIONS).find((key) => prefix + key in table.options && !key.startsWith(`${format}.`));
  if (foreign) {
    const message = `The option '${prefix}${foreign}' does not belong to the ${prefix}format '${format ?? "json"}'.`;
    throw badTable(message, "Remove it.");
  }
  if (!SCHEMA_FORMATS.includes(format)) return undefined;
  const keyOf = (name: string): string => `${prefix}${format}.${name}`;
  const option = (name: string): string | undefined => table.options[keyOf(name)];
  const required = (name: string, example: string): string => {
    const value = option(name);
    if (value !== undefined) return value;
    throw badTable(`The table has no '${keyOf(name)}'.`, `Add '${keyOf(name)}' = '${example}'.`);
  };
  // To Flink a primary key is NOT NULL, and Avro's bytes differ for a field that may be null.
  const keyPrefix = (part === "key" && table.options["key.fields-prefix"]) || "";
  const fields = columns.map(({ name, logicalType }) => ({
    name,
    fieldType: table.key?.includes(keyPrefix + name) ? { ...logicalType, nullable: false } : logicalType,
  }));
  const row: LogicalType = { type: "ROW", nullable: false, fields };
  const schema = option("schema");

  if (format === "protobuf") {
    const [message, file] = [required("message-class-name", "shop.Order"), option("file")];
    if ((file === undefined) === (schema === undefined)) {
      const fix = "Give a .proto file's path, or its text. Java's classes are not read.";
      throw badTable(`The table needs either '${keyOf("file")}' or '${keyOf("schema")}'.`, fix);
    }
    const readDefaultValues = isOn(table, keyOf("read-default-values"));
    return protobufOf({ message, file, schema, readDefaultValues, checkPath: table.guard?.check }, row);
  }

  const isLocal = option("timestamp_mapping.legacy")?.toLowerCase() === "false";
  const avro: AvroTable = { row, isKey: part === "key", derivedSchema: () => schemaOfRow(row, isLocal) };
  if (format === "avro") return bareAvro(schema ?? avro.derivedSchema(), avro);
  const url = required("url", "http://localhost:8081");
  if (option("basic-auth.credentials-source") === "USER_INFO") required("basic-auth.user-info", "user:password");
  if (option("bearer-auth.credentials-source")) required("bearer-auth.token", "…");
  const [userInfo, token] = [option("basic-auth.user-info"), option("bearer-auth.token")];
  if (userInfo !== undefined && token !== undefined)
    throw badTable(`The table has both '${prefix}${USER_INFO}' and '${prefix}${TOKEN}'.`, "Remove one of them.");
  return registryAvro({ url, userInfo, token, schema, subject: option("subject") }, avro);
}
