import { expect, test } from "vitest";
import { dice } from "../api/test-support.ts";
import { diskStore } from "../connectors/file-source/disk-store.ts";
import { FileReader } from "../connectors/file-source/file-reader.ts";
import { planFiles } from "../connectors/file-source/plan-files.ts";
import { folderWith } from "../connectors/file-source/test-support.ts";
import { Kind, NO_VALUE } from "../schema/evidence.ts";
import { inferType } from "../schema/infer.ts";
import { LIMITS } from "./format.ts";

/** Enough for a pattern to be in use, and too few. */
const [MANY, FEW] = [1100, 4];
const NUMBERS =
  "0 -7 127 128 999 32768 2147483648 9007199254740993 9223372036854775808 007 +1 1e3 2.5 2.50 1.234 0.000001".split(
    " ",
  );
const LONG =
  "12345678901234567.89 0.30000000000000004 1.000000000000000001 123456789012.3456 1234567890123.45678".split(" ");
const TIMES = [
  "2024-01-31",
  "2024-02-30",
  "2024-01-01 23:59:59",
  "2024-01-01 24:00:00",
  "2024-01-01T10:00:00.123Z",
  "2024-01-01T10:00:00.1234567Z",
];
const CSV = [
  ...NUMBERS,
  ...LONG,
  ...TIMES,
  "",
  '""',
  '"1"',
  "true",
  "NA",
  "é",
  " a",
  "a\u00a0",
  '"a""b"',
  'a"b',
  '"a"b',
  "1,2",
  "Total",
  "v",
];
const JSON_VALUES = [
  ...NUMBERS,
  ...LONG,
  ...TIMES.map((time) => `"${time}"`),
  "null",
  "true",
  '"é\\n"',
  '"\\ud800"',
  '"\\x"',
  "[]",
  "[1,]",
  "[1, 2.5]",
].concat("{}", '{"a":1}', '{"a":1,}', '{"a":1,"a":2}', '{"b":[null],"a":"x"}');

async function decision(name, text) {
  const { directory, signal } = folderWith({ [name]: text });
  const store = diskStore(directory);
  const set = { input: name, directory, store, reader: new FileReader({}, LIMITS), signal, typed: true };
  return planFiles(await store.list(name, false), set).then(
    ([{ evidence, regular }]) => ({
      regular: regular !== undefined,
      types: [...evidence.fields.values()].map((field) => inferType(field, name === "a.csv" ? "text" : "json")),
      fields: [...evidence.fields.values()].map(({ kinds, traits, largest }) => [
        name === "a.csv" && kinds & Kind.TEXT ? kinds & NO_VALUE : [kinds, traits],
        kinds === Kind.INTEGER && [2 ** 7, 2 ** 15, 2 ** 31].map((limit) => largest < limit),
      ]),
    }),
    ({ code }) => code,
  );
}

test.each([
  ["a.csv", CSV, "v,k\n", (value) => `${value},x\n`],
  ["a.jsonl", JSON_VALUES, "", (value) => `{"v":${value},"k":"x"}\n`],
])("a late value of %s counts as an early one does", async (name, values, head, rowOf) => {
  const roll = dice(7);
  for (let round = 0; round < 400; round++) {
    const [first, second, odd] = [0, 0, 0].map(() => rowOf(values[roll(values.length)]));
    const usual = round % 2 ? first + second : first + first;
    const [late, early] = [MANY, FEW].map((count) => head + usual.repeat(count / 2) + odd + usual);
    expect(await decision(name, late), usual + odd).toEqual(await decision(name, early));
  }
});

test("a row of totals is found below rows that were passed over", async () => {
  const rows = "a,2\n".repeat(3 * MANY);
  expect(await decision("a.csv", `k,v\n${rows}Total,${6 * MANY}\n`)).toBe("AMBIGUOUS_FILE");
  expect(await decision("a.csv", `k,v\n${rows}Total,5\n`)).toMatchObject({ regular: true });
});
