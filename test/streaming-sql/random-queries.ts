// Random queries over the tables t, u and v. Every subquery has the columns a, b and s, so any can stand for a table.
export const COLUMNS = { a: "INT", b: "INT", s: "STRING" };

export function randomRow({ pick }) {
  return {
    a: pick(null, 0, 1, 1, 2, 3),
    b: pick(null, -2, 0, 1, 2, 5, 7),
    s: pick(null, "", "x", "xy", "é", "😀", "\ufffd"),
  };
}

export function randomQuery({ pick, below }) {
  const any = (...makers) => pick(...makers)();
  const number = (x) =>
    pick(
      `${x}.a`,
      `${x}.b`,
      `${x}.a`,
      `${x}.b`,
      `${x}.a + ${x}.b`,
      `${x}.b % 3`,
      `coalesce(${x}.a, 1)`,
      `length(${x}.s)`,
      `gcd(${x}.a, ${x}.b)`,
    );
  const compare = () => pick("=", "=", "<", ">=", "!=", "IS NOT DISTINCT FROM");
  const test = (x) =>
    any(
      () => `${number(x)} ${compare()} ${below(3)}`,
      () => `${x}.s ${pick("IS NULL", "LIKE 'x%'", "> 'x'", "IN ('x', 'é')")}`,
      () => `(${x}.a > 0 OR ${x}.b IS NULL)`,
    );
  const link = (x, y) =>
    any(
      () => `${x}.a = ${y}.a`,
      () => `${x}.a = ${y}.a`,
      () => `${x}.a = ${y}.b AND ${x}.s ${compare()} ${y}.s`,
      () => `${x}.a = ${y}.a AND ${test(pick(x, y))}`,
      () => `${number(x)} ${compare()} ${number(y)}`,
      () => `(${x}.a = ${y}.a OR ${x}.b = ${y}.b)`,
    );
  const fold = (x) =>
    any(
      () => "count(*)",
      () => `${pick("count", "sum", "min", "max")}(${pick("", "", "DISTINCT ")}${number(x)})`,
      () => `${pick("count", "sum", "min")}(${number(x)}) FILTER (${test(x)})`,
      () => `${pick("avg", "median", "var_pop", "stddev")}(${number(x)}) * 1000.123::DOUBLE % 7`,
      () => `sum(${x}.b / 4) * 4`,
      () => `count_if(${test(x)})`,
      () => `bit_xor(${x}.b)`,
    );
  const order = (x) => [`${x}.b`, `${x}.s`, `${x}.a`].map((key) => key + pick("", " DESC", " NULLS FIRST")).join(", ");
  const frame = () =>
    pick(
      "",
      "",
      "RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING",
      "GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW",
      "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING",
    );
  let names = 0;

  const table = (depth) => (depth === 0 || below(5) === 0 ? pick("t", "u", "v") : `(${query(depth - 1)})`);
  const query = (depth) => {
    const [x, y] = [`x${names++}`, `y${names++}`];
    const from = () => `FROM ${table(depth)} ${x}`;
    const other = () => `FROM ${table(Math.max(0, depth - 1))} ${y}`;
    const maybeLinked = () => pick("", `WHERE ${link(x, y)}`);
    const withB = (b, rest) => `SELECT ${x}.a, (${b})::INT AS b, ${x}.s ${rest}`;
    return any(
      () => withB(number(x), `${from()} WHERE ${test(x)}`),
      () => `SELECT DISTINCT ${x}.a, ${pick(`${x}.b`, "1")} AS b, ${x}.s ${from()}`,
      () =>
        `SELECT ${x}.a, (${fold(x)})::INT AS b, ${pick(`min(${x}.s)`, `max(${x}.s)`, `string_agg(${x}.s, '' ORDER BY ${x}.s DESC)`, `first(${x}.s ORDER BY ${order(x)})`)} AS s ${from()} GROUP BY 1 ${pick("", "HAVING count(*) > 1")}`,
      () => `SELECT (${fold(x)})::INT AS a, (${fold(x)})::INT AS b, max(${x}.s) AS s ${from()}`,
      () =>
        `SELECT ${x}.a, (${fold(x)} + grouping(${x}.a, ${x}.s))::INT AS b, ${x}.s ${from()} GROUP BY ${pick("ROLLUP", "CUBE")} (${x}.a, ${x}.s)`,
      () =>
        `SELECT ${pick(x, y)}.a, ${y}.b, ${x}.s ${from()} ${pick("", "LEFT", "RIGHT", "FULL")} JOIN ${table(depth)} ${y} ON ${link(x, y)} ${pick("", "", `WHERE ${test(pick(x, y))}`)}`,
      () => `SELECT ${x}.a, ${y}.b, z.s ${from()}, u z, ${table(0)} ${y} WHERE ${link(x, y)} AND ${link(y, "z")}`,
      () => withB(`${x}.b`, `${from()} ${pick("SEMI", "ANTI")} JOIN ${table(depth)} ${y} ON ${link(x, y)}`),
      () =>
        withB(
          `${x}.b`,
          `${from()} WHERE ${pick("", `${test(x)} AND`, `${test(x)} OR`)} ${pick("", "NOT")} EXISTS (SELECT 1 ${other()} WHERE ${link(x, y)})`,
        ),
      () =>
        withB(
          `${x}.b`,
          `${from()} WHERE ${x}.b ${pick("IN", "NOT IN", "> ANY", "<= ALL")} (SELECT ${y}.b ${other()} ${maybeLinked()})`,
        ),
      () => withB(`${x}.b IN (SELECT ${y}.b ${other()} ${maybeLinked()})`, from()),
      () => withB(`SELECT ${fold(y)} ${other()} ${maybeLinked()}`, from()),
      () => withB(`SELECT ${y}.b ${other()} WHERE ${link(x, y)} ORDER BY ${y}.b DESC LIMIT 1`, from()),
      () =>
        withB(
          `${x}.b`,
          `${from()} WHERE ${test(x)} AND ${x}.b >= (SELECT ${fold(y)} ${other()} ${maybeLinked()})::INT`,
        ),
      () => `FROM ${table(depth)} ${pick("UNION", "INTERSECT", "EXCEPT")} ${pick("", "ALL")} FROM ${table(depth)}`,
      () =>
        `WITH ${y} AS (FROM ${table(depth)}) SELECT ${x}.a, ${y}.b, ${y}.s FROM ${y} ${x} JOIN ${y} ON ${link(x, y)}`,
      () => withB(`${y}.n`, `${from()}, unnest([${x}.a, ${x}.b]) ${y}(n)`),
      () => `SELECT ${x}.a, unnest(range(${x}.a % 3))::INT AS b, ${x}.s ${from()}`,
      () => `SELECT * ${from()} ORDER BY ${order(x)} LIMIT ${1 + below(4)} ${pick("", "OFFSET 1")}`,
      () =>
        `SELECT * ${from()} QUALIFY ${pick("rank", "dense_rank")}() OVER (PARTITION BY ${x}.a ORDER BY ${x}.b ${pick("", "DESC")}) ${pick("<= 2", "= 1", "= 2", "< 2")}`,
      () =>
        `SELECT a, ${pick("b", "n::INT AS b")}, s FROM (SELECT *, row_number() OVER (PARTITION BY ${x}.a ORDER BY ${order(x)}) AS n ${from()}) WHERE n <= ${1 + below(2)}`,
      () => `SELECT DISTINCT ON (${x}.a) * ${from()} ORDER BY ${order(x)}`,
      () =>
        withB(
          `${pick(`sum(${x}.b)`, `min(${x}.b)`, `count(DISTINCT ${x}.s)`, "rank()", "dense_rank()", "100.1 * cume_dist()")} OVER (PARTITION BY ${x}.a ORDER BY ${x}.b ${pick("", "DESC")} ${frame()})`,
          from(),
        ),
      () =>
        withB(
          `${pick(`lag(${x}.b)`, `lead(${x}.b, 2, -1)`, "ntile(3)", `last_value(${x}.a IGNORE NULLS)`, `nth_value(${x}.b, 2)`, `sum(${x}.b)`)} OVER (ORDER BY ${order(x)} ROWS BETWEEN 2 PRECEDING AND ${pick("CURRENT ROW", "1 PRECEDING", "1 FOLLOWING")})`,
          from(),
        ),
    );
  };
  return query(below(3));
}
