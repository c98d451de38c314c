// An Avro schema as a graph of plain nodes. avsc parses and checks it, and refuses any name that is not an identifier.
import { messageOf } from "../../base/errors.ts";
import { isObject, NumberText } from "../../schema/convert.ts";
import { INSTANT, TIME, TIMESTAMP } from "../../schema/types.ts";
import type { TimeUnit } from "../exact-values.ts";
import { parseWithNumberTexts } from "../json/parse.ts";
import { badSchema, loadPackage } from "../schema-format.ts";

type Primitive = "null" | "boolean" | "int" | "long" | "float" | "double" | "bytes" | "string";

export interface AvroType {
  kind: Primitive | "record" | "enum" | "fixed" | "array" | "map" | "union";
  /** The full name of a record, an enum or a fixed, and otherwise the logical type or the kind. */
  name: string;
  aliases: string[];
  fields: AvroField[];
  /** A union's branches, or the one type of an array's items or a map's values. */
  inner: AvroType[];
  symbols: string[];
  /** The symbol that stands for those which this enum lacks. */
  fallback?: string;
  size: number;
  time?: TimeUnit;
  decimal?: { precision: number; scale: number };
}

export interface AvroField {
  name: string;
  aliases: string[];
  type: AvroType;
  /** JSON in which numbers are `NumberText`. Undefined if the field has no default. */
  fallback: unknown;
}

interface Parsed {
  typeName: string;
  name?: string;
  aliases?: string[];
  fields?: { name: string; aliases: string[]; type: Parsed }[];
  types?: Parsed[];
  itemsType?: Parsed;
  valuesType?: Parsed;
  symbols?: string[];
  size?: number;
}

interface Avsc {
  Type: { forSchema(schema: unknown, options: object): Parsed };
}

type Json = Record<string, unknown>;

const MAX_DECIMAL_DIGITS = 1_000;

const TIMES = new Map<string, TimeUnit>([
  ["int date", { type: "DATE", digits: 0 }],
  ["int time-millis", { type: TIME, digits: 3 }],
  ["long time-micros", { type: TIME, digits: 6 }],
  ...["millis", "micros", "nanos"].flatMap((unit, at): [string, TimeUnit][] => [
    [`long timestamp-${unit}`, { type: INSTANT, digits: 3 * at + 3 }],
    [`long local-timestamp-${unit}`, { type: TIMESTAMP, digits: 3 * at + 3 }],
  ]),
]);

export function loadAvsc(): Promise<Avsc> {
  return loadPackage("avsc", "5.7", "Avro");
}

/** `title` starts a sentence about the schema. `references` define the names that it uses, in order. */
export async function parseSchema(text: string, title: string, references: string[] = []): Promise<AvroType> {
  const { Type } = await loadAvsc();
  const written = new Map<Parsed, Json>();
  const prepared = new Set<unknown>();
  // avsc forgets logical types and rounds 64-bit defaults, so those are taken from the schema as it is written.
  const typeHook = (schema: unknown, options: object): Parsed | undefined => {
    if (!isObject(schema) || prepared.has(schema)) return undefined;
    const fields = Array.isArray(schema.fields) && schema.fields.map((field) => ({ ...field, default: undefined }));
    const plain = { ...schema, size: numberOf(schema.size), ...(fields && { fields }) };
    prepared.add(plain);
    const type = Type.forSchema(plain, options);
    if (!written.has(type)) written.set(type, schema);
    return type;
  };
  try {
    const options = { typeHook, registry: Object.create(null), wrapUnions: true, noAnonymousTypes: true };
    const types = [...references, text].map((each) => Type.forSchema(parseWithNumberTexts(each), options));
    return graphOf(types[references.length], written);
  } catch (error) {
    throw badSchema(`${title} is not valid Avro: ${messageOf(error).slice(0, 300)}.`, "Correct the schema.");
  }
}

function graphOf(root: Parsed, written: Map<Parsed, Json>): AvroType {
  const made = new Map<Parsed, AvroType>();
  const nodeOf = (parsed: Parsed): AvroType => {
    const known = made.get(parsed);
    if (known) return known;
    const json = written.get(parsed) ?? {};
    const kind = parsed.typeName.replace(/:.*/, "").replace("error", "record") as AvroType["kind"];
    const time = TIMES.get(`${kind} ${json.logicalType}`);
    const decimal = kind === "bytes" || kind === "fixed" ? decimalOf(json) : undefined;
    const logical = decimal ? `decimal(${decimal.precision}, ${decimal.scale})` : time && String(json.logicalType);
    const { name = logical ?? kind, aliases = [], symbols = [], size = 0, fields = [] } = parsed;
    const fallback = kind === "enum" ? (json.default as string | undefined) : undefined;
    const node: AvroType = { kind, name, aliases, symbols, fallback, size, time, decimal, fields: [], inner: [] };
    made.set(parsed, node);
    node.inner = (parsed.types ?? [parsed.itemsType ?? parsed.valuesType ?? []].flat()).map(nodeOf);
    node.fields = fields.map((field, at) => ({
      name: field.name,
      aliases: field.aliases,
      type: nodeOf(field.type),
      fallback: (json.fields as Json[])[at].default,
    }));
    return node;
  };
  return nodeOf(root);
}

/** The specification has a logical type that is not valid ignored. */
function decimalOf(json: Json): AvroType["decimal"] {
  const [precision = 0, scale = 0] = [numberOf(json.precision), numberOf(json.scale)];
  const isValid = [precision, scale].every(Number.isInteger) && precision > 0 && scale >= 0 && scale <= precision;
  return json.logicalType === "decimal" && isValid && precision <= MAX_DECIMAL_DIGITS
    ? { precision, scale }
    : undefined;
}

function numberOf(value: unknown): number | undefined {
  return value instanceof NumberText ? Number(value.text) : undefined;
}

/** Whether the values of this type, nulls aside, are records. */
export function holdsRecords(type: AvroType): boolean {
  return type.kind === "record" || (type.kind === "union" && type.inner.some(holdsRecords));
}
