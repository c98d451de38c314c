// Finds the shape that a batch's records share.
import { damaged } from "./bytes.ts";
import { isInt32 } from "./general.ts";
import { kindOf } from "./kinds.ts";

/** A column's type: 32-bit integer, float, string, boolean, Date, or anything in the general encoding. */
export type Leaf = "i" | "f" | "s" | "b" | "d" | "*";

/** What all records of a batch have in common. As JSON, it heads the batch. */
export type Shape =
  | Leaf
  /** A plain object with exactly these fields, in this order. */
  | { names: string[]; of: Shape[] }
  /** An array of exactly this length. */
  | { of: Shape[] };

const MAX_NODES = 256;
const MAX_NESTING = 6;
const MAX_TUPLE = 8;
/** A record that is an array is likely a table's row. */
const MAX_ROW = 64;
const MAX_NAME = 128;
const MAX_SHAPE_TEXT = 256 * 1024;

/** The narrowest shape that fits all of `records`. */
export function inferShape(records: readonly unknown[]): Shape {
  let shape = shapeOf(records[0], 0, { nodes: MAX_NODES });
  for (let i = 1; i < records.length && shape !== "*"; i++) shape = widen(shape, records[i]);
  return shape;
}

function shapeOf(value: unknown, depth: number, budget: { nodes: number }): Shape {
  if (typeof value === "number") return isInt32(value) ? "i" : "f";
  if (typeof value === "string") return "s";
  if (typeof value === "boolean") return "b";
  if (typeof value !== "object" || value === null) return "*";
  const kind = kindOf(value);
  if (kind === "date") return "d";
  if (
    depth === MAX_NESTING ||
    (kind !== "object" && (kind !== "array" || (value as unknown[]).length > (depth === 0 ? MAX_ROW : MAX_TUPLE)))
  )
    return "*";
  const names = kind === "object" ? Object.keys(value) : undefined;
  const children = names ? Object.values(value) : [...(value as unknown[])];
  if (children.length === 0 || children.length > budget.nodes || names?.some(({ length }) => length > MAX_NAME))
    return "*";
  budget.nodes -= children.length;
  const of = children.map((child) => shapeOf(child, depth + 1, budget));
  return names ? { names, of } : { of };
}

/** Widens `shape` to fit `value`, in place where it can. */
function widen(shape: Shape, value: unknown): Shape {
  if (typeof shape === "string") {
    const leaf = shapeOf(value, MAX_NESTING, { nodes: 0 });
    if (leaf === shape) return shape;
    return (leaf === "i" || leaf === "f") && (shape === "i" || shape === "f") ? "f" : "*";
  }
  if (typeof value !== "object" || value === null || kindOf(value) !== ("names" in shape ? "object" : "array"))
    return "*";
  const children = "names" in shape ? Object.values(value) : (value as unknown[]);
  if (children.length !== shape.of.length) return "*";
  if ("names" in shape && Object.keys(value).some((name, index) => name !== shape.names[index])) return "*";
  for (let i = 0; i < children.length; i++) shape.of[i] = widen(shape.of[i], children[i]);
  return shape;
}

/** Reads a shape that came from elsewhere. Code is generated from it, so nothing else may pass. */
export function parseShape(text: string): Shape {
  let nodes = 0;
  const isShape = (shape: Shape, depth: number): boolean => {
    if (typeof shape === "string") return /^[ifsbd*]$/.test(shape);
    if (depth === MAX_NESTING || !Array.isArray(shape.of) || shape.of.length === 0) return false;
    nodes += shape.of.length;
    if ("names" in shape) {
      const { names } = shape;
      if (!Array.isArray(names) || names.length !== shape.of.length) return false;
      if (names.some((name) => typeof name !== "string" || name.length > MAX_NAME)) return false;
    }
    return nodes <= MAX_NODES && shape.of.every((child) => isShape(child, depth + 1));
  };
  try {
    const shape: Shape = text.length > MAX_SHAPE_TEXT ? undefined : JSON.parse(text);
    if (isShape(shape, 0)) return shape;
  } catch {
    // The text is not JSON, or not even an object: reported below.
  }
  throw damaged("their shape cannot be read");
}
