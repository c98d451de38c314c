import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { fileTable, sqlCluster } from "./support.ts";

const ONE_SLOT = { "taskmanager.numberOfTaskSlots": 1 };

test("a value that a table or a result cannot carry is refused by name", async () => {
  const { rows, cwd } = await sqlCluster(
    {
      "whole.csv": "9007199254740993,12.0\n,-3\n",
      "half.csv": "1,1.5\n",
      "padded.csv": "1,1.50\n",
      "half.json": '{"a":1,"n":1.5,"d":"n/a"}\n',
      "proto.json": '{"a":{"__proto__":1}}\n',
    },
    ONE_SLOT,
  );
  const read = async (columns: string, file: string) => {
    await rows(`CREATE OR REPLACE TEMPORARY TABLE t (${columns}) ${fileTable(file, file.split(".")[1])}`);
    return rows("FROM t");
  };
  expect(await read("a BIGINT, n INT", "whole.csv")).toEqual([
    { a: 9007199254740993n, n: 12 },
    { a: null, n: -3 },
  ]);
  await read("a INT, n DOUBLE", "padded.csv");
  expect(await rows("SELECT n::VARCHAR AS text FROM t")).toEqual([{ text: "1.5" }]);
  await expect(rows("SELECT a::DATE FROM t")).rejects.toThrow(/^Conversion error at line 1, column 9\./);
  for (const file of ["half.csv", "half.json"])
    await expect(read("a BIGINT, n INT", file)).rejects.toThrow(new RegExp(`${file}:1 has '?1.5'? in n, which is INT`));
  await expect(read("d DECIMAL(5, 2)", "half.json")).rejects.toThrow("'n/a' in d, which is DECIMAL(5, 2)");
  expect(await rows("FROM 'proto.json'")).toEqual([{ a: '{"__proto__":1}' }]);
  await expect(rows("SELECT {__proto__: 1} a")).rejects.toThrow(/__proto__/);

  await rows(`CREATE TABLE bare (s STRING) ${fileTable("bare", "csv", ", 'csv.disable-quote-character' = 'true'")}`);
  for (const text of ["a,b", "a\nb"])
    await expect(rows("INSERT INTO bare VALUES (?)", [text])).rejects.toThrow(/delimiter or a line break/);
  expect(readdirSync(`${cwd}/bare`)).toEqual([]);
  await rows("INSERT INTO bare VALUES ('a b')");
  expect(await rows("FROM bare")).toEqual([{ s: "a b" }]);

  await rows("CREATE VIEW numbers AS SELECT upper(s)::INT FROM bare");
  await expect(rows("FROM numbers")).rejects.toThrow(/^Conversion error\. /);
  await expect(rows("CREATE VIEW v AS SELECT ?")).rejects.toMatchObject({ code: "SQL_BAD_PARAMETERS" });
  expect(await rows("DESC SELECT 1 AS a")).toMatchObject([{ column_name: "a" }]);
});

test("LIMIT holds over grouping sets that give more rows than they read", async () => {
  const { rows } = await sqlCluster({}, ONE_SLOT);
  const totals = await rows(`
    SELECT a, s, sum(b) AS c FROM (SELECT range AS a, range + 1 AS s, range AS b FROM range(3))
    GROUP BY ROLLUP (a, s) HAVING a > 0 OR c IS NULL OR c > 0 ORDER BY ALL LIMIT 4`);
  expect(totals).toHaveLength(4);
});
