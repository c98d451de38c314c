// Writes a job's records, or a table's rows, by an Avro schema.
import { isObject, NumberText } from "../../schema/convert.ts";
import { matchNames } from "../../schema/names.ts";
import { INSTANT, type LogicalType, TIMESTAMP, typeText } from "../../schema/types.ts";
import {
  checkFields,
  entriesOf,
  isRecord,
  toCount,
  toDouble,
  toFloat,
  toInteger,
  toText,
  toTime,
  Unwritable,
  unfit,
} from "../exact-values.ts";
import { bytesOfUnscaled, Output } from "./binary.ts";
import type { AvroField, AvroType } from "./schema.ts";

export type Write = (value: unknown, out: Output) => void;

const NUMBER = /INT|DECIMAL|FLOAT|DOUBLE/;

/** The types of columns that each kind takes. */
const TAKES: Record<AvroType["kind"], RegExp> = {
  null: /^$/,
  boolean: /BOOLEAN/,
  int: /INT|DECIMAL/,
  long: /INT|DECIMAL/,
  float: NUMBER,
  double: NUMBER,
  bytes: /VARBINARY/,
  fixed: /VARBINARY/,
  string: /VARCHAR/,
  enum: /VARCHAR/,
  record: /ROW/,
  array: /ARRAY/,
  map: /MAP/,
  union: /./,
};

/** The order in which a union's branches are tried, so that a value gets the one from which it is read back as it is. */
const PREFERRED = ["enum", "string", "int", "long", "double", "float", "record"];

/** With `column`, values are of that type, and a type that the schema cannot take throws an `Unwritable` at once. */
export function writerOf(type: AvroType, column?: LogicalType, records = new Map<AvroType, Write>()): Write {
  if (column && !takes(type, column)) throw new Unwritable(`is ${typeText(column)}, but the schema has ${type.name}`);
  if (type.kind === "union") return unionWriter(type, column, records);
  if (type.kind === "record") return column ? rowWriter(type, column) : recordWriter(type, records);
  if (type.kind !== "array" && type.kind !== "map") return scalarWriter(type);
  const write = writerOf(type.inner[0], column?.elementType ?? column?.valueType, records);
  const isMap = type.kind === "map";
  return (value, out) => {
    if (!isMap && !Array.isArray(value)) throw unfit(value, "an array");
    const entries = isMap ? entriesOf(value) : [...(value as unknown[]).entries()];
    if (entries.length > 0) out.long(entries.length);
    for (const [key, item] of entries) {
      try {
        if (isMap) out.text(toText(key));
        write(item, out);
      } catch (error) {
        throw Unwritable.within(`[${key}]`, error);
      }
    }
    out.long(0);
  };
}

function takes({ kind, time, decimal }: AvroType, { type }: LogicalType): boolean {
  if (time?.type === INSTANT || time?.type === TIMESTAMP) return /INT|TIMESTAMP/.test(type);
  return time ? type === time.type || /INT/.test(type) : (decimal ? NUMBER : TAKES[kind]).test(type);
}

function scalarWriter(type: AvroType): Write {
  const { kind, name, time, decimal, size, symbols } = type;
  if (kind === "int" || kind === "long") {
    const title = `the type ${name}`;
    const count = time && toTime(time, title);
    return (value, out) => {
      const isTime = count && (typeof value === "string" || value instanceof Date);
      out.long(toInteger(isTime ? count(value) : value, kind === "int" ? 32 : 64, true, title));
    };
  }
  if (kind === "bytes" || kind === "fixed") {
    const title = decimal ? `a decimal(${decimal.precision}, ${decimal.scale})` : `the type ${name}`;
    const unscaled = decimal && toCount({ type: "DECIMAL", ...decimal }, title);
    return (value, out) => {
      const bytes = value instanceof Uint8Array ? value : unscaled && bytesOfUnscaled(unscaled(value), size);
      if (!bytes || (kind === "fixed" && bytes.length !== size)) throw unfit(value, title);
      if (kind === "bytes") out.long(bytes.length);
      out.raw(bytes);
    };
  }
  if (kind === "string") return (value, out) => out.text(toText(value));
  if (kind === "double") return (value, out) => out.double(toDouble(value));
  if (kind === "float") return (value, out) => out.float(toFloat(value));
  const choices: unknown[] = kind === "enum" ? symbols : kind === "boolean" ? [false, true] : [null, undefined];
  const indexes = new Map(choices.map((choice, at) => [choice, at]));
  return (value, out) => {
    const index = indexes.get(value);
    if (index === undefined) throw unfit(value, `the type ${name}`);
    if (kind === "enum") out.long(index);
    else if (kind === "boolean") out.byte(index);
  };
}

function unionWriter(union: AvroType, column: LogicalType | undefined, records: Map<AvroType, Write>): Write {
  const rankOf = ({ kind, time, decimal }: AvroType): number =>
    time || decimal || !PREFERRED.includes(kind) ? PREFERRED.length : PREFERRED.indexOf(kind);
  const nullAt = union.inner.findIndex(({ kind }) => kind === "null");
  const title = union.inner.map(({ name }) => name).join(" or ");
  const hasFloating = union.inner.some(({ kind }) => kind === "float" || kind === "double");
  let refusal: unknown;
  const branches = union.inner
    .filter(({ kind }) => kind !== "null")
    .sort((a, b) => rankOf(a) - rankOf(b))
    .flatMap((type) => {
      try {
        return { kind: type.kind, index: union.inner.indexOf(type), write: writerOf(type, column, records) };
      } catch (error) {
        refusal ??= error;
        return [];
      }
    });
  if (branches.length === 0 && refusal) throw refusal;
  return (value, out) => {
    if ((value === null || value === undefined) && nullAt >= 0) return out.long(nullAt);
    const start = out.length;
    for (const { kind, index, write } of branches) {
      if (hasFloating && Object.is(value, -0) && (kind === "int" || kind === "long")) continue;
      try {
        out.long(index);
        return write(value, out);
      } catch (error) {
        if (branches.length === 1 || !(error instanceof Unwritable)) throw error;
        out.length = start;
      }
    }
    throw unfit(value, title);
  };
}

function recordWriter(type: AvroType, records: Map<AvroType, Write>): Write {
  const known = records.get(type);
  if (known) return known;
  const names = new Set(type.fields.map(({ name }) => name));
  const title = `the record ${type.name}`;
  const parts: Part[] = [];
  const write: Write = (value, out) => {
    if (!isRecord(value)) throw unfit(value, title);
    checkFields(value, names, title);
    writeParts(parts, value, out);
  };
  // A record may hold itself.
  records.set(type, write);
  for (const field of type.fields)
    parts.push({ field, key: field.name, write: writerOf(field.type, undefined, records) });
  return write;
}

function rowWriter(type: AvroType, { fields: columns = [] }: LogicalType): Write {
  const names = matchNames(
    columns.map(({ name }) => name),
    type.fields.map(({ name }) => name),
  );
  const lost = columns.find((_, at) => names[at] === undefined || names.indexOf(names[at]) < at);
  if (lost) throw Unwritable.within(`.${lost.name}`, new Unwritable(`is not in the record ${type.name}`));
  const parts = type.fields.map((field): Part => {
    const column = columns[names.indexOf(field.name)];
    try {
      if (!column && field.fallback === undefined && !field.type.inner.some(({ kind }) => kind === "null"))
        throw new Unwritable("has no column in the table, and no default");
      return { field, key: column?.name, write: writerOf(field.type, column?.fieldType) };
    } catch (error) {
      throw Unwritable.within(`.${field.name}`, error);
    }
  });
  return (value, out) => {
    if (!isRecord(value)) throw unfit(value, `the record ${type.name}`);
    writeParts(parts, value, out);
  };
}

interface Part {
  field: AvroField;
  key: string | undefined;
  write: Write;
}

function writeParts(parts: Part[], record: Record<string, unknown>, out: Output): void {
  for (const { field, key, write } of parts) {
    const value = key !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
    try {
      if (value === undefined && field.fallback !== undefined) out.raw(defaultOf(field));
      else write(value, out);
    } catch (error) {
      throw Unwritable.within(`.${field.name}`, error);
    }
  }
}

const DEFAULTS = new WeakMap<AvroField, Buffer>();

/** A field's default, encoded. */
export function defaultOf(field: AvroField): Buffer {
  if (!DEFAULTS.has(field)) {
    const out = new Output();
    writeDefault(field.type, field.fallback, out);
    DEFAULTS.set(field, out.copy());
  }
  return DEFAULTS.get(field) as Buffer;
}

function writeDefault(type: AvroType, json: unknown, out: Output): void {
  const { kind, inner, fields } = type;
  const number = json instanceof NumberText ? json.text : undefined;
  if (kind === "union") {
    const start = out.length;
    const fits = (branch: AvroType, at: number): boolean => {
      try {
        out.length = start;
        out.long(at);
        writeDefault(branch, json, out);
        return true;
      } catch {
        return false;
      }
    };
    if (!inner.some(fits)) throw new Unwritable("has a default that fits none of its types");
  } else if (kind === "record" && isObject(json)) {
    for (const field of fields)
      writeDefault(field.type, Object.hasOwn(json, field.name) ? json[field.name] : field.fallback, out);
  } else if (kind === "array" ? Array.isArray(json) : kind === "map" && isObject(json)) {
    for (const [key, item] of Object.entries(json as object)) {
      out.long(1);
      if (kind === "map") out.text(key);
      writeDefault(inner[0], item, out);
    }
    out.long(0);
  } else if (kind === "float" || kind === "double") {
    if (number === undefined && !/^(NaN|-?Infinity)$/.test(String(json))) throw unfit(json, `a ${kind}`);
    out[kind](Number(number ?? json));
  } else if (kind === "int" || kind === "long") {
    if (number === undefined) throw unfit(json, `the type ${kind}`);
    out.long(toInteger(number, kind === "int" ? 32 : 64, true, `the type ${kind}`));
  } else if (kind === "record" || kind === "array" || kind === "map") throw unfit(json, `the type ${type.name}`);
  else {
    const isBytes = (kind === "bytes" || kind === "fixed") && typeof json === "string";
    scalarWriter(type)(isBytes ? Buffer.from(json, "latin1") : json, out);
  }
}
