// The values that 'datagen' makes for one column.
import { INSTANT, INTEGER_BITS, type LogicalType, MAX_LENGTH, TIME, typeText } from "../../schema/types.ts";
import { badTable, parseDuration } from "../kit/index.ts";

export interface Field {
  valueAt(index: number): unknown;
  /** How many values a sequence has. */
  count?: number;
}

interface Setting {
  options: Record<string, string>;
  perSecond: number;
}

/** One field's options, and its own stream of chance: 32 bits for each index and draw. */
interface Making extends Setting {
  path: string;
  option(name: string): string | undefined;
  bits(index: number, draw: number): number;
}

/** The time of row 0. The wall clock would give a row another time after a restart. */
const FIRST_MS = Date.UTC(2026, 0, 1);
const TEXT_LENGTH = 100;
const COLLECTION_LENGTH = 3;
const RANGE = 2 ** 32;
const NULL_DRAW = -1;
const LENGTH_DRAW = -2;

/** `path` starts the field's options, as `fields.price` does. */
export function fieldOf(path: string, type: LogicalType, setting: Setting): Field {
  const seed = [...path].reduce((hash, char) => mix(hash + char.charCodeAt(0)), 0);
  const making: Making = {
    ...setting,
    path,
    option: (name) => setting.options[`${path}.${name}`],
    bits: (index, draw) => mix(mix(mix(seed + Math.floor(index / RANGE)) ^ index) + Math.imul(draw, 0x9e3779b9)),
  };
  const isSequence = making.option("kind") === "sequence";
  const stray = (isSequence ? ["min", "max", "length"] : ["start", "end"]).find((name) => making.option(name));
  if (stray) {
    const fix = isSequence ? "Remove it." : `Add '${path}.kind' = 'sequence'.`;
    throw badTable(
      `The option '${path}.${stray}' does not belong to a ${isSequence ? "sequence" : "random field"}.`,
      fix,
    );
  }
  const field = isSequence ? sequence(type, making) : { valueAt: random(type, making) };
  const nullRate = Number(making.option("null-rate") ?? 0);
  if (nullRate === 0) return field;
  if (!type.nullable) throw badTable(`The option '${path}.null-rate' is for a NOT NULL field.`, "Remove either.");
  const { valueAt } = field;
  return { ...field, valueAt: (index) => (making.bits(index, NULL_DRAW) < nullRate * RANGE ? null : valueAt(index)) };
}

/** MurmurHash3's finaliser. */
function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

function sequence(type: LogicalType, making: Making): Field {
  const { path, option } = making;
  if (!option("start") || !option("end")) {
    const fix = `Give a column of numbers or text '${path}.start' = '1' and '${path}.end' = '1000'.`;
    throw badTable(`The sequence '${path}' needs a start and an end.`, fix);
  }
  const [start, end] = bounds(type, making, "start", "end").map((bound) => bound / 10n ** BigInt(type.scale ?? 0));
  const first = Number(start);
  const isSmall = Number.isSafeInteger(first) && Number.isSafeInteger(Number(end)) && type.type !== "VARCHAR";
  return {
    count: Math.min(Number(end - start + 1n), Number.MAX_SAFE_INTEGER),
    valueAt: isSmall ? (index) => first + index : (index) => String(start + BigInt(index)),
  };
}

/** In units of the type's last digit. */
function bounds(logical: LogicalType, { path, option }: Making, low: string, high: string): bigint[] {
  const { type, precision, scale = 0 } = logical;
  const most = precision ? 10n ** BigInt(precision) - 1n : 2n ** BigInt((INTEGER_BITS[type] ?? 64) - 1) - 1n;
  const least = precision ? -most : -most - 1n;
  const [from, to] = [low, high].map((name) => {
    const [whole, fraction = ""] = option(name)?.split(".") ?? [];
    if (whole === undefined) return name === low ? least : most;
    const value = BigInt(whole + fraction.slice(0, scale).padEnd(scale, "0"));
    if (value >= least && value <= most && !/[1-9]/.test(fraction.slice(scale))) return value;
    throw badTable(`The option '${path}.${name}' does not fit ${typeText(logical)}.`, "Change it, or the type.");
  });
  if (from <= to) return [from, to];
  throw badTable(`The option '${path}.${low}' is above '${path}.${high}'.`, "Swap them.");
}

function random(logical: LogicalType, making: Making): Field["valueAt"] {
  const { path, option, bits } = making;
  const { type, elementType, keyType, valueType, fields } = logical;
  const inner = (name: string, of: LogicalType): Field["valueAt"] => fieldOf(`${path}.${name}`, of, making).valueAt;
  const size = Number(option("length") ?? COLLECTION_LENGTH);
  const items = (index: number): number[] => Array.from({ length: size }, (_, at) => index * size + at);
  if (elementType) {
    const element = inner("element", elementType);
    return (index) => items(index).map(element);
  }
  if (keyType && valueType) {
    const [key, value] = [inner("key", { ...keyType, nullable: false }), inner("value", valueType)];
    return (index) => new Map(items(index).map((item) => [key(item), value(item)]));
  }
  if (fields) {
    const parts = fields.map(({ name, fieldType }) => [name, inner(name, fieldType)] as const);
    return (index) => Object.fromEntries(parts.map(([name, valueAt]) => [name, valueAt(index)]));
  }
  if (type === "BOOLEAN") return (index) => bits(index, 0) % 2 === 0;
  if (type.startsWith("VAR")) return randomText(logical, making);
  if (/^(DATE|TIME)/.test(type)) return timeOfRow(logical, making);
  if (type !== "FLOAT" && type !== "DOUBLE") return randomExact(logical, making);
  const min = Number(option("min") ?? Math.min(0, Number(option("max") ?? 1) - 1));
  const max = Number(option("max") ?? Math.max(1, min + 1));
  if (min > max) throw badTable(`The option '${path}.min' is above '${path}.max'.`, "Swap them.");
  const rounded = type === "FLOAT" ? Math.fround : Number;
  return (index) => rounded(min + (bits(index, 0) / RANGE) * (max - min));
}

function randomExact(logical: LogicalType, making: Making): Field["valueAt"] {
  const { bits } = making;
  const { scale = 0 } = logical;
  const [min, max] = bounds(logical, making, "min", "max");
  const span = max - min + 1n;
  const [least, count] = [Number(min), Number(span)];
  if (scale === 0 && count <= RANGE && Math.abs(least) < 2 ** 52)
    return (index) => least + Math.floor((bits(index, 0) / RANGE) * count);
  const draws = Math.ceil(span.toString(2).length / 32) + 1;
  return (index) => {
    let drawn = 0n;
    for (let draw = 0; draw < draws; draw++) drawn = (drawn << 32n) | BigInt(bits(index, draw));
    const value = min + (drawn % span);
    if (scale === 0) return String(value);
    const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
    return `${value < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
  };
}

function randomText(logical: LogicalType, { path, option, bits }: Making): Field["valueAt"] {
  const { type, length: most = MAX_LENGTH } = logical;
  const length = Number(option("length") ?? (most > 1e6 ? TEXT_LENGTH : most));
  if (length > most) throw badTable(`The option '${path}.length' does not fit ${typeText(logical)}.`, "Lower it.");
  const varies = option("var-len")?.toLowerCase() === "true" && length > 0;
  const bytes = Buffer.alloc(length + 4);
  return (index) => {
    const own = varies ? 1 + (bits(index, LENGTH_DRAW) % length) : length;
    const used = type === "VARCHAR" ? Math.ceil(own / 2) : own;
    for (let at = 0; at < used; at += 4) bytes.writeUInt32LE(bits(index, at), at);
    return type === "VARCHAR" ? bytes.toString("hex", 0, used).slice(0, own) : new Uint8Array(bytes.subarray(0, own));
  };
}

/** Time passes at the table's rate, so a window of ten seconds closes every ten seconds. */
function timeOfRow({ type, precision = 0 }: LogicalType, { path, option, bits, perSecond }: Making): Field["valueAt"] {
  const pastMs = parseDuration(option("max-past") ?? "0");
  if (pastMs === undefined) throw badTable(`The option '${path}.max-past' is no duration.`, "Give one such as '5 s'.");
  const end = type === "DATE" ? 10 : precision === 0 ? 19 : 20 + Math.min(precision, 3);
  return (index) => {
    const ms = FIRST_MS + Math.floor((index * 1000) / perSecond - (bits(index, 0) / RANGE) * pastMs);
    const text = new Date(ms).toISOString().slice(type === TIME ? 11 : 0, end);
    return type === INSTANT ? `${text}Z` : text.replace("T", " ");
  };
}
