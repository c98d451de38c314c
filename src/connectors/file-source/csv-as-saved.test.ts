import { expect, test } from "vitest";
import { z } from "zod";
import { LIMITS } from "../../formats/format.ts";
import { fileSource } from "./index.ts";
import { createFileSource } from "./source.ts";
import { failure, folderWith, readAll, readFile } from "./test-support.ts";

const [HEADER, OSLO, BERN] = ["city,qty,price\n", "Oslo,3,1.5\n", "Bern,4,2.25\n"];
const CLEAN = HEADER + OSLO + BERN;
const RECORDS = [
  { city: "Oslo", qty: 3, price: 1.5 },
  { city: "Bern", qty: 4, price: 2.25 },
];

test.each([
  ["totals", 4, `${CLEAN}Total,7,3.75\n\n`],
  ["totals", 4, `${CLEAN},7,3.75\n`],
  ["totals", 4, `${CLEAN}Summe:,,3.8\n`.replaceAll(",", ";").replaceAll(".", ",")],
  ["totals", 3, `${HEADER}${OSLO}Subtotal,3,1.5\n${BERN}Grand total,7,3.75\n`],
  ["units", 2, `${HEADER},-,$\n${OSLO}${BERN}`],
  ["units", 2, `${HEADER}(name),boxes,[EUR]\n${OSLO}${BERN}`],
])("a row of %s on line %i needs summaryRows: %j", async (kind, line, content) => {
  expect(await failure(readFile("a.csv", content))).toMatch(
    new RegExp(`^AMBIGUOUS_FILE: a.csv:${line} looks like a row of ${kind}.*summaryRows`),
  );
  const source = createFileSource("a.csv", { summaryRows: "skip" }, { ...LIMITS, splitBytes: 16 });
  expect(await readAll(source, folderWith({ "a.csv": content }))).toEqual(RECORDS);
  expect(await readFile("a.csv", content, { summaryRows: "keep" })).toHaveLength(content.trim().split("\n").length - 1);
});

test.each([`${CLEAN}Total,9,1\n`, `${CLEAN}Rome,7,3.75\n`, `${CLEAN},7,1\n`, `${HEADER},n/a,-\n${OSLO}${BERN}`])(
  "%j holds only records",
  async (content) => expect(await readFile("a.csv", content)).toHaveLength(3),
);

test("a schema finds its columns however the header spells them", async () => {
  const schema = z.looseObject({ unitPrice: z.number(), code: z.coerce.string().optional() });
  expect(await readFile("a.csv", "Unit Price,CODE\n2,1.50\n", { schema })).toEqual([{ unitPrice: 2, code: "1.50" }]);
  expect(await readFile("a.csv", "unitPrice,code,CODE\n2,a,b\n", { schema })).toEqual([
    { unitPrice: 2, code: "a", CODE: "b" },
  ]);
});

test("names are cased as in a source's first file, unless a file has both", async () => {
  const context = folderWith({ "a.csv": "id\n1\n", "b.csv": "ID\n02\n", "c.csv": "ID,id\nx,y\n" });
  expect(await readAll(fileSource("."), context)).toEqual([{ id: "1" }, { id: "02" }, { ID: "x", id: "y" }]);
});

test("a header that comes again in another case is no record", async () => {
  expect(await failure(readFile("a.csv", CLEAN + HEADER.toUpperCase()))).toMatch(/a\.csv:4 repeats the header/);
});

test.each([
  ["day-first", ["2024-02-01", "2024-01-31 9:30", "1.2.3"]],
  ["month-first", ["2024-01-02", "31.01.2024 9:30", "1.2.3"]],
] as const)("dateOrder %s puts the year first", async (dateOrder, days) => {
  const records = await readFile("a.csv", "day\n1/2/2024\n31.01.2024 9:30\n1.2.3\n", { dateOrder });
  expect(records).toEqual(days.map((day) => ({ day })));
});

test("a date in digits stays text, so that it cannot pass for milliseconds", async () => {
  expect(await readFile("a.csv", "day,orderDate,sales_to_date,timestamp\n45293.5,20240102,45293,1000\n")).toEqual([
    { day: "45293.5", orderDate: "20240102", sales_to_date: 45293, timestamp: 1000 },
  ]);
  expect(await readFile("a.csv", "day\n45293\n", { schema: z.object({ day: z.number() }) })).toEqual([{ day: 45293 }]);
});
