import { expect, test } from "vitest";
import { type FileSourceOptions, fileSource } from "./index.ts";
import { failure, folderWith, readAll, readFile } from "./test-support.ts";

const CLEAN = "city,delay,price\nSan José,-3,1234.5\nOslo,12,7.25\n";
const RECORDS = [
  { city: "San José", delay: -3, price: 1234.5 },
  { city: "Oslo", delay: 12, price: 7.25 },
];
const SEMICOLONS = CLEAN.replaceAll(",", ";");

test.each<[string, string, FileSourceOptions?]>([
  ["CR line ends", CLEAN.replaceAll("\n", "\r")],
  ["mixed line ends", CLEAN.replace("\n", "\r\n")],
  ["semicolons", SEMICOLONS],
  ["tabs", CLEAN.replaceAll(",", "\t")],
  ["bars", CLEAN.replaceAll(",", "|")],
  ["a sep= line", `sep=;\r\n${SEMICOLONS}`],
  ["decimal commas", SEMICOLONS.replaceAll(".", ",")],
  ["thousands points", SEMICOLONS.replaceAll(".", ",").replace("1234", "1.234")],
  ["thousands commas", CLEAN.replace("1234.5", '"1,234.5"')],
  ["a typographic minus", CLEAN.replace("-", "\u2212")],
  ["quotes everywhere", CLEAN.replace(/[^,\n]+/g, '"$&"')],
  ["padding", CLEAN.replaceAll(",", " , ").replace("Oslo", ' "Oslo"')],
  ["empty rows", `\n${CLEAN.replace("\nOslo", "\n\n  \n,,\nOslo")},,\n`],
  ["a delimiter at the end of each line", CLEAN.replaceAll("\n", ",\n")],
  ["a title and an empty row", `Delays,,\n,,\n${CLEAN}`],
  ["a title above semicolons", `Delays\n\n${SEMICOLONS}`],
  ["comments", `# Exported today\n# By hand, quickly\n${CLEAN}`],
  ["a title and headerLine", `Delays, 2024\n${CLEAN}`, { headerLine: 2 }],
  ["no header", CLEAN.replace(/.*\n/, ""), { columns: ["city", "delay", "price"] }],
  ["a replaced header", CLEAN.replace(/.*/, "a,a,a"), { headerLine: 1, columns: ["city", "delay", "price"] }],
])("a file with %s reads as the clean one", async (_, content, options) => {
  expect(await readFile("a.csv", content, options)).toEqual(RECORDS);
});

test.each([
  ["a title", `Delays\n${CLEAN}`, /^AMBIGUOUS_FILE: a\.csv:1.*headerLine: 2/],
  ["a title above semicolons", `Delays\n${SEMICOLONS}`, /^AMBIGUOUS_FILE: a\.csv:1.*headerLine: 2/],
  ["a padded title", `Delays,,\n${CLEAN}`, /^AMBIGUOUS_FILE: a\.csv:1.*headerLine: 2/],
  ["no header", CLEAN.replace(/.*\n/, ""), /^AMBIGUOUS_FILE.*columns: \[/],
  ["a name twice", "a,b,a\n1,2,3\n", /^AMBIGUOUS_FILE.*two columns 'a'.*columns/],
  ["two delimiters", "a;b,c\nx;y,z\n", /^AMBIGUOUS_FILE.*delimiter: ","/],
  ["1.234 among semicolons", "a;b\nx;5\ny;1.234\n", /^AMBIGUOUS_FILE.*'1\.234'.*a\.csv:3.*decimal:/],
  ["1,234 among commas", 'a,b\nx,"1,234"\n', /^AMBIGUOUS_FILE.*'1,234'.*decimal:/],
  ["a short row", `${CLEAN}Rome,1\n`, /^BAD_RECORD.*a\.csv:4 has 2 fields, but the file has 3 columns: Rome,1/],
  ["a long row", `${CLEAN}Rome,1,2,5\n`, /^BAD_RECORD.*a\.csv:4 has 4 fields/],
  ["an open quote", `${CLEAN}"Rome,1,2\nBern,1,2\n`, /^BAD_RECORD.*a\.csv:4 has a quoted field/],
  ["a second header", CLEAN + CLEAN, /^BAD_RECORD.*a\.csv:4 repeats the header/],
])("a file with %s is refused with the way out", async (_, content, expected) => {
  expect(await failure(readFile("a.csv", content))).toMatch(expected);
});

test("an option, or another column, settles the decimal mark", async () => {
  expect(await readFile("a.csv", "a;b\nx;1.234\n", { decimal: "," })).toEqual([{ a: "x", b: 1234 }]);
  expect(await readFile("a.csv", "a;b\nx;1.234\n", { decimal: "." })).toEqual([{ a: "x", b: 1.234 }]);
  expect(await readFile("a.csv", "a;b\n0,5;1.234\n")).toEqual([{ a: 0.5, b: 1234 }]);
  expect(await readFile("a.csv", "a,b\nx,1.234\n")).toEqual([{ a: "x", b: 1.234 }]);
});

test("a skipped row takes no other row with it, and does not decide a column's type", async () => {
  const context = folderWith({ "a.csv": 'a,b\n"open,x\n1,2\nshort\n"3",4\n' });
  expect(await readAll(fileSource("a.csv", { onBadRecord: "skip" }), context)).toEqual([
    { a: 1, b: 2 },
    { a: 3, b: 4 },
  ]);
  expect(context.reasons).toHaveLength(2);
});

test.each<[string[], unknown[]]>([
  [
    ["1", "", "-2.5", "1e3", ".5"],
    [1, null, -2.5, 1000, 0.5],
  ],
  [["0.30000000000000004"], [0.30000000000000004]],
  [
    ["true", "FALSE"],
    [true, false],
  ],
  [
    ["", ""],
    [null, null],
  ],
])("the column %j becomes %j", async (texts, values) => {
  const records = await readFile("a.csv", `k,v\n${texts.map((text) => `k,${text}\n`).join("")}`);
  expect(records).toEqual(values.map((v) => ({ k: "k", v })));
});

test.each([
  "007",
  "1234567890123456789",
  "0.12345678901234567891",
  "+4930123",
  "1e999",
  "0x10",
  "true",
  "n/a",
  '5" disk',
])("%s, however late it comes, keeps its whole column as text", async (text) => {
  const records = await readFile("a.csv", `v\n${"1\n".repeat(2_000)}${text}\n`);
  expect([records[0], records.at(-1)]).toEqual([{ v: "1" }, { v: text }]);
});

test("a column has the same type in all files of a source", async () => {
  const context = folderWith({ "a.csv": "zip,n\n12345,1\n", "b.csv": "n,zip\n,01234\n" });
  expect(await readAll(fileSource("."), context)).toEqual([
    { zip: "12345", n: 1 },
    { zip: "01234", n: null },
  ]);
});

test("a column without a name, or named __proto__, keeps its values", async () => {
  const [record] = await readFile("a.csv", ",__proto__,b\n0,,x\n");
  expect(JSON.stringify(record)).toBe('{"column1":0,"__proto__":null,"b":"x"}');
});
