// One row's columns as the bytes of a message's key or value, and back.
import { isUtf8 } from "node:buffer";
import { keyIn } from "../../formats/debezium-values.ts";
import type { Problem } from "../../formats/errors.ts";
import { isSetupFailure, type SchemaFormat } from "../../formats/schema-format.ts";
import { csvMessages, jsonMessages } from "../../formats/table-messages.ts";
import { csvWriter, jsonWriter } from "../../formats/table-text.ts";
import type { Column, Row } from "../../schema/types.ts";
import {
  checkFormat,
  csvDialectOf,
  type DeclaredTable,
  isIso,
  isOn,
  MillraceError,
  matching,
  messageOf,
  type Rule,
  SCHEMA_FORMATS,
  schemaFormatOf,
  show,
} from "../kit/index.ts";
import { NOT_TEXT } from "./keyed-source.ts";

const ROW_FORMATS = ["json", "csv", "raw", ...SCHEMA_FORMATS];

export const ROW_FORMAT: Rule = matching(
  new RegExp(`^(${ROW_FORMATS.join("|")})$`),
  ROW_FORMATS.map((name) => `'${name}'`).join(" or "),
);

/** A row comes in a list of one, which tells it from a problem. */
export type ReadRow = (bytes: Buffer) => Row[] | Problem | Promise<Row[] | Problem>;

/** Null if the format has no bytes for the row. */
export type WriteRow = (row: Row) => Buffer | null | Promise<Buffer>;

export interface RowCodec {
  format: string;
  skipsBadRows: boolean;
  /** A relative path in the options starts at `directory`. */
  reader(directory: string): Promise<ReadRow>;
  writer(directory: string): Promise<WriteRow>;
}

/** The value's options are under their short names. It refuses a format that cannot hold `columns`. */
export function rowCodec(table: DeclaredTable, columns: Column[], part: "key" | "value"): RowCodec {
  const own = part === "value" ? table : { ...table, options: keyOptionsOf(table) };
  const { format } = own.options;
  checkFormat(own, columns);
  const skipsBadRows = isOn(own, `${format}.ignore-parse-errors`);
  // A schema has the columns as they are declared, whatever a value may leave out.
  const declared = part === "key" ? columns : table.columns.filter(({ name }) => columns.some((c) => c.name === name));
  const withSchema = schemaFormatOf(table, declared, part);
  if (withSchema) return { format, skipsBadRows, ...schemaCodec(withSchema, table.options.topic, part) };
  return {
    format,
    skipsBadRows,
    reader: () => readerOf(own, columns, part, skipsBadRows),
    async writer() {
      if (format === "raw") return (row) => bytesOf(row[columns[0].name] ?? null);
      const write = format === "csv" ? csvWriter(columns, csvDialectOf(own)) : jsonWriter(columns, isIso(own, format));
      return (row) => Buffer.from(write(row));
    },
  };
}

function schemaCodec(format: SchemaFormat, topic: string, part: string): Pick<RowCodec, "reader" | "writer"> {
  return {
    async reader(directory) {
      const decode = await format.decoder({ directory });
      return async (bytes) => {
        try {
          const row = await decode(bytes);
          return row === null ? { cause: "is null", excerpt: "" } : [row as Row];
        } catch (error) {
          if (isSetupFailure(error)) throw error;
          return { cause: `cannot be read (${messageOf(error)})`, excerpt: "" };
        }
      };
    },
    async writer(directory) {
      const encode = await format.encoder({ directory, subject: `${topic}-${part}` });
      return (row) => {
        try {
          return encode(row);
        } catch (error) {
          throw new MillraceError("BAD_OUTPUT", {
            message: `The row ${show(row)} cannot be written as a ${part} of topic "${topic}": ${messageOf(error)}.`,
            summary: `A row cannot be written to topic "${topic}".`,
            fix: "Correct the query, or the schema.",
          });
        }
      };
    },
  };
}

function keyOptionsOf({ options }: DeclaredTable): DeclaredTable["options"] {
  return Object.fromEntries(
    Object.entries(options).flatMap(([name, value]) => (name.startsWith("key.") ? [[name.slice(4), value]] : [])),
  );
}

async function readerOf(table: DeclaredTable, columns: Column[], part: string, skips: boolean): Promise<ReadRow> {
  const { format } = table.options;
  if (columns.length === 0) return () => [{}];
  const [{ name, logicalType }] = columns;
  if (format === "raw" && logicalType.type === "VARBINARY") return (bytes) => [{ [name]: bytes }];
  if (format === "raw") return (bytes) => (isUtf8(bytes) ? [{ [name]: bytes.toString() }] : NOT_TEXT);
  // A key that became NULL would name another row.
  const read =
    format === "csv" ? await csvMessages(columns, csvDialectOf(table)) : jsonMessages(columns, skips && part !== "key");
  return (bytes) => {
    if (!isUtf8(bytes)) return NOT_TEXT;
    const text = bytes.toString();
    const rows = read(text) as Row[] | Problem;
    if (!Array.isArray(rows)) return rows;
    if (rows.length !== 1) return { cause: `holds ${rows.length} rows in the place of one`, excerpt: text };
    const absent = format === "json" && part === "key" && absentColumn(columns, rows[0], text);
    return absent ? { cause: `has no field ${absent.name}`, excerpt: text } : rows;
  };
}

/** Keys that lack a column would all be the same, which is NULL. */
function absentColumn(columns: Column[], row: Row, json: string): Column | undefined {
  return columns.find(({ name }) => row[name] === null && keyIn([JSON.parse(json)].flat()[0], name) === undefined);
}

function bytesOf(value: unknown): Buffer | null {
  return value === null ? null : Buffer.from(value as string);
}
