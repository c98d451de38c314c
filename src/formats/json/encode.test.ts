import { expect, test } from "vitest";
import { toJsonLines } from "./encode.ts";

test.each([
  [Number.NaN, '"NaN"'],
  [{ a: [1 / 0, { b: -1 / 0 }], c: 1.5, d: null }, '{"a":["Infinity",{"b":"-Infinity"}],"c":1.5,"d":null}'],
  [new Map([[Number.NaN, new Set([1 / 0])]]), '[["NaN",["Infinity"]]]'],
  [{ toJSON: () => Number.NaN }, '"NaN"'],
  [{ at: new Date(Number.NaN), valid: new Date(0) }, '{"at":"Invalid Date","valid":"1970-01-01T00:00:00.000Z"}'],
])("%o is written as %s, and not as null", (record, json) => expect(toJsonLines([record])).toBe(`${json}\n`));
