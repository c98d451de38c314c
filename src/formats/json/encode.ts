// Records as JSON text, for every sink that writes it.
import { MillraceError, messageOf } from "../../base/errors.ts";
import { show } from "../../base/show.ts";

const MAX_DEPTH = 32;

/**
 * What JSON lacks is spelt out rather than lost: a bigint, NaN, an infinity or an invalid Date as text, a Set or Map as
 * an array or object, bytes as base64.
 */
export function toJsonLines(records: readonly unknown[]): string {
  let text = "";
  for (const record of records) {
    try {
      text += `${(isOrdinary(record, 0) ? JSON.stringify(record) : JSON.stringify(record, spellOut)) ?? "null"}\n`;
    } catch (error) {
      throw new MillraceError("NOT_JSON", {
        message: `The record ${show(record)} cannot be written as JSON: ${messageOf(error).split("\n")[0]}.`,
        fix: "Map it to plain data before the sink.",
      });
    }
  }
  return text;
}

/** A replacer makes JSON.stringify several times slower, so most records go without. */
function isOrdinary(value: unknown, depth: number): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (typeof value !== "object")
    return typeof value !== "bigint" && typeof value !== "function" && typeof value !== "symbol";
  if (value === null) return true;
  if (value instanceof Date) return !Number.isNaN(value.getTime());
  if (depth === MAX_DEPTH) return false;
  if (Array.isArray(value)) return value.every((item) => isOrdinary(item, depth + 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name in value) if (!isOrdinary((value as Record<string, unknown>)[name], depth + 1)) return false;
  return true;
}

function spellOut(this: Record<string, unknown>, name: string, value: unknown): unknown {
  // `value` has been through toJSON, which a Buffer has.
  const original = this[name];
  if (original instanceof Uint8Array) return Buffer.from(original).toString("base64");
  if (original instanceof Date && value === null) return String(original);
  if (typeof value === "bigint") return value.toString();
  if ((typeof value === "number" || value instanceof Number) && !Number.isFinite(Number(value))) return String(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Map)
    return [...value.keys()].every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  if (typeof value === "function" || typeof value === "symbol" || value instanceof Promise) {
    throw new Error(`${name ? `field "${name}"` : "it"} is a ${value instanceof Promise ? "promise" : typeof value}`);
  }
  return value;
}
