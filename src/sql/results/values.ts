import { setField } from "../../base/set-field.ts";
import type { Column, LogicalType } from "../../schema/types.ts";

export function toRow(fields: readonly unknown[], columns: readonly Column[]): Record<string, unknown> {
  const row = {};
  for (let at = 0; at < columns.length; at++)
    setField(row, columns[at].name, toValue(fields[at], columns[at].logicalType));
  return row;
}

/** A field of a row in the JSON format, as a JavaScript value. */
function toValue(field: unknown, type: LogicalType): unknown {
  if (field === null) return null;
  const { elementType, valueType, fields } = type;
  if (elementType) return (field as unknown[]).map((item) => toValue(item, elementType));
  if (valueType)
    return Object.fromEntries(Object.entries(field as object).map(([key, item]) => [key, toValue(item, valueType)]));
  if (fields)
    return Object.fromEntries(
      fields.map(({ name, fieldType }) => [name, toValue((field as Record<string, unknown>)[name], fieldType)]),
    );
  if (type.type === "DECIMAL") return toText(field, type);
  if (typeof field !== "string") return field;
  if (type.type === "BIGINT") return Number.isSafeInteger(Number(field)) ? Number(field) : BigInt(field);
  if (type.type === "FLOAT" || type.type === "DOUBLE") return Number(field);
  return type.type === "VARBINARY" ? Buffer.from(field, "base64") : field;
}

/** A field of a row in the JSON format, as Flink's PLAIN_TEXT format and its SQL client show it. */
export function toText(field: unknown, type: LogicalType, nullText = "NULL"): string {
  if (field === null) return nullText;
  const { elementType, valueType, fields, scale } = type;
  if (elementType) return `[${(field as unknown[]).map((item) => toText(item, elementType)).join(", ")}]`;
  if (valueType)
    return `{${Object.entries(field as object)
      .map(([key, item]) => `${key}=${toText(item, valueType)}`)
      .join(", ")}}`;
  if (fields)
    return `(${fields.map(({ name, fieldType }) => toText((field as Record<string, unknown>)[name], fieldType)).join(", ")})`;
  if (typeof field === "boolean") return field ? "TRUE" : "FALSE";
  if (type.type === "VARBINARY") return `x'${Buffer.from(field as string, "base64").toString("hex")}'`;
  if (type.type.startsWith("TIMESTAMP")) return (field as string).replace("T", " ");
  if (!scale || typeof field !== "number") return String(field);
  const [whole, fraction = ""] = String(field).split(".");
  return `${whole}.${fraction.padEnd(scale, "0")}`;
}

export function rowJson(fields: readonly unknown[]): string {
  return JSON.stringify({ kind: "INSERT", fields });
}
