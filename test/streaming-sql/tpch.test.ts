// TPC-H as continuous queries over small tables that change.
import { describe, expect, test } from "vitest";
import { defineJob, fromArray } from "../../src/index.ts";
import { runJob } from "../../src/testing/index.ts";
import { answerOf, expectEveryCheckpoint, seeded } from "./oracle.ts";
import { QUERIES } from "./tpch-queries.ts";

const { below, pick } = seeded(1);
const int = (make) => ["INT", make];
const text = (make) => ["STRING", make];
const oneOf = (...items) => text(() => pick(...items));
const inTurn = (...items) => text((key) => items[key % items.length]);
const named = (prefix) => text((key) => `${prefix}#${key}`);
const decimal = (least, most) => ["DECIMAL(15,2)", () => ((least + below(most - least + 1)) / 100).toFixed(2)];
const date = (days) => ["DATE", (key) => new Date(Date.UTC(1995, 0, 1 + days(key))).toISOString().slice(0, 10)];
const KEY = int((key) => key);
const PHONE = text(() => `${pick(13, 31, 23, 17)}-555-${below(1000)}`);
const PARTS = 18;
const supplierOf = (part, choice) => (part + choice * 4) % 9;
const orderedOn = (order) => (order * 137) % 600;
const afterOrder = (least, spread) => date((key) => orderedOn(key % 50) + least + below(spread));

/** Each table's count of keys, and each column's type and its value for a key. */
const SHAPES = {
  region: [2, { r_regionkey: KEY, r_name: inTurn("EUROPE", "AMERICA") }],
  nation: [3, { n_nationkey: KEY, n_name: inTurn("FRANCE", "GERMANY", "BRAZIL"), n_regionkey: int((key) => key >> 1) }],
  supplier: [
    9,
    {
      s_suppkey: KEY,
      s_name: named("Supplier"),
      s_address: named("Dock"),
      s_nationkey: int(() => below(3)),
      s_phone: PHONE,
      s_acctbal: decimal(-99999, 999999),
      s_comment: oneOf("prompt", "careful", "Customer sent Complaints"),
    },
  ],
  part: [
    PARTS,
    {
      p_partkey: KEY,
      p_name: oneOf("forest green", "forest rose", "pale green", "navy"),
      p_mfgr: named("Manufacturer"),
      p_brand: inTurn("Brand#12", "Brand#23", "Brand#34"),
      p_container: inTurn("SM BOX", "MED BOX", "LG CASE", "JUMBO JAR", "MED BOX", "LG BOX"),
      p_type: oneOf("ECONOMY ANODIZED STEEL", "PROMO PLATED BRASS", "MEDIUM POLISHED BRASS"),
      p_size: int(() => pick(3, 3, 9, 12)),
    },
  ],
  partsupp: [
    PARTS * 3,
    {
      ps_partkey: int((key) => key % PARTS),
      ps_suppkey: int((key) => supplierOf(key % PARTS, Math.floor(key / PARTS))),
      ps_availqty: int(() => 1 + below(30)),
      ps_supplycost: decimal(100, 100000),
    },
  ],
  customer: [
    24,
    {
      c_custkey: KEY,
      c_name: named("Customer"),
      c_address: named("Street"),
      c_nationkey: int(() => below(3)),
      c_phone: PHONE,
      c_acctbal: decimal(-99999, 999999),
      c_mktsegment: oneOf("BUILDING", "BUILDING", "MACHINERY"),
      c_comment: oneOf("new", "loyal"),
    },
  ],
  orders: [
    50,
    {
      o_orderkey: KEY,
      o_custkey: int(() => below(18)),
      o_orderstatus: oneOf("F", "F", "O"),
      o_totalprice: decimal(10000, 9000000),
      o_orderdate: date(orderedOn),
      o_orderpriority: oneOf("1-URGENT", "2-HIGH", "5-LOW"),
      o_shippriority: int(() => below(2)),
      o_comment: oneOf("none", "by noon", "has special packing requests"),
    },
  ],
  lineitem: [
    180,
    {
      l_orderkey: int((key) => key % 50),
      l_partkey: int((key) => key % PARTS),
      l_suppkey: int((key) => supplierOf(key % PARTS, below(3))),
      l_quantity: decimal(100, 3500),
      l_extendedprice: decimal(10000, 900000),
      l_discount: decimal(0, 10),
      l_tax: decimal(0, 8),
      l_returnflag: oneOf("R", "A", "N"),
      l_linestatus: oneOf("O", "F"),
      l_shipdate: afterOrder(1, 120),
      l_commitdate: afterOrder(60, 120),
      l_receiptdate: afterOrder(90, 60),
      l_shipinstruct: oneOf("DELIVER IN PERSON", "DELIVER IN PERSON", "NONE"),
      l_shipmode: oneOf("AIR", "AIR", "MAIL", "SHIP"),
    },
  ],
};
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));

/** Most keys arrive in the first round. Each later round inserts, updates and deletes some. */
function roundsOf([count, columns]) {
  const live = new Map();
  const fixed = count < 5;
  return [0, 1, 2].map((round) =>
    Array.from({ length: count }, (_, key) => {
      const old = live.get(key);
      if (old && below(4) > 0) return [];
      const present = fixed || (old ? below(3) > 0 : round > 0 || below(8) > 0);
      const row = present ? mapValues(columns, ([, make]) => make(key)) : undefined;
      live.set(key, row);
      return [
        { kind: "delete", row: old },
        { kind: "insert", row },
      ].filter((change) => change.row);
    }).flat(),
  );
}
const CHANGES = mapValues(SHAPES, roundsOf);
const TABLES = mapValues(SHAPES, ([, columns]) => ({ columns: mapValues(columns, ([type]) => type), changes: true }));

const ON_COLUMNS = /(ON \(?|AND \()[a-z_]+ (=|IS NOT DISTINCT FROM) [a-z_]+/;

describe.each(Object.entries(QUERIES))("TPC-H %s", (_name, query) => {
  const tables = Object.fromEntries(
    Object.entries(TABLES).filter(([table]) => new RegExp(`\\b${table}\\b`).test(query)),
  );

  test("gives DuckDB's answer at every checkpoint, through a crash", async () => {
    const rounds = [0, 1, 2].map((round) => mapValues(tables, (_, table) => CHANGES[table][round]));
    expect(await expectEveryCheckpoint({ query, tables, rounds, crashes: [0, 2, 0] })).toBeGreaterThan(0);
    // A sum over no rows is still a row, but would prove little.
    expect(await answerOf(query)).not.toEqual(["[null]"]);
  });

  test("joins by keys, or with an aggregate of one row", async () => {
    let plan = "";
    const job = defineJob("plan", (job) => {
      const inputs = mapValues(tables, (table, id) => job.table(id, { ...table, source: fromArray([]) }));
      const result = job.sql("query", query, { tables: inputs });
      plan = result.explain();
      result.changes().write("out", { open: () => ({ write() {} }) });
    });
    await runJob(job, { inputs: mapValues(tables, () => []) });
    const joins = [...plan.matchAll(/^(\S+): (\w+ JOIN.*), from (.*)$/gm)].map(([, id, text, from]) => ({
      id,
      text,
      from,
    }));
    expect(joins.length, plan).toBeGreaterThanOrEqual(Object.keys(tables).length - 1);
    // An aggregate without GROUP BY is joined to a constant row, so that it has a row even over no input.
    const single = joins.filter(({ from }) => /^VALUES and \S+aggregate-\d+$/.test(from));
    const withSingle = (join) => single.some(({ id }) => id === join.id || join.from.split(" ").includes(id));
    expect(
      joins.filter((join) => !ON_COLUMNS.test(join.text) && !withSingle(join)),
      plan,
    ).toEqual([]);
  });
});
