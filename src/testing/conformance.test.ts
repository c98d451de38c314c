import { expect, test } from "vitest";
import { committed, project } from "../../test/support/files.ts";
import { fileSink, fileSource, fromArray, generate } from "../index.ts";
import { checkSink, checkSource } from "./index.ts";

const range = (length) => Array.from({ length }, (_, index) => index);

test("the built-in sources conform", async () => {
  expect(await checkSource(fromArray(range(10)))).toEqual(range(10));
  expect(await checkSource(generate((n) => n, { count: 300 }))).toEqual(range(300));
  expect(
    await checkSource(
      generate((n) => n),
      { limit: 9 },
    ),
  ).toEqual(range(9));
  const directory = project({
    "in/a.jsonl": range(50)
      .map((n) => `{"n":${n}}\n`)
      .join(""),
    "in/b.csv": "n\n50\n51\n",
  });
  expect(await checkSource(fileSource("in"), { directory })).toEqual(range(52).map((n) => ({ n })));
});

const pages = {
  bounded: true,
  splits: () => [{ id: "a" }],
  *read({ id }, position = 0) {
    for (let page = position; page < 4; page++) yield { records: [id + page], position: page + 1 };
  },
};

test("an endless source is read until it falls silent, with what it discovers", async () => {
  const source = {
    ...pages,
    bounded: false,
    discover: (wanted) => [{ id: "a" }, { id: "b" }].filter(({ id }) => wanted(id)),
    async *read(split, position) {
      yield* pages.read(split, position);
      await new Promise(() => {});
    },
  };
  expect((await checkSource(source, { quietAfter: 100 })).join(" ")).toBe("a0 a1 a2 a3 b0 b1 b2 b3");
});

let calls = 0;
function* reusing(_split, from) {
  const position = { page: from?.page ?? 0 };
  while (position.page < 4) yield { records: [position.page++], position };
}

test.each([
  [
    "ignores the position",
    { read: (split) => pages.read(split) },
    "from position 1, split 'a' gave 'a0' where it had given 'a1'",
  ],
  ["gives other records each time", { read: () => [{ records: [calls++], position: 1 }] }, "from its start"],
  ["changes a position", { read: reusing }, "after it had yielded it"],
  ["has no position", { read: () => [{ records: [1] }] }, "The source yielded"],
  ["has a URL as a position", { read: () => [{ records: [1], position: new URL("a:b") }] }, "A position is"],
  ["has a function in a split", { splits: () => [{ id: "a", open() {} }] }, 'Field "open" of a split'],
  ["repeats an id", { splits: () => [{ id: "a" }, { id: "a" }] }, "splits() returned"],
  ["is empty", { splits: () => [] }, "no records"],
  [
    "grows with parallelism",
    { splits: (c) => range(c.parallelism).map((n) => ({ id: `${n}` })) },
    "8 records too many",
  ],
  ["forgets progress in resplit", { resplit: (all) => all.map(({ split }) => split) }, "After resplit()"],
  ["discovers the unwanted", { bounded: false, discover: () => [{ id: "a" }] }, "was not wanted"],
])("a source that %s is refused", async (_, change, words) => {
  await expect(checkSource({ ...pages, ...change })).rejects.toMatchObject({
    code: "BAD_SOURCE",
    message: expect.stringContaining(words),
  });
});

test("fileSink conforms", async () => {
  const directory = project();
  await checkSink(fileSink("out"), { directory, record: (n) => ({ n }), read: () => committed(`${directory}/out`) });
  expect(committed(`${directory}/out`)).toHaveLength(18);
});

/** A transactional sink that is right but for `flaw`. */
function checkWith(flaw) {
  const [hidden, shown] = [new Map(), new Map()];
  let released = false;
  const sink = {
    open({ attempt, subtask }) {
      const buffer = [];
      let sequence = 0;
      return {
        write: (records) => void buffer.push(...records),
        flush() {
          const name = `${flaw === "reuses names" ? 1 : attempt}-${subtask}-${sequence++}`;
          (flaw === "shows early" ? shown : hidden).set(name, buffer.splice(0));
          return { "describes nothing": undefined, "describes by a function": () => name, "": name }[
            flaw.startsWith("describes") ? flaw : ""
          ];
        },
        close: () => void (flaw === "drops on close" && hidden.clear()),
      };
    },
    commit(name, { subtask }) {
      if (flaw === "forgets its commits on release" && released) throw new Error("gone");
      if (flaw === "commits only its own" && name.split("-")[1] !== `${subtask}`) return;
      if (flaw === "commits twice" && shown.has(name)) shown.set(`${name}+`, shown.get(name));
      if (hidden.has(name)) shown.set(name, hidden.get(name));
      else if (flaw === "refuses a repeat" || !(shown.has(name) || flaw === "hides a loss")) throw new Error("gone");
      hidden.delete(name);
    },
    release() {
      if (flaw === "releases its output") shown.clear();
      released = true;
    },
    sweep({ attempt }) {
      const swept = {
        "sweeps nothing": () => false,
        "sweeps its own": (n) => n <= attempt,
        "sweeps higher": (n) => n !== attempt,
      };
      for (const name of hidden.keys()) if ((swept[flaw] ?? ((n) => n < attempt))(Number(name[0]))) hidden.delete(name);
    },
  };
  return checkSink(sink, { record: (n) => n, read: () => [...shown.values()].flat() });
}

test("the sink that the flaws are put into conforms without them", () =>
  expect(checkWith("")).resolves.toBeUndefined());

test.each([
  ["shows early", "Before any commit(), the destination has 18 records too many"],
  ["describes nothing", "flush() returned nothing"],
  ["describes by a function", "What flush returned is"],
  ["commits twice", "After a repeated commit()"],
  ["refuses a repeat", "failed in a repeated commit()"],
  ["drops on close", "failed in a commit() by another subtask"],
  ["commits only its own", "After a commit() by another subtask"],
  ["sweeps nothing", "what sweep() should have discarded"],
  ["hides a loss", "succeeded on output that was gone"],
  ["sweeps its own", "a commit() that followed sweep()"],
  ["sweeps higher", "a commit() that followed sweep()"],
  ["releases its output", "After release()"],
  ["forgets its commits on release", "failed in a commit() that followed release()"],
  ["reuses names", "a commit() that followed sweep()"],
])("a sink that %s is refused", async (flaw, words) => {
  await expect(checkWith(flaw)).rejects.toMatchObject({ code: "BAD_SINK", message: expect.stringContaining(words) });
});

test("a sink without commit must have written everything by the end of flush", async () => {
  const check = (drainsOn) => {
    const [buffer, lines] = [[], []];
    const writer = {
      write: (records) => void buffer.push(...records),
      [drainsOn]: () => void lines.push(...buffer.splice(0)),
    };
    return checkSink({ open: () => writer }, { record: (n) => n, read: () => lines });
  };
  await check("flush");
  await expect(check("close")).rejects.toThrow("After flush(), the destination has 24 records missing");
});
