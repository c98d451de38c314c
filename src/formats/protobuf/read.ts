// Turns a message that protobufjs has decoded into plain, exact values.
import { setField } from "../../base/set-field.ts";
import type { LogicalType, Row } from "../../schema/types.ts";
import { type Integer, integer } from "../../schema/values.ts";
import { fromFloating, fromTime, instantFor, type TimeUnit } from "../exact-values.ts";
import { formOf, isUnsigned, type Member, membersOf } from "./columns.ts";
import { type Field, isMessage, type Message } from "./schema.ts";

type Read = (value: unknown) => unknown;

export interface Reading {
  /** Whether an absent scalar is its default even where the message can tell the two apart. */
  readsDefaults: boolean;
  /** The readers made so far, since a message may hold itself. */
  known: Map<Message, Read>;
}

export function messageReader(type: Message, column: LogicalType | undefined, reading: Reading): Read {
  const form = formOf(type, column);
  if (form === "timestamp") return (message) => timestampOf(message as Row, instantFor(column, 9));
  if (form === "wrapper") {
    const read = valueReader(type.fieldsArray[0], column, reading);
    return (message) => read((message as Row).value);
  }
  const known = !column && reading.known.get(type);
  if (known) return known;
  const members = membersOf(type, column);
  const fields: Read[] = [];
  const read: Read = (message) => {
    const record: Row = {};
    for (let at = 0; at < members.length; at++) {
      const { field, name } = members[at];
      setField(
        record,
        name,
        fields[at](Object.hasOwn(message as Row, field.name) ? (message as Row)[field.name] : null),
      );
    }
    return record;
  };
  if (!column) reading.known.set(type, read);
  for (const member of members) fields.push(fieldReader(member, reading));
  return read;
}

/** Takes null for a field that is absent. */
function fieldReader({ field, item }: Member, reading: Reading): Read {
  const read = valueReader(field, item, reading);
  const { keyType, typeDefault } = field;
  if (keyType) {
    return (map) =>
      Object.fromEntries(Object.entries(map ?? {}).map(([key, value]) => [keyOf(key, keyType), read(value)]));
  }
  if (field.repeated) return (values) => Array.from((values ?? []) as unknown[], (value) => read(value));
  const isNull = isMessage(field.resolvedType) || (field.hasPresence && (!reading.readsDefaults || field.partOf));
  return isNull ? (value) => (value === null ? null : read(value)) : (value) => read(value ?? typeDefault);
}

function valueReader({ type, resolvedType }: Field, column: LogicalType | undefined, reading: Reading): Read {
  if (isMessage(resolvedType)) return messageReader(resolvedType, column, reading);
  // A value that this schema does not know yet stays its number.
  if (resolvedType && !/INT/.test(column?.type ?? "")) return (id) => resolvedType.valuesById[id as number] ?? id;
  // A copy, since a view would keep the whole response in memory.
  if (type === "bytes") return (bytes) => new Uint8Array(bytes as Uint8Array);
  if (type === "double" || type === "float") return (value) => fromFloating(value as number, column);
  const unsigned = isUnsigned(type);
  return !resolvedType && type.endsWith("64") ? (long) => integerOf(long, unsigned) : (value) => value;
}

function integerOf(long: unknown, unsigned: boolean): Integer {
  if (typeof long === "number") return long;
  const { low, high } = long as { low: number; high: number };
  const upper = unsigned ? high >>> 0 : high | 0;
  if (Math.abs(upper) < 2 ** 20) return upper * 2 ** 32 + (low >>> 0);
  return integer((BigInt(upper) << 32n) + BigInt(low >>> 0));
}

/** protobufjs gives a key of 64 bits as its eight bytes, unless the entry has none. */
function keyOf(key: string, type: string): string {
  if (!type.endsWith("64") || key.length !== 8) return key;
  const bytes = Buffer.from(key, "latin1");
  return String(isUnsigned(type) ? bytes.readBigUInt64LE() : bytes.readBigInt64LE());
}

function timestampOf(message: Row, unit: TimeUnit): unknown {
  const [seconds, nanos] = [integerOf(message.seconds, false), message.nanos as number];
  const text = fromTime(BigInt(seconds) * 1_000_000_000n + BigInt(nanos), unit);
  if (typeof text === "string" && nanos >= 0 && nanos < 1e9) return text;
  throw new Error(`it has a Timestamp of ${seconds} seconds and ${nanos} nanoseconds, which is out of range`);
}
