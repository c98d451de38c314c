// Reads what one Avro schema wrote as the values of another, by the specification's rules of resolution.
import { setField } from "../../base/set-field.ts";
import { matchNames } from "../../schema/names.ts";
import { INSTANT, type LogicalType, type Row, typeText } from "../../schema/types.ts";
import { decimalText } from "../../schema/value-text.ts";
import type { Integer } from "../../schema/values.ts";
import { fromFloating, fromTime, holds, instantFor } from "../exact-values.ts";
import { Input, unscaledOf } from "./binary.ts";
import type { AvroField, AvroType } from "./schema.ts";
import { defaultOf } from "./write.ts";

export type Read = (input: Input) => unknown;

const PROMOTIONS: Record<string, string[] | undefined> = {
  int: ["long", "float", "double"],
  long: ["float", "double"],
  float: ["double"],
  string: ["bytes"],
  bytes: ["string"],
};

/** With `column`, a record has that type's fields, and a value the form that is meant for its column. */
export function readerOf(writer: AvroType, reader: AvroType, column?: LogicalType, isKey = false): Read {
  return new Resolver(isKey).resolve(writer, reader, column);
}

class Resolver {
  /** By the writer's type and then the reader's, since a record may hold itself. A column cannot. */
  readonly #records = new Map<AvroType, Map<AvroType, Read>>();
  /** Keys that lack a column would all be the same, which is NULL. */
  readonly #isKey: boolean;

  constructor(isKey: boolean) {
    this.#isKey = isKey;
  }

  /** What cannot be resolved fails only the messages that hold such a value. */
  resolve(writer: AvroType, reader: AvroType, column?: LogicalType): Read {
    if (writer.kind === "union") {
      const branches = writer.inner.map((branch) => this.resolve(branch, reader === writer ? branch : reader, column));
      return (input) => chosen(branches, input, "a union")(input);
    }
    const choices = reader.kind === "union" ? reader.inner : [reader];
    const match =
      choices.find((choice) => choice.kind === writer.kind && choice.name === writer.name && isSame(writer, choice)) ??
      choices.find((choice) => isSame(writer, choice)) ??
      choices.find((choice) => PROMOTIONS[writer.kind]?.includes(choice.kind));
    if (!match) return failing(`its ${writer.name} cannot be read as ${choices.map(({ name }) => name).join(" or ")}`);
    if (writer.kind === "record") return this.#record(writer, match, column);
    if (writer.kind !== "array" && writer.kind !== "map") return scalarReader(writer, match, column);
    if (column && (writer.kind === "array" ? !column.elementType : !column.valueType && !column.fields))
      return failing(`it has ${writer.kind === "map" ? "a map" : "an array"} where the table has ${typeText(column)}`);
    // A map may fill a ROW, whose fields then take their values as they are.
    const read = this.resolve(writer.inner[0], match.inner[0], column?.elementType ?? column?.valueType);
    if (writer.kind === "array") {
      return (input) => {
        const items = [];
        for (let count = input.block(); count > 0; count = input.block()) while (count-- > 0) items.push(read(input));
        return items;
      };
    }
    return (input) => {
      const map = {};
      for (let count = input.block(); count > 0; count = input.block())
        while (count-- > 0) setField(map, input.text(), read(input));
      return map;
    };
  }

  #record(writer: AvroType, reader: AvroType, column: LogicalType | undefined): Read {
    if (column && !column.fields && !column.valueType)
      return failing(`it has the record ${writer.name} where the table has ${typeText(column)}`);
    const known = this.#records.get(writer) ?? new Map<AvroType, Read>();
    if (!column && known.has(reader)) return known.get(reader) as Read;
    const wanted = wantedOf(reader, column);
    const blank = Object.fromEntries(wanted.map(({ name }) => [name, null]));
    const steps: { name: string | undefined; read: Read }[] = [];
    const read: Read = (input) => {
      input.enter(writer.fields.length);
      const record: Row = { ...blank };
      for (const { name, read: readField } of steps) {
        const value = readField(input);
        if (name !== undefined) record[name] = value;
      }
      input.leave();
      return record;
    };
    if (!column) this.#records.set(writer, known.set(reader, read));

    const sources = sourcesOf(writer, reader);
    const byWriter = new Map(wanted.map((each) => [each.field && sources.get(each.field), each]));
    for (const source of writer.fields) {
      const { name, field = source, type } = byWriter.get(source) ?? {};
      steps.push({ name, read: this.resolve(source.type, field.type, type) });
    }
    for (const { name, field, type } of wanted) {
      if (field && sources.has(field)) continue;
      if (field?.fallback !== undefined) {
        const readDefault = this.resolve(field.type, field.type, type);
        steps.push({ name, read: () => readDefault(new Input(defaultOf(field))) });
      } else if (!column || this.#isKey)
        steps.push({ name, read: failing(`it lacks the field ${name}, which has no default`) });
    }
    return read;
  }
}

/** The fields of the result. A column is found by its name, however it is spelt, or else by an alias. */
function wantedOf(
  { fields }: AvroType,
  column: LogicalType | undefined,
): { name: string; field?: AvroField; type?: LogicalType }[] {
  if (!column?.fields) return fields.map((field) => ({ name: field.name, field, type: column?.valueType }));
  const byName = new Map(fields.map((field) => [field.name, field]));
  const names = matchNames(
    column.fields.map(({ name }) => name),
    byName.keys(),
  );
  const free = new Set(fields.filter(({ name }) => !names.includes(name)));
  return column.fields.map(({ name, fieldType }, at) => {
    const own = names.indexOf(names[at]) === at ? byName.get(names[at] as string) : undefined;
    const field = own ?? [...free].find(({ aliases }) => aliases.includes(name));
    if (field) free.delete(field);
    return { name, field, type: fieldType };
  });
}

/** For each of the reader's fields, the writer's of that name, or else of one of its aliases. */
function sourcesOf(writer: AvroType, reader: AvroType): Map<AvroField, AvroField> {
  const free = new Map(writer.fields.map((field) => [field.name, field]));
  const sources = new Map<AvroField, AvroField>();
  const claim = (field: AvroField, name: string): void => {
    const source = free.get(name);
    if (!source || sources.has(field)) return;
    sources.set(field, source);
    free.delete(name);
  };
  for (const field of reader.fields) claim(field, field.name);
  for (const field of reader.fields) for (const alias of field.aliases) claim(field, alias);
  return sources;
}

function isSame(writer: AvroType, reader: AvroType): boolean {
  if (writer.kind !== reader.kind || writer.size !== reader.size) return false;
  if (!["record", "enum", "fixed"].includes(writer.kind)) return true;
  const short = (name: string): string => name.slice(name.lastIndexOf(".") + 1);
  return [reader.name, ...reader.aliases].some((name) => short(name) === short(writer.name));
}

function scalarReader(writer: AvroType, reader: AvroType, column: LogicalType | undefined): Read {
  const { kind, size } = writer;
  if (kind === "null") return () => null;
  if (kind === "boolean") {
    return (input) => {
      const byte = input.byte();
      if (byte > 1) throw new Error(`it has ${byte} in place of a boolean`);
      return byte === 1;
    };
  }
  if (kind === "double" || kind === "float") return (input) => fromFloating(input[kind](), column);
  if (kind === "int" || kind === "long") return integerReader(writer, reader, column);
  if (kind === "enum") {
    const known = new Set(reader.symbols);
    const symbols = writer.symbols.map((symbol): Read => {
      const own = known.has(symbol) ? symbol : reader.fallback;
      return own === undefined ? failing(`it has ${symbol}, which the enum ${reader.name} lacks`) : () => own;
    });
    return (input) => chosen(symbols, input, `the enum ${writer.name}`)(input);
  }
  const bytesOf = (input: Input): Buffer => (kind === "fixed" ? input.bytes(size) : input.bytes());
  // The writer's scale is the one that its digits have.
  const decimal = reader.decimal && column?.type !== "VARBINARY" && (writer.decimal ?? reader.decimal);
  if (decimal) return (input) => decimalText(unscaledOf(bytesOf(input)), decimal.scale);
  if (column?.type === "VARCHAR") return (input) => input.text(kind === "fixed" ? size : undefined);
  if (reader.kind === "string" && column?.type !== "VARBINARY") return (input) => input.text();
  // A copy, since a view would keep the whole response in memory.
  return (input) => new Uint8Array(bytesOf(input));
}

function integerReader(writer: AvroType, reader: AvroType, column: LogicalType | undefined): Read {
  const read: (input: Input) => Integer = writer.kind === "int" ? (input) => input.int() : (input) => input.long();
  // The writer's unit is the one that its counts have. A column of integers gets the count.
  const time = reader.time && !/INT/.test(column?.type ?? "") && (writer.time ?? reader.time);
  const unit = time && time.type === INSTANT ? instantFor(column, time.digits) : time;
  if (unit) return (input) => fromTime(read(input), unit);
  if (reader.kind !== "float" && reader.kind !== "double") return read;
  return (input) => {
    const whole = read(input);
    const floating = reader.kind === "float" ? Math.fround(Number(whole)) : Number(whole);
    if (holds(floating, whole)) return floating;
    throw new Error(`it has ${whole}, which a ${reader.kind} cannot hold`);
  };
}

function chosen(choices: Read[], input: Input, title: string): Read {
  const index = input.int();
  if (index >= 0 && index < choices.length) return choices[index];
  throw new Error(`it has the index ${index} in ${title} of ${choices.length}`);
}

function failing(cause: string): Read {
  return () => {
    throw new Error(cause);
  };
}
