import { type LogicalType, MAX_LENGTH } from "../../schema/types.ts";
import type { Cursor } from "./cursor.ts";
import { notSupported } from "./not-supported.ts";
import { quoteName } from "./quoting.ts";

const MAX_NESTING = 32;

/** Flink's spellings of the types without parameters. */
const PLAIN: Record<string, string> = {
  BOOLEAN: "BOOLEAN",
  TINYINT: "TINYINT",
  SMALLINT: "SMALLINT",
  INT: "INTEGER",
  INTEGER: "INTEGER",
  BIGINT: "BIGINT",
  FLOAT: "FLOAT",
  REAL: "FLOAT",
  DOUBLE: "DOUBLE",
  DATE: "DATE",
};

/** Reads a type of Flink's DDL. */
export function parseType(cursor: Cursor, depth = 0): LogicalType {
  if (depth > MAX_NESTING) throw cursor.error(`Types may be nested ${MAX_NESTING} deep at most.`);
  let type = withNullability(cursor, parseRoot(cursor, depth));
  for (let level = depth; level < MAX_NESTING && cursor.accept("ARRAY"); level++)
    type = withNullability(cursor, { type: "ARRAY", elementType: type });
  return type;
}

function withNullability(cursor: Cursor, type: Omit<LogicalType, "nullable">): LogicalType {
  return { ...type, nullable: cursor.accept("NULL") || !cursor.accept("NOT NULL") };
}

function parseRoot(cursor: Cursor, depth: number): Omit<LogicalType, "nullable"> {
  const name = cursor.name("a type").toUpperCase();
  const optional = (what: string, min: number, max: number, otherwise: number): number => {
    if (!cursor.accept("(")) return otherwise;
    const value = cursor.integer(what, min, max);
    cursor.expect(")");
    return value;
  };
  const between = <T>(before: string, read: () => T, after = ""): T => {
    cursor.expect(before);
    const value = read();
    if (after) cursor.expect(after);
    return value;
  };
  const inner = (): LogicalType => parseType(cursor, depth + 1);

  if (Object.hasOwn(PLAIN, name)) {
    if (name === "DOUBLE") cursor.accept("PRECISION");
    return { type: PLAIN[name] };
  }
  switch (name) {
    case "STRING":
    case "CHAR":
    case "VARCHAR":
      return { type: "VARCHAR", length: optional("a length", 1, MAX_LENGTH, MAX_LENGTH) };
    case "BYTES":
    case "BINARY":
    case "VARBINARY":
      return { type: "VARBINARY", length: optional("a length", 1, MAX_LENGTH, MAX_LENGTH) };
    case "DECIMAL":
    case "DEC":
    case "NUMERIC": {
      if (!cursor.accept("(")) return { type: "DECIMAL", precision: 10, scale: 0 };
      const precision = cursor.integer("a precision", 1, 38);
      const scale = cursor.accept(",") ? cursor.integer("a scale", 0, precision) : 0;
      cursor.expect(")");
      return { type: "DECIMAL", precision, scale };
    }
    case "TIME": {
      const precision = optional("a precision", 0, 9, 0);
      cursor.accept("WITHOUT TIME ZONE");
      return { type: "TIME_WITHOUT_TIME_ZONE", precision };
    }
    case "TIMESTAMP":
    case "TIMESTAMP_LTZ": {
      const precision = optional("a precision", 0, 9, 6);
      const local =
        name === "TIMESTAMP_LTZ" || (!cursor.accept("WITHOUT TIME ZONE") && cursor.accept("WITH LOCAL TIME ZONE"));
      return { type: local ? "TIMESTAMP_WITH_LOCAL_TIME_ZONE" : "TIMESTAMP_WITHOUT_TIME_ZONE", precision };
    }
    case "ARRAY":
      return { type: "ARRAY", elementType: between("<", inner, ">") };
    case "MAP":
      return { type: "MAP", keyType: between("<", inner), valueType: between(",", inner, ">") };
    case "ROW": {
      const close = cursor.accept("(") ? ")" : between("<", () => ">");
      const field = (): { name: string; fieldType: LogicalType } => {
        const parsed = { name: cursor.name("a field's name"), fieldType: inner() };
        if (cursor.peek()?.kind === "string") cursor.string("a description");
        return parsed;
      };
      return { type: "ROW", fields: cursor.list(field, close) };
    }
    case "MULTISET":
    case "INTERVAL":
    case "RAW":
      throw notSupported(`The column type ${name}`);
    default:
      throw cursor.error(
        `${name} is not one of Flink's types, such as STRING, INT, BIGINT, DOUBLE or TIMESTAMP(3).`,
        -1,
      );
  }
}

export function duckTypeText(logical: LogicalType): string {
  const { type, precision = 0, scale, elementType, keyType, valueType, fields = [] } = logical;
  if (elementType) return `${duckTypeText(elementType)}[]`;
  if (keyType && valueType) return `MAP(${duckTypeText(keyType)}, ${duckTypeText(valueType)})`;
  switch (type) {
    case "ROW":
      return `STRUCT(${fields.map(({ name, fieldType }) => `${quoteName(name)} ${duckTypeText(fieldType)}`).join(", ")})`;
    case "DECIMAL":
      return `DECIMAL(${precision}, ${scale})`;
    case "VARBINARY":
      return "BLOB";
    case "TIME_WITHOUT_TIME_ZONE":
      return precision > 6 ? "TIME_NS" : "TIME";
    case "TIMESTAMP_WITHOUT_TIME_ZONE":
      return `TIMESTAMP(${precision})`;
    case "TIMESTAMP_WITH_LOCAL_TIME_ZONE":
      return precision > 6 ? "TIMESTAMPTZ_NS" : "TIMESTAMPTZ";
    default:
      return type;
  }
}
