import { expect, test } from "vitest";
import { FLINK_JDBC_JARS } from "../services/install.ts";
import { describeWith } from "../services/programs.ts";
import { ROOT, startProgram } from "../support/processes.ts";
import { fileTable, sqlCluster } from "./support.ts";

/** A type, a value as a JSON file has it, and the value as Java prints it. */
const TYPES = [
  ["BOOLEAN", "true", "true"],
  ["TINYINT", "-128", "-128"],
  ["SMALLINT", "32767", "32767"],
  ["INT", "-2147483648", "-2147483648"],
  ["BIGINT", "9223372036854775807", "9223372036854775807"],
  ["FLOAT", "1.1", "1.1"],
  ["DOUBLE", "0.1", "0.1"],
  ["DECIMAL(38, 10)", "1234567890123456789012345678.0123456789", "1234567890123456789012345678.0123456789"],
  ["STRING", '"é \\"😀\\" 1.5"', 'é "😀" 1.5'],
  ["BYTES", '"AP8="', "[0, -1]"],
  ["DATE", '"2001-02-03"', "2001-02-03"],
  ["TIME", '"04:05:06"', "04:05:06"],
  ["TIMESTAMP(9)", '"2001-02-03 04:05:06.123456789"', "2001-02-03 04:05:06.123456789"],
  ["TIMESTAMP_LTZ(6)", '"2001-02-03 04:05:06.123456Z"', "2001-02-03 04:05:06.123456"],
  ["ARRAY<INT>", "[1, null]", "[1, null]"],
  ["MAP<STRING, BIGINT>", '{"a": 9007199254740993}', "{a=9007199254740993}"],
  ["ROW<a INT, b STRING>", '{"a": 1, "b": "x"}', "+I(1,x)"],
  ["INT", "null", "null"],
];

describeWith(["jdk", "flink-jdbc"], "Flink's JDBC driver", () => {
  test("creates a table, reads every type, pages through a million rows, follows an endless table and receives an error", async () => {
    const { url } = await sqlCluster({ "types.json": `{${TYPES.map(([, json], at) => `"c${at}": ${json}`)}}\n` });
    const ddl = `CREATE TABLE every_type (${TYPES.map(([type], at) => `c${at} ${type}`)}) ${fileTable("types.json", "json")}`;
    const java = [
      "-Dfile.encoding=UTF-8",
      "-Duser.timezone=UTC",
      "-cp",
      `${FLINK_JDBC_JARS}/*`,
      `${ROOT}test/sql/JdbcCheck.java`,
    ];
    const { code, stdout } = await startProgram("java", [...java, url.replace("http:", "jdbc:flink:"), ddl]).done;
    const lines = stdout.trimEnd().split("\n");
    expect(lines.map((line) => line.replace(/^c\d+ /, ""))).toEqual([
      "in default_catalog.default_database",
      ...TYPES.map(([, , shown]) => shown),
      "1000000 rows add up to 499999500000",
      "endless true 42",
      expect.stringMatching(/^error .*line 1, column 8.*"missing"/),
    ]);
    expect(code).toBe(0);
  });
});
