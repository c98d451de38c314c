// The connector 'upsert-kafka': a message's key names a row, its value replaces that row, and a tombstone deletes it.
import type { Problem } from "../../formats/errors.ts";
import type { Column, Row } from "../../schema/types.ts";
import {
  badTable,
  checkWritable,
  type DeclaredTable,
  FORMAT_OPTIONS,
  MillraceError,
  matching,
  parseDuration,
  setField,
  show,
  storedColumns,
  type TableConnector,
  type TableSink,
  type TableSource,
  withTableAdvice,
  z,
} from "../kit/index.ts";
import { keyedSource, type Outcome, rawMessages } from "./keyed-source.ts";
import { ROW_FORMAT, type RowCodec, rowCodec } from "./row-codec.ts";
import { kafkaSink } from "./sink.ts";
import { epochMs, METADATA } from "./table.ts";
import { OPTIONS, SECRET_OPTIONS, sinkOptionsOf, sourceOptionsOf, withShortNames } from "./table-options.ts";
import type { Headers } from "./types.ts";
import { type KeyedMessage, type RowEncoder, upsertSink } from "./upsert-writer.ts";

/** How a table's columns are divided between a message's key and its value. */
interface Layout {
  table: DeclaredTable;
  /** Each column of the primary key, with its name in a message's key. */
  keyNames: [column: string, field: string][];
  key: RowCodec;
  value: RowCodec;
}

const SPECIFIC = /^(scan\.startup\.|key\.fields$|format$|(value\.)?debezium-json\.)/;

export const upsertKafkaTable: TableConnector = {
  required: ["properties.bootstrap.servers", "key.format", "value.format"],
  example:
    "'topic' = '…', 'properties.bootstrap.servers' = 'localhost:9092', 'key.format' = 'json', 'value.format' = 'json'",
  options: {
    ...Object.fromEntries(Object.entries(OPTIONS).filter(([name]) => !SPECIFIC.test(name))),
    ...Object.fromEntries(Object.entries(FORMAT_OPTIONS).map(([name, rule]) => [`key.${name}`, rule])),
    "key.format": ROW_FORMAT,
    "value.format": ROW_FORMAT,
    "value.fields-include": matching(/^(ALL|EXCEPT_KEY)$/, "'ALL' or 'EXCEPT_KEY'"),
    "key.fields-prefix": matching(/./s, "text"),
    // Flink merges a key's changes only with these. Here each checkpoint's always are.
    "sink.buffer-flush.max-rows": matching(/^\d+$/, "a number of rows"),
    "sink.buffer-flush.interval": z
      .custom((value) => value === "0" || parseDuration(value) !== undefined)
      .describe("a duration such as '1 s'"),
  },
  secrets: SECRET_OPTIONS,
  metadata: METADATA,
  check: (table) => void sourceOptionsOf(layoutOf(table).table),
  source: (table) => tableSource(layoutOf(table)),
  sink: (table) => tableSink(layoutOf(table)),
};

function layoutOf(given: DeclaredTable): Layout {
  const table = withShortNames(given);
  const { key, options } = table;
  const { "key.fields-prefix": prefix = "", "fields-include": included = "ALL" } = options;
  if (!key)
    throw badTable(
      "An 'upsert-kafka' table needs a PRIMARY KEY, which is the key of its messages.",
      "Add PRIMARY KEY (…) NOT ENFORCED.",
    );
  if (prefix && included === "ALL")
    throw badTable(
      "With 'key.fields-prefix', the value cannot hold the key.",
      "Add 'value.fields-include' = 'EXCEPT_KEY'.",
    );
  const stored = storedColumns(table);
  const keyColumns = key.map((name): Column => {
    const column = stored.find((other) => other.name === name);
    if (!column) throw badTable(`The PRIMARY KEY has ${name}, which is metadata.`, "Make it of stored columns.");
    if (name.startsWith(prefix) && name !== prefix) return { ...column, name: name.slice(prefix.length) };
    throw badTable(`The key's column ${name} lacks the 'key.fields-prefix' '${prefix}'.`, "Rename the column.");
  });
  // The message's key fills the key's columns, so a value may leave them out.
  const valueColumns = stored.flatMap((column) => {
    if (!key.includes(column.name)) return column;
    return included === "ALL" ? { ...column, logicalType: { ...column.logicalType, nullable: true } } : [];
  });
  return {
    table,
    keyNames: key.map((name, at) => [name, keyColumns[at].name]),
    key: rowCodec(table, keyColumns, "key"),
    value: rowCodec(table, valueColumns, "value"),
  };
}

function tableSource({ table, keyNames, key, value }: Layout): TableSource {
  const refusal = (problem: Problem, part: "key" | "value"): Outcome => {
    const { format, skipsBadRows } = part === "key" ? key : value;
    const skip = format === "raw" ? "" : ` To leave it out, set '${part}.${format}.ignore-parse-errors' = 'true'.`;
    const fix = `${problem.fix ?? `Correct the message, or '${part}.format'.`}${skip}`;
    return { ...problem, cause: `has a ${part} that ${problem.cause}`, fix, isLoss: !skipsBadRows };
  };
  const messages = rawMessages(table, value.skipsBadRows);
  const source = keyedSource(table, METADATA, messages, key.skipsBadRows || value.skipsBadRows, async (directory) => {
    const [readKey, readValue] = [await key.reader(directory), await value.reader(directory)];
    return async (message) => {
      const keys = message.key ? await readKey(message.key) : { cause: "is missing", excerpt: "" };
      if (!Array.isArray(keys)) return refusal(keys, "key");
      const rows = message.value === null ? [{}] : await readValue(message.value);
      if (!Array.isArray(rows)) return refusal(rows, "value");
      for (const [column, field] of keyNames) setField(rows[0], column, keys[0][field]);
      return [{ kind: message.value === null ? "delete" : "insert", row: rows[0] }];
    };
  });
  return { skipsBadRows: value.skipsBadRows, changes: "upserts", source: withTableAdvice(source, "") };
}

function tableSink({ table, keyNames, key, value }: Layout): TableSink {
  checkWritable(table, ["timestamp", "headers"]);
  const options = sinkOptionsOf(table);
  const written = (name: string): string | undefined =>
    table.metadata?.find((entry) => entry.key === name && !entry.virtual)?.column;
  const [time, headers] = [written("timestamp"), written("headers")];
  const messages = kafkaSink<KeyedMessage, unknown, unknown>({
    ...options,
    format: "bytes",
    keyFormat: "bytes",
    key: (message) => message.key,
    value: (message) => message.value,
    timestamp: time === undefined ? undefined : ({ row }) => epochMs((row?.[time] as string | null) ?? null),
    headers: headers === undefined ? undefined : ({ row }) => (row?.[headers] as Headers | null) ?? undefined,
  });
  const refuseNull = (row: Row, part: string, meaning: string): never => {
    throw new MillraceError("BAD_OUTPUT", {
      message: `The row ${show(row)} for topic "${options.topic}" has NULL as its raw ${part}, which would ${meaning}.`,
      summary: `A row for topic "${options.topic}" has NULL as its raw ${part}.`,
      fix: `Replace NULL in the query, or use the '${part}.format' 'json'.`,
    });
  };
  const encoderOf = async (directory: string): Promise<RowEncoder> => {
    const [writeKey, writeValue] = [await key.writer(directory), await value.writer(directory)];
    const keyOf = (row: Row): Row => Object.fromEntries(keyNames.map(([column, field]) => [field, row[column]]));
    return {
      key: async (row) => (await writeKey(keyOf(row))) ?? refuseNull(row, "key", "name no row"),
      value: async (row) => (await writeValue(row)) ?? refuseNull(row, "value", "delete it"),
    };
  };
  return { changes: true, sink: upsertSink(messages, encoderOf) };
}
