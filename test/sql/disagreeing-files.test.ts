// Files and folders that spell or type one column in different ways.
import { expect, test } from "vitest";
import { readers } from "./readers.ts";

test("text from folders or CSV gains no quotes beside JSON", async () => {
  const { rows, put } = await readers();
  put("codes/z=007/a.jsonl", '{"n":1}\n');
  put("codes/z=12/a.jsonl", '{"n":2}\n');
  expect(await rows("SELECT z FROM 'codes'")).toEqual([{ z: "007" }, { z: "12" }]);
  expect(await rows("SELECT n FROM 'codes' WHERE z = '007'")).toEqual([{ n: 1 }]);
  put("own/z=1/a.jsonl", '{"z":"x"}\n{}\n');
  expect(await rows("FROM 'own'")).toEqual([{ z: "x" }, { z: "1" }]);
  put("both/a.csv", "a,b\n1,007\n");
  put("both/b.jsonl", '{"a":"x","b":7}\n');
  expect(await rows("FROM 'both'")).toEqual([
    { a: "1", b: "007" },
    { a: "x", b: "7" },
  ]);
});
