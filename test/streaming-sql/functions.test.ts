// Each function that is generated as JavaScript, against DuckDB's own on edge values.
import { expect, test } from "vitest";
import { scalarText } from "../../src/schema/value-text.ts";
import { decimalType, listType, plainType, structType } from "../../src/schema/values.ts";
import { askDuckDb } from "../../src/sql/plan/duckdb-thread.ts";
import { partsOf } from "../../src/sql/plan/expression.ts";
import { planQuery } from "../../src/sql/plan/plan-query.ts";
import { isExpressionFailure, NATIVES, Program } from "../../src/sql/stream/compile.ts";
import { UNANSWERED } from "../../src/sql/stream/duckdb-calls.ts";

const TEXTS = ["", " a b ", "ab", "abcab", "a%b", "É😀x", "\ufffd", "12", "-0", "1.5", "2147483648", "'\"\\"];
const TIMES = [
  "1970-01-01",
  "1969-12-31 23:59:59.999999",
  "2024-01-31 09:05:07.25",
  "2024-02-29",
  "1900-03-01",
  "0001-01-01",
  "2300-01-01 01:00",
  "infinity",
];
const INTEGER = plainType("INTEGER");
/** By the letter that stands for a column of the type. */
const EDGES = {
  i: [INTEGER, [0, 1, -1, 2, -7, 2147483647, -2147483648]],
  n: [
    plainType("BIGINT"),
    [0, 1, -3, 5, 94906267, 2 ** 53 - 1, "9007199254740993", "-9223372036854775808", "9223372036854775807"],
  ],
  h: [plainType("HUGEINT"), [0, -1, "170141183460469231731687303715884105727"]],
  d: [decimalType(10, 2), ["0", "0.05", "-0.5", "2.5", "-1.45", "99999999.99"]],
  e: [decimalType(38, 10), ["0.1", "-123456789012345678.9999999995", "2.5"]],
  f: [
    plainType("DOUBLE"),
    [
      0,
      "-0.0",
      0.5,
      1.5,
      2.5,
      -2.5,
      -0.3,
      1.005,
      0.49999999999999994,
      1e300,
      1e-4,
      0.00012345,
      999999999999999.9,
      1e14,
      5e-324,
      2147483647.6,
      "nan",
      "inf",
      "-inf",
    ],
  ],
  r: [plainType("FLOAT"), [0.1, "nan"]],
  s: [plainType("VARCHAR"), TEXTS],
  b: [plainType("BOOLEAN"), [true, false]],
  y: [plainType("DATE"), TIMES.map((time) => time.slice(0, 10))],
  t: [plainType("TIMESTAMP"), TIMES],
  z: [plainType("TIMESTAMP WITH TIME ZONE"), TIMES],
  v: [plainType("INTERVAL"), ["1 month", "30 days", "-13 months 2 days 3 microseconds", "300000 hours"]],
  l: [listType(INTEGER), ["[]", "[1, NULL]", "[1, 2]"]],
  o: [structType(["x", "Y"], [INTEGER, plainType("VARCHAR")]), ["{x: 1, Y: a}", "{x: 1, Y: NULL}"]],
};

const each = (letters, ...forms) =>
  [...letters].flatMap((letter) => forms.map((form) => form.replaceAll("#", `$${letter}`)));
const EXPRESSIONS = [
  ...each(
    "inhdef",
    "#1 + #2",
    "#1 - #2",
    "#1 * #2",
    "#1 / #2",
    "-#1",
    "abs(#1)",
    "#1::INT",
    "#1::DOUBLE",
    "#1::DECIMAL(9, 1)",
    "#1::VARCHAR",
  ),
  ...each(
    "in",
    "#1 // #2",
    "#1 % #2",
    "mod(#1, #2)",
    "greatest(#1, #2)",
    "least(#1, #2)",
    "#1 IN (1, NULL)",
    "#1 NOT IN (#2, 5)",
  ),
  ...each("ndfsbytvlo", "#1 = #2", "#1 < #2", "#1 IS DISTINCT FROM #2"),
  ...each("f", "floor(#1)", "ceil(#1)", "trunc(#1)", "sqrt(#1)", "round(#1)", "round(#1, 2)"),
  ...each(
    "s",
    "#1 || #2",
    "concat(#1, #2)",
    "lower(#1)",
    "upper(#1)",
    "trim(#1)",
    "length(#1)",
    "len(#1)",
    "char_length(#1)",
    "strpos(#1, #2)",
    "instr(#1, #2)",
  ),
  ...each(
    "s",
    "contains(#1, #2)",
    "prefix(#1, #2)",
    "starts_with(#1, #2)",
    "suffix(#1, #2)",
    "ends_with(#1, #2)",
    "replace(#1, #2, '$&')",
    "string_split(#1, 'b')",
  ),
  ...each(
    "s",
    "substring(#1, $i2)",
    "substr(#1, 2, $i2)",
    "left(#1, $i2)",
    "#1 LIKE 'a%b'",
    "#1 NOT LIKE '%b%ab'",
    "#1 LIKE 'ab'",
    "#1::INT",
    "TRY_CAST(#1 AS DOUBLE)",
  ),
  ...each(
    "ytz",
    "year(#1)",
    "month(#1)",
    "day(#1)",
    "hour(#1)",
    "minute(#1)",
    "second(#1)",
    "#1 + $v2",
    "#1 - $v2",
    "date_trunc('hour', #1)",
    "epoch_ms(#1)",
  ),
  ...each("ytz", "strftime(#1, '%Y-%m-%d %H:%M:%S')", "#1::VARCHAR", "#1::DATE", "#1::TIMESTAMPTZ"),
  ...[
    "$y1 + $i2",
    "$y1 - $y2",
    "epoch_ms($n1)",
    "make_timestamptz($n1)",
    "$b1::INT",
    "$b1::VARCHAR",
    "$r1::DOUBLE",
    "$d1 + $e2",
    "$d1 * $i2",
  ],
  ...[
    "$b1 AND $b2",
    "$b1 OR NOT $b2",
    "$l1[$i2]",
    "list_extract($l1, $i2)",
    "($o1).y",
    "{'p': $i1}",
    "($i1, $s2)::STRUCT(p INT, q VARCHAR)",
    "[$i1, $i2]",
    "TRY($s1::INT + $i2)",
  ],
  // These have no JavaScript, and show that every type reaches DuckDB and comes back.
  ...[
    "md5($s1)",
    "list_transform($l1, lambda x: x + $i2)",
    "list_reduce($l1, lambda a, b: a - b, 7)",
    "$t1 - $t2",
    "to_json($o1)",
    "encode($s1)",
    "to_base64(encode($s1))",
    "[encode($s1)]::VARCHAR",
    "$i1::BIT::VARCHAR",
    "$n1::BIGNUM::VARCHAR",
    "md5($s1)::UUID::VARCHAR",
    "($s1::JSON)::VARCHAR[]",
    "MAP {1: $d1}",
    "regexp_extract($s1, '(a|b)+', 1)",
    "regexp_extract($s1, '[^].[^]')",
    "regexp_matches($s1, '.{02}')",
  ],
  ...["a(.)", "(x)|(b)c?", "^.{2}(.*?)$", "[^a-c ]+(\\d)?", "(&|^)([\\w.-]+)", "(?:c|)(a*)b"].flatMap((pattern) =>
    each(
      "s",
      `regexp_matches(#1, '${pattern}')`,
      `regexp_extract(#1, '${pattern}')`,
      `regexp_extract(#1, '${pattern}', 1)`,
    ),
  ),
];

const used = new Set();

test.each(EXPRESSIONS)("%s", (form) => {
  const names = [...new Set(form.match(/\$[a-z]\d/g))].map((name) => name.slice(1));
  const text = form.replace(/\$([a-z]\d)/g, "$1");
  const fields = names.map((name) => ({ name, type: EDGES[name[0]][0] }));
  const lists = names.map(
    (name, at) =>
      `(SELECT CAST(given AS ${fields[at].type.sql}) AS ${name} FROM (VALUES (NULL), ${EDGES[name[0]][1].map((value) => `('${String(value).replaceAll("'", "''")}')`)}) _(given))`,
  );
  const rows = askDuckDb(`SELECT *, [TRY([${text}])] FROM ${lists}`);

  let { relation } = planQuery(`SELECT ${text}, 1 FROM given`, { tables: new Map([["given", { fields }]]) });
  const [expression] = relation.expressions;
  relation = relation.inputs[0];
  const columns = relation.kind === "project" ? relation.expressions.map(({ index }) => index) : names.keys();
  for (const part of partsOf(expression)) used.add(part.name);
  const program = new Program({ gathers: true });
  const compute = program.build(
    "row",
    `return ${program.code(
      expression,
      Array.from(columns, (index) => `row[${index}]`),
    )};`,
  );
  const resultOf = (row) => {
    try {
      return [compute(row)];
    } catch (error) {
      if (error === UNANSWERED) return error;
      if (isExpressionFailure(error)) return null;
      throw error;
    }
  };
  while (rows.map(resultOf).includes(UNANSWERED)) for (const call of program.duckCalls) call.answer();
  const shown = (row) =>
    row
      .slice(0, -1)
      .map((value, at) => (value === null || fields[at].type.items ? value : scalarText(value, fields[at].type)));
  expect(rows.map((row) => [shown(row), resultOf(row)])).toEqual(rows.map((row) => [shown(row), row.at(-1)[0]]));
});

test("every generated function is among those", () => {
  expect([...NATIVES.keys()].filter((name) => !used.has(name))).toEqual([]);
});
