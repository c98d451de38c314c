import { deepStrictEqual } from "node:assert";
import fc from "fast-check";
import { expect, test } from "vitest";
import { assert } from "../../base/assert.ts";
import type { RawBatch } from "../format.ts";
import { parseJson } from "./parse.ts";
import { compileShape, shapeOf } from "./shape-parser.ts";
import { MAX_SHAPES, Shapes } from "./shapes.ts";

/** Gives the line's record, or undefined if it does not fit. */
function parserFor(learned: string): (line: string) => unknown {
  const shape = shapeOf(learned);
  assert(shape, `${learned} has a shape`);
  const parser = compileShape(shape);
  return (line) => {
    const bytes = Buffer.from(`${line}\n...`);
    const batch: RawBatch = { records: [], offsets: [], position: 0 };
    parser(bytes, new DataView(bytes.buffer, bytes.byteOffset, bytes.length), 0, 1, 0, batch, 1);
    return batch.records[0];
  };
}

const name = fc.oneof(
  fc.string({ unit: "binary", maxLength: 6 }),
  fc.constantFrom("a", "1", "constructor", '"+x+"', "\u2028", "`", "\\"),
);
const value = fc.oneof(
  fc.nat().map(String),
  fc.double({ noNaN: true, noDefaultInfinity: true }).map(String),
  fc.stringMatching(/^-?(0|[1-9]\d{0,19})(\.\d{1,17})?([eE][+-]?\d{1,3})?$/),
  fc.stringMatching(/^-?(0|[1-9]\d{0,7})\.\d{1,8}$/),
  fc.constantFrom("true", "false", "null", "-0", "0", "-0.0", '"\\ud800"', '"\\u00e9\\/"'),
  fc
    .oneof(fc.string({ maxLength: 120, size: "max" }), fc.string({ unit: "binary" }))
    .map((text) => JSON.stringify(text)),
);
const lines = fc
  .tuple(fc.array(fc.tuple(name, value, value), { minLength: 1, maxLength: 5 }), fc.constantFrom("", " "))
  .map(([fields, gap]) =>
    [1, 2].map((which) => `{${fields.map((f) => `${JSON.stringify(f[0])}:${gap}${f[which]}`).join(`,${gap}`)}}`),
  );

test("any line of a learned shape reads as parseJson reads it", () => {
  const property = fc.property(lines, ([learned, line]) => {
    const record = parserFor(learned)(line);
    deepStrictEqual(record, parseJson(line));
    deepStrictEqual(Object.keys(record as object), Object.keys(parseJson(line)));
  });
  fc.assert(property, { seed: 11, numRuns: 2_000 });
});

test("a mutated line either does not fit, or reads as parseJson reads it", () => {
  const edit = fc.tuple(fc.nat(), fc.nat(2), fc.constantFrom("", ...'019-+.eE"\\,:{}[ \t\r\0utné'));
  let fitted = 0;
  const property = fc.property(lines, fc.array(edit, { minLength: 30, maxLength: 30 }), ([learned], edits) => {
    const parse = parserFor(learned);
    for (const [at, removed, inserted] of edits) {
      const characters = [...learned];
      const line = characters.toSpliced(at % (characters.length + 1), removed, inserted).join("");
      const record = parse(line);
      if (record === undefined) continue;
      fitted++;
      deepStrictEqual(record, parseJson(line));
    }
  });
  fc.assert(property, { seed: 12, numRuns: 1_500 });
  expect(fitted).toBeGreaterThan(1_000);
});

test.each(['{"__proto__":1}', '{"__prot\\u006f__":null}', '{"a":{"b":1}}', '{"a":1,"b":[]}', "{}", "[1]", '"{"'])(
  "%s is left to JSON.parse",
  (line) => expect(shapeOf(line)).toBeUndefined(),
);

test("the number of shapes is capped", () => {
  const shapes = new Shapes();
  for (let index = 0; index < 100; index++) shapes.learn(`{"field${index}":1}`);
  expect(shapes.count).toBe(MAX_SHAPES);
});
