// Which of a message's fields a table's columns stand for, and whether their types go together.
import { matchNames } from "../../schema/names.ts";
import { type LogicalType, typeText } from "../../schema/types.ts";
import { badSchema } from "../schema-format.ts";
import { type Field, isMessage, type Message } from "./schema.ts";

/** A field, with its name in a record and the type of one of its values in a table. */
export interface Member {
  field: Field;
  name: string;
  item?: LogicalType;
}

const WRAPPER = /^\.google\.protobuf\.(Double|Float|U?Int(32|64)|Bool|String|Bytes)Value$/;

/** A well-known message stands for one value, unless its column is a ROW. */
export function formOf(type: Message, column: LogicalType | undefined): "timestamp" | "wrapper" | "record" {
  if (column?.fields) return "record";
  return type.fullName === ".google.protobuf.Timestamp"
    ? "timestamp"
    : WRAPPER.test(type.fullName)
      ? "wrapper"
      : "record";
}

export function membersOf(type: Message, row: LogicalType | undefined): Member[] {
  if (!row?.fields) return type.fieldsArray.map((field) => ({ field, name: field.name }));
  const known = type.fieldsArray.map(({ name }) => name);
  const names = matchNames(
    row.fields.map(({ name }) => name),
    known,
  );
  return row.fields.map(({ name, fieldType }, at) => {
    const field = type.fieldsArray.find((each) => each.name === names[at]);
    if (!field || names.indexOf(field.name) < at)
      throw badSchema(`The message ${type.name} has no field for the column ${name}.`, `It has: ${known.join(", ")}.`);
    const item = field.keyType ? fieldType.valueType : field.repeated ? fieldType.elementType : fieldType;
    if (item && columnsFor(field, item).test(item.type)) return { field, name, item };
    const declared = field.keyType ? `map<${field.keyType}, ${field.type}>` : field.type;
    throw badSchema(
      `The column ${name} is ${typeText(fieldType)}, but ${type.name}.${field.name} is ${field.repeated ? "repeated " : ""}${declared}.`,
      "Declare the column with a type that holds the field's values.",
    );
  });
}

function columnsFor({ type, resolvedType }: Field, column: LogicalType): RegExp {
  if (isMessage(resolvedType)) {
    const form = formOf(resolvedType, column);
    return form === "wrapper"
      ? columnsFor(resolvedType.fieldsArray[0], column)
      : form === "record"
        ? /ROW/
        : /TIMESTAMP/;
  }
  if (resolvedType) return /VARCHAR|INT/;
  if (type === "string") return /VARCHAR/;
  if (type === "bytes") return /VARBINARY/;
  return type === "bool" ? /BOOLEAN/ : /INT|DECIMAL|FLOAT|DOUBLE/;
}

export function isUnsigned(type: string): boolean {
  return /^(uint|fixed)/.test(type);
}
