import type { RawBatch } from "../format.ts";
import { asciiText, cursor, readScalar } from "./scalars.ts";

/** A flat object as one line spells it. */
export interface Shape {
  names: string[];
  /** The exact text before each value, and after the last. */
  literals: string[];
  /** The values in the line that was learned. They choose which type each field reads fastest, and no more. */
  samples: string[];
}

/**
 * Adds lines to `batch` from `index` until one starts at `stop`, the batch holds `size`, or one does not fit, and gives
 * the index of the first line left. The text must be valid UTF-8, and each line must end in LF with 3 bytes to spare.
 */
export type ShapeParser = (
  bytes: Buffer,
  view: DataView,
  index: number,
  stop: number,
  base: number,
  batch: RawBatch,
  size: number,
) => number;

// V8 does not optimise a much larger function.
const MAX_FIELDS = 64;
const MAX_LITERAL_LENGTH = 2_000;
// A longer line is mostly long strings, which `JSON.parse` scans faster.
const MAX_LINE_LENGTH = 4_000;

/** `line` must be valid JSON. */
export function shapeOf(line: string): Shape | undefined {
  if (line.length > MAX_LINE_LENGTH) return undefined;
  const field = /(\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*)("(?:[^"\\]|\\.)*"|[\w.+-]+)/y;
  const shape: Shape = { names: [], literals: [], samples: [] };
  let end = 0;
  for (let found = field.exec(line); found; found = field.exec(line)) {
    shape.literals.push(found[1]);
    shape.names.push(JSON.parse(found[2]));
    shape.samples.push(found[3]);
    end = field.lastIndex;
  }
  const closing = /^(\s*\}[ \t]*)\r?$/.exec(line.slice(end));
  if (!closing || shape.names.length > MAX_FIELDS) return undefined;
  shape.literals.push(closing[1]);
  // In an object literal, this name would set the prototype.
  if (shape.names.includes("__proto__")) return undefined;
  return shape.literals.join("").length > MAX_LITERAL_LENGTH ? undefined : shape;
}

/** Users' text reaches the code only as numbers to compare with, and as quoted names. */
export function compileShape({ names, literals, samples }: Shape): ShapeParser {
  const fields = samples.map((sample, field) => expectLiteral(literals[field]) + readValue(`v${field}`, sample));
  const code = `
    "use strict";
    return function parseShape(bytes, view, index, stop, base, batch, size) {
      const { records, offsets } = batch;
      while (index < stop && records.length < size) {
        let p = index, q = 0, c = 0, n = 0;
        ${fields.join("")}
        ${expectLiteral(literals[names.length])}
        if (bytes[p] === 13) p++;
        if (bytes[p] !== 10) break;
        records.push({ ${names.map((name, field) => `${JSON.stringify(name)}: v${field}`).join(", ")} });
        offsets.push(base + index);
        index = p + 1;
      }
      return index;
    };`;
  return new Function("asciiText", "readScalar", "cursor", code)(asciiText, readScalar, cursor);
}

/** A literal holds no LF, so the comparisons stop at the line's end. */
function expectLiteral(literal: string): string {
  const bytes = Buffer.from(literal);
  const tests: string[] = [];
  let at = 0;
  for (; at + 4 <= bytes.length; at += 4) tests.push(`view.getInt32(p + ${at}, true) !== ${bytes.readInt32LE(at)}`);
  for (; at < bytes.length; at++) tests.push(`bytes[p + ${at}] !== ${bytes[at]}`);
  return `if (${tests.join(" || ")}) break; p += ${bytes.length};`;
}

function readValue(variable: string, sample: string): string {
  const anyScalar = `{
    ${variable} = readScalar(bytes, p);
    if (${variable} === undefined) break;
    p = cursor.end;
  }`;
  if (sample.startsWith('"')) {
    // Printable ASCII without escapes.
    return `let ${variable};
      q = p; c = 0;
      if (bytes[p] === 34) do c = bytes[++q]; while (c !== 34 && c >= 32 && c < 128 && c !== 92);
      if (c === 34) { ${variable} = asciiText(bytes, p + 1, q); p = q + 1; } else ${anyScalar}`;
  }
  if (/^\d{1,9}$/.test(sample)) {
    // Up to nine digits with no leading zero, fraction or exponent: integer arithmetic, so it stays a Smi.
    return `let ${variable};
      q = p; n = 0;
      while ((c = bytes[q]) >= 48 && c <= 57) { n = (Math.imul(n, 10) + c - 48) | 0; q++; }
      if (q > p && q - p <= 9 && c !== 46 && (c | 32) !== 101 && (bytes[p] !== 48 || q - p === 1)) {
        ${variable} = n; p = q;
      } else ${anyScalar}`;
  }
  return `let ${variable}; ${anyScalar}`;
}
