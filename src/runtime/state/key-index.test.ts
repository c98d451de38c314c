import assert from "node:assert/strict";
import { inspect } from "node:util";
import fc from "fast-check";
import { expect, test } from "vitest";
import { KeyIndex, TextIndex } from "./key-index.ts";
import { hashText, type Key } from "./keys.ts";

test("each key finds its own entry, through any additions and removals", () => {
  const part = fc.constantFrom(1, "1", 1n, true, "true", "1,", "1:1", "", 1.5, 2 ** 32);
  const key = fc.oneof(fc.integer({ min: -40, max: 40 }), part, fc.array(part, { maxLength: 2 }));
  fc.assert(
    fc.property(fc.array(key, { maxLength: 500, size: "max" }), (keys) => {
      const index = new KeyIndex();
      const model = new Map<string, number>();
      for (const [value, key] of keys.entries()) {
        assert.equal(index.get(key), model.get(inspect(key)) ?? -1);
        const guessed = new Int32Array(2);
        index.getMost([key, keys[0]], guessed);
        for (const [at, each] of [key, keys[0]].entries()) assert([-1, index.get(each)].includes(guessed[at]));
        if (model.delete(inspect(key))) index.delete(key);
        else {
          index.add(key, value);
          model.set(inspect(key), value);
        }
      }
    }),
    { seed: 3 },
  );
});

test.each([[undefined], [Number.NaN], [Number.POSITIVE_INFINITY], [{}], [[[1]]], [[undefined]]])(
  "%o is no key",
  (key) => {
    expect(() => new KeyIndex().add(key as Key, 0)).toThrow(expect.objectContaining({ code: "BAD_KEY" }));
  },
);

test("texts with the same hash stay apart", () => {
  const seen = new Map<number, string>();
  let n = 0;
  for (; !seen.has(hashText(`key ${n}`, 1)); n++) seen.set(hashText(`key ${n}`, 1), `key ${n}`);
  const texts = [seen.get(hashText(`key ${n}`, 1)), `key ${n}`];
  const index = new TextIndex(1);
  const found = () => {
    const guessed = new Int32Array(2);
    index.getMost(texts, guessed);
    return { got: texts.map((text) => index.get(text)), guessed: [...guessed] };
  };
  index.add(texts[0], 0);
  expect(found()).toEqual({ got: [0, -1], guessed: [0, -1] });
  index.add(texts[1], 5);
  expect(found()).toEqual({ got: [0, 5], guessed: [0, -1] });
  index.delete(texts[0]);
  expect(found()).toEqual({ got: [-1, 5], guessed: [-1, 5] });
});
