import { expect, test } from "vitest";
import { dice } from "../../api/test-support.ts";
import { range } from "../../runtime/test-support.ts";
import { always, between, dropUntil, first, insert, pageOut, remove, timelineOfChunks } from "./timeline.ts";

test.each([0, 1, 16, 17, 18, 160, 1500])("a timeline that starts with %i items behaves as an array does", (length) => {
  const roll = dice(length);
  const pages = new Map();
  const cells = {
    get: (_name, index) => structuredClone(pages.get(index)),
    set: (_name, index, node) => (node === undefined ? pages.delete(index) : pages.set(index, structuredClone(node))),
  };
  let model = range(length);
  const timeline = timelineOfChunks([model.slice(0, 100), model.slice(100)]);
  for (const turn of range(4000)) {
    const n = roll(2000);
    const from = (item) => item >= n;
    // It grows at first, and then shrinks.
    if (roll(4000) > turn) {
      insert(cells, timeline, from, n);
      model.splice(model.findLastIndex((item) => !from(item)) + 1, 0, n);
    } else {
      remove(cells, timeline, from);
      if (model.some(from)) model.splice(model.findIndex(from), 1);
    }
    if (roll(10) === 0) pageOut(cells, timeline);
    expect(first(cells, timeline, from)).toBe(model.find(from));
    if (turn % 50 !== 0) continue;
    dropUntil(cells, timeline, (item) => item >= turn / 8);
    model = model.filter((item) => item >= turn / 8);
    expect(between(cells, timeline, from, (item) => item > n + 300)).toEqual(
      model.filter((item) => from(item) && item <= n + 300),
    );
  }
  expect(between(cells, timeline, always, () => false)).toEqual(model);
  pageOut(cells, timeline);
  dropUntil(cells, timeline, () => false);
  expect([timeline, pages.size]).toEqual([[], 0]);
});
