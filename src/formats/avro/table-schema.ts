// The Avro schema of a table's columns. It is Flink's, names included, so that both can write to one subject.
import { INSTANT, type LogicalType, TIME, TIMESTAMP } from "../../schema/types.ts";
import { badSchema } from "../schema-format.ts";

const RECORD = "org.apache.flink.avro.generated.record";
const PLAIN: Record<string, string | undefined> = {
  BOOLEAN: "boolean",
  TINYINT: "int",
  SMALLINT: "int",
  INTEGER: "int",
  BIGINT: "long",
  FLOAT: "float",
  DOUBLE: "double",
  VARBINARY: "bytes",
};

/** With `localTimestamps`, a TIMESTAMP is a `local-timestamp`. Otherwise it is an instant in UTC. */
export function schemaOfRow(row: LogicalType, localTimestamps: boolean): string {
  const taken = new Set<string>();

  function recordOf(fields: NonNullable<LogicalType["fields"]>, wanted: string): object {
    // The rows a_b and a.b would have one name.
    let name = wanted;
    while (taken.has(name)) name += "_";
    taken.add(name);
    const odd = fields.find((field) => !/^[a-z_]\w*$/i.test(field.name));
    if (odd) {
      const fix = "Name it with letters, digits and _, or give the table the format's option 'schema'.";
      throw badSchema(`The column \`${odd.name}\` has a name that Avro does not allow.`, fix);
    }
    return {
      type: "record",
      name: name.slice(name.lastIndexOf(".") + 1),
      namespace: name.slice(0, name.lastIndexOf(".")),
      fields: fields.map((field) => ({
        name: field.name,
        type: schemaOf(field.fieldType, `${name}_${field.name}`),
        ...(field.fieldType.nullable && { default: null }),
      })),
    };
  }

  function schemaOf(logical: LogicalType, name: string): unknown {
    return logical.nullable ? ["null", valuesOf(logical, name)] : valuesOf(logical, name);
  }

  function valuesOf(logical: LogicalType, name: string): unknown {
    const { type, precision = 0, scale, elementType, valueType, fields } = logical;
    const unit = precision <= 3 ? "millis" : precision <= 6 || type === TIME ? "micros" : "nanos";
    if (fields) return recordOf(fields, name);
    if (elementType) return { type: "array", items: schemaOf(elementType, name) };
    if (valueType) return { type: "map", values: schemaOf(valueType, name) };
    if (type === "DECIMAL") return { type: "bytes", logicalType: "decimal", precision, scale };
    if (type === "DATE") return { type: "int", logicalType: "date" };
    if (type === TIME) return { type: unit === "millis" ? "int" : "long", logicalType: `time-${unit}` };
    if (type !== TIMESTAMP && type !== INSTANT) return PLAIN[type] ?? "string";
    return { type: "long", logicalType: `${type === TIMESTAMP && localTimestamps ? "local-" : ""}timestamp-${unit}` };
  }

  return JSON.stringify(recordOf(row.fields ?? [], RECORD));
}
