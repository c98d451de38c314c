// Copies plain data.
import { foundAt, kindOf, MAX_DEPTH, NotPlainData } from "./kinds.ts";

/** A deep copy. What is not plain data is an error if `strict`, and is otherwise shared with the original. */
export function copyValue(value: unknown, strict: boolean, depth = 1): unknown {
  if (typeof value !== "object" || value === null) {
    if (strict && (typeof value === "function" || typeof value === "symbol")) throw new NotPlainData(value);
    return value;
  }
  if (depth > MAX_DEPTH) throw new NotPlainData(value, true);
  const kind = kindOf(value);
  let step: string | number = 0;
  try {
    switch (kind) {
      case "object":
      case "bare-object": {
        const copy: Record<string, unknown> =
          kind === "object" ? { ...value } : Object.assign(Object.create(null), value);
        for (const name in copy) {
          const field = copy[name];
          if (typeof field === "number" || typeof field === "string") continue;
          step = name;
          copy[name] = copyValue(field, strict, depth + 1);
        }
        return copy;
      }
      case "array":
      case "set": {
        const items = [...(value as Iterable<unknown>)];
        for (; step < items.length; step++) items[step] = copyValue(items[step], strict, depth + 1);
        return kind === "array" ? items : new Set(items);
      }
      case "map": {
        const copy = new Map<unknown, unknown>();
        for (const [key, item] of value as Map<unknown, unknown>) {
          copy.set(copyValue(key, strict, depth + 1), copyValue(item, strict, depth + 1));
          step++;
        }
        return copy;
      }
      case "date":
        return new Date((value as Date).getTime());
      case "bytes":
        return new Uint8Array(value as Uint8Array);
      case "buffer":
        return Buffer.from(value as Buffer);
    }
  } catch (error) {
    throw foundAt(error, step);
  }
  if (strict) throw new NotPlainData(value);
  return value;
}
