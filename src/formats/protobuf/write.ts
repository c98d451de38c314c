// Turns a job's record, or a table's row, into what protobufjs encodes. By itself, that would coerce any value.
import { INSTANT, type LogicalType, type Row } from "../../schema/types.ts";
import type { Integer } from "../../schema/values.ts";
import {
  checkFields,
  entriesOf,
  isRecord,
  toDouble,
  toFloat,
  toInteger,
  toText,
  toTime,
  Unwritable,
  unfit,
} from "../exact-values.ts";
import { badSchema } from "../schema-format.ts";
import { formOf, isUnsigned, type Member, membersOf } from "./columns.ts";
import { type Enum, type Field, isMessage, type Message } from "./schema.ts";

type Write = (value: unknown) => unknown;

const SECOND_NANOS = 1_000_000_000n;

/** `known` holds the writers made so far, since a message may hold itself. */
export function messageWriter(type: Message, column: LogicalType | undefined, known: Map<Message, Write>): Write {
  const form = formOf(type, column);
  if (form === "timestamp") return timestampWriter();
  if (form === "wrapper") {
    const write = valueWriter(type.fieldsArray[0], column, known);
    return (value) => ({ value: write(value) });
  }
  if (!column && known.has(type)) return known.get(type) as Write;
  const members = membersOf(type, column);
  const lacking = type.fieldsArray.find((field) => field.required && !members.some((each) => each.field === field));
  if (lacking)
    throw badSchema(`The table has no column for ${type.name}.${lacking.name}, which is required.`, "Add one.");
  const [names, title] = [new Set(members.map(({ name }) => name)), `the message ${type.name}`];
  const fields: Write[] = [];
  const write: Write = (record) => {
    if (!isRecord(record)) throw unfit(record, title);
    if (!column) checkFields(record, names, title);
    const message: Row = Object.create(null);
    let chosen: Map<object, string> | undefined;
    for (const [at, { field, name }] of members.entries()) {
      try {
        const value = fields[at](Object.hasOwn(record, name) ? record[name] : undefined);
        if (value === undefined) continue;
        message[field.name] = value;
        if (!field.partOf) continue;
        chosen ??= new Map();
        const other = chosen.get(field.partOf);
        if (other) throw new Unwritable(`is set beside ${other}, but the oneof ${field.partOf.name} holds one of them`);
        chosen.set(field.partOf, name);
      } catch (error) {
        throw Unwritable.within(`.${name}`, error);
      }
    }
    return message;
  };
  if (!column) known.set(type, write);
  for (const member of members) fields.push(fieldWriter(member, known));
  return write;
}

/** Gives undefined for a field that is left out. */
function fieldWriter({ field, item }: Member, known: Map<Message, Write>): Write {
  const write = valueWriter(field, item, known);
  const { keyType, repeated, required } = field;
  const at = (key: unknown, value: unknown): unknown => {
    try {
      return write(value);
    } catch (error) {
      throw Unwritable.within(`[${key}]`, error);
    }
  };
  const isNullable = !keyType && !repeated && (field.hasPresence || isMessage(field.resolvedType));
  return (value) => {
    if (value === undefined || value === null) {
      if (required) throw new Unwritable("is required, and has no value");
      if (value === undefined || isNullable) return undefined;
      const remedy = keyType || repeated ? "give an empty one" : "give a value, or make the field optional";
      throw new Unwritable(`is null, which would be read as its default: ${remedy}`);
    }
    if (keyType) return Object.fromEntries(entriesOf(value).map(([key, each]) => [keyOf(key, keyType), at(key, each)]));
    if (!repeated) return write(value);
    if (!Array.isArray(value)) throw unfit(value, "a repeated field");
    return Array.from(value, (each, index) => at(index, each));
  };
}

function valueWriter(
  { type, resolvedType }: Field,
  column: LogicalType | undefined,
  known: Map<Message, Write>,
): Write {
  if (isMessage(resolvedType)) return messageWriter(resolvedType, column, known);
  if (resolvedType) return enumWriter(resolvedType);
  if (type === "string") return toText;
  if (type === "double") return (value) => toDouble(value);
  if (type === "float") return toFloat;
  const title = `the type ${type}`;
  const signed = !isUnsigned(type);
  if (type.endsWith("32")) return (value) => toInteger(value, 32, signed, title);
  if (type.endsWith("64")) return (value) => longOf(toInteger(value, 64, signed, title));
  return (value) => {
    if (type === "bool" ? typeof value === "boolean" : value instanceof Uint8Array) return value;
    throw unfit(value, title);
  };
}

function enumWriter({ name, values, valuesById, _features }: Enum): Write {
  const title = `the enum ${name}`;
  return (value) => {
    if (typeof value === "string" && Object.hasOwn(values, value)) return values[value];
    const id = toInteger(value, 32, true, title) as number;
    // A reader of proto2 would drop a number that the enum lacks.
    if (valuesById[id] === undefined && _features.enum_type === "CLOSED") throw unfit(value, title);
    return id;
  };
}

function keyOf(key: unknown, type: string): string {
  if (type === "string") return toText(key);
  if (type !== "bool")
    return String(toInteger(key, type.endsWith("64") ? 64 : 32, !isUnsigned(type), `a key of ${type}`));
  if (String(key) === "true" || String(key) === "false") return String(key);
  throw unfit(key, "a key of bool");
}

function longOf(value: Integer): { low: number; high: number } {
  if (typeof value === "number") return { low: value | 0, high: Math.floor(value / 2 ** 32) | 0 };
  return { low: Number(BigInt.asIntN(32, value)), high: Number(BigInt.asIntN(32, value >> 32n)) };
}

function timestampWriter(): Write {
  const count = toTime({ type: INSTANT, digits: 9 }, "a Timestamp");
  return (value) => {
    const all = BigInt(count(value));
    const nanos = ((all % SECOND_NANOS) + SECOND_NANOS) % SECOND_NANOS;
    return { seconds: longOf((all - nanos) / SECOND_NANOS), nanos: Number(nanos) };
  };
}
