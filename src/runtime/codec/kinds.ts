// Defines plain data: the values that survive an exchange or a checkpoint.

export const MAX_DEPTH = 200;
/** Parsing takes more than linear time, so damaged text of any length could hold up a worker for minutes. */
export const MAX_BIGINT_DIGITS = 1_000_000;

export type ObjectKind = "object" | "bare-object" | "array" | "date" | "map" | "set" | "bytes" | "buffer";

const KINDS = new Map<unknown, ObjectKind>([
  [null, "bare-object"],
  [Array.prototype, "array"],
  [Date.prototype, "date"],
  [Map.prototype, "map"],
  [Set.prototype, "set"],
  [Uint8Array.prototype, "bytes"],
  [Buffer.prototype, "buffer"],
]);

/**
 * The kind of a plain object. Undefined for an instance of any other class, subclasses of these included: it would not
 * come back as itself.
 */
export function kindOf(value: object): ObjectKind | undefined {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype ? "object" : KINDS.get(prototype);
}

/** A value that cannot survive an exchange or a checkpoint. Whoever knows the operator words the error. */
export class NotPlainData extends Error {
  /** The path from the record's root down to the value. */
  readonly path: (string | number)[] = [];
  record: unknown;

  constructor(value: unknown, tooDeep = false) {
    super(tooDeep ? `circular, or nested more than ${MAX_DEPTH} deep` : describe(value));
  }

  /** The path as text, such as `order.items[2].total`; empty for the root. */
  get field(): string {
    const parts = this.path.slice(0, 8).map((part) => (typeof part === "number" ? `[${part}]` : `.${part}`));
    return parts.join("").replace(/^\./, "") + (this.path.length > 8 ? "…" : "");
  }
}

/** Notes where the value was found, as the error unwinds. */
export function foundAt(error: unknown, step: string | number): unknown {
  if (error instanceof NotPlainData) error.path.unshift(step);
  return error;
}

function describe(value: unknown): string {
  if (typeof value === "bigint") return `a bigint of more than ${MAX_BIGINT_DIGITS} digits`;
  if (typeof value !== "object" || value === null) return `a ${typeof value}`;
  return `an instance of ${Object.getPrototypeOf(value)?.constructor?.name || "a class"}`;
}
