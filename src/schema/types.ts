// The types of columns, in the form that Flink's clients know and the catalog stores.

export interface LogicalType {
  /** Flink's name for its root, such as `INTEGER` or `TIMESTAMP_WITHOUT_TIME_ZONE`. An inferred one may be `JSON`. */
  type: string;
  nullable: boolean;
  length?: number;
  precision?: number;
  scale?: number;
  elementType?: LogicalType;
  keyType?: LogicalType;
  valueType?: LogicalType;
  fields?: { name: string; fieldType: LogicalType }[];
}

export interface Column {
  name: string;
  logicalType: LogicalType;
  comment: string | null;
}

export const MAX_LENGTH = 2 ** 31 - 1;
export const MAX_PRECISION = 38;
export const MAX_COLUMNS = 10_000;
export const STRING_TYPE: LogicalType = { type: "VARCHAR", nullable: true, length: MAX_LENGTH };

export const TIME = "TIME_WITHOUT_TIME_ZONE";
export const TIMESTAMP = "TIMESTAMP_WITHOUT_TIME_ZONE";
export const INSTANT = "TIMESTAMP_WITH_LOCAL_TIME_ZONE";

export const INTEGER_BITS: Record<string, number | undefined> = { TINYINT: 8, SMALLINT: 16, INTEGER: 32, BIGINT: 64 };

export function isNested({ type }: LogicalType): boolean {
  return type === "ARRAY" || type === "MAP" || type === "ROW";
}

/** A type as DESCRIBE shows it. */
export function typeText(logical: LogicalType): string {
  const { type, length, precision, scale, elementType, keyType, valueType, fields = [] } = logical;
  if (elementType) return `ARRAY<${typeText(elementType)}>`;
  if (keyType && valueType) return `MAP<${typeText(keyType)}, ${typeText(valueType)}>`;
  if (type === "ROW")
    return `ROW<${fields.map(({ name, fieldType }) => `\`${name.replaceAll("`", "``")}\` ${typeText(fieldType)}`).join(", ")}>`;
  if (length !== undefined) return length < MAX_LENGTH ? `${type}(${length})` : type === "VARCHAR" ? "STRING" : "BYTES";
  if (type === "DECIMAL") return `DECIMAL(${precision}, ${scale})`;
  if (precision !== undefined)
    return `${type.replace("_WITH_LOCAL_TIME_ZONE", "_LTZ").replace("_WITHOUT_TIME_ZONE", "")}(${precision})`;
  return type === "INTEGER" ? "INT" : type;
}
