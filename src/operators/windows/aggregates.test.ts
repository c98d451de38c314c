import fc from "fast-check";
import { expect, test } from "vitest";
import { dice, throughCrashes } from "../../api/test-support.ts";
import { max, mean, min, session, sliding, sum, top, tumbling } from "../../index.ts";
import { copyValue } from "../../runtime/codec/copy.ts";
import { range } from "../../runtime/test-support.ts";

const itself = (value) => value;
const OF = { sum: sum(itself), mean: mean(itself), min: min(itself), max: max(itself) };
const fold = (aggregate, values) => values.reduce((held, value) => aggregate.add(held, value), aggregate.create());
const resultOf = (name, values) => OF[name].result(fold(OF[name], values));
const LARGE = 4_000_000_000_000_001;

test.each([
  ["sum", [LARGE, LARGE, LARGE], 12_000_000_000_000_003n],
  ["sum", [LARGE, LARGE, LARGE, -LARGE], 8_000_000_000_000_002],
  ["sum", [2 ** 53, 1], 2n ** 53n + 1n],
  ["sum", [1n, 2n, null], 3n],
  ["sum", [2n ** 64n, 1], 2n ** 64n + 1n],
  ["sum", [2n ** 64n, 0.5], "18446744073709551616.5"],
  ["sum", ["0.10", "0.20"], "0.30"],
  ["sum", ["12345678901234567890.12", "-.125", 0.1, 1n, "+1e2"], "12345678901234567991.095"],
  ["sum", ["-0.01", "0.005"], "-0.005"],
  ["sum", [0.1, 0.2], 0.3],
  ["sum", [1e300, 1 / 3, -1e300], 1 / 3],
  ["sum", [1e308, 1e308, -1e308], 1e308],
  ["sum", [5e-324, 5e-324], 1e-323],
  ["sum", [1e16, 1, 1], 10_000_000_000_000_002],
  ["sum", [Infinity, 1], Infinity],
  ["sum", [null], 0],
  ["mean", [LARGE, LARGE, LARGE], LARGE],
  ["mean", [0.1, 0.2, null], 0.15],
  ["mean", [1e308, 1e308], 1e308],
  ["mean", [2n ** 64n, 2n ** 64n + 1n], "18446744073709551616.5"],
  ["mean", ["1.00", "3.00"], "2.00"],
  ["mean", ["-1.0", "-1.0", 0], "-0.666666666666666666667"],
  ["mean", [null], null],
  ["max", ["9.5", "10.25", null], "10.25"],
  ["max", ["0.10000000000000000001", "0.1", 0.1], "0.10000000000000000001"],
  ["max", [2 ** 53, 2n ** 53n + 1n], 2n ** 53n + 1n],
  ["max", ["1e999", Infinity], Infinity],
  ["max", [-0, 0], 0],
  ["min", [-0, 0], -0],
  ["min", ["-2", "-10", 3n], "-10"],
  ["min", [new Date(5), null, new Date(-1)], new Date(-1)],
  ["min", ["2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z", "2024-01-02"], "2024-01-01T12:00:00+02:00"],
  ["max", ["2024-01-01T00:00:00Z", "2024-01-01T00:00:00.000001Z"], "2024-01-01T00:00:00.000001Z"],
  ["max", [null], null],
])("%s of %o is %o, from either end", (name, values, expected) => {
  expect(resultOf(name, values)).toEqual(expected);
  expect(resultOf(name, values.toReversed())).toEqual(expected);
});

test.each(
  ["", ".", "1,5", "0x10", " 1", "1e99999", "NaN", NaN, undefined, true, new Date(NaN)].map((value) => [value]),
)("%o is refused", (value) => {
  for (const name of Object.keys(OF)) {
    expect(() => resultOf(name, [value])).toThrow(expect.objectContaining({ code: "NOT_A_NUMBER" }));
    expect(() => resultOf(name, [1, value])).toThrow(`${name}() was given`);
  }
});

test("dates are neither added up nor compared with numbers", () => {
  expect(() => resultOf("sum", [new Date(1)])).toThrow("not a number");
  expect(() => resultOf("max", [new Date(1), 2])).toThrow("a date cannot be compared with a number");
});

test("max keeps a date as it was when it came", () => {
  const date = new Date(5);
  const held = fold(OF.max, [date]);
  date.setTime(0);
  expect(OF.max.result(held)).toEqual(new Date(5));
});

test("accumulators that are plain doubles, as in version 1 of a window's state, are carried on", () => {
  expect(OF.sum.result(OF.sum.add(0.5, 2))).toBe(2.5);
  expect(OF.sum.result(OF.sum.add(1e20, 1e20))).toBe(2e20);
  expect(OF.sum.result(OF.sum.merge(fold(OF.sum, ["0.25"]), 0.5))).toBe("0.75");
  expect(OF.sum.result(OF.sum.merge(NaN, 1))).toBe(NaN);
  expect(OF.mean.result(OF.mean.add([0.5, 1], 0.25))).toBe(0.375);
  expect(OF.min.result(OF.min.merge(fold(OF.min, [7n]), NaN))).toBe(7n);
});

const decimals = fc.tuple(fc.integer(), fc.nat(12)).map(([units, scale]) => Number(`${units}e-${scale}`));
const numbers = fc.oneof(fc.maxSafeInteger(), decimals, fc.double({ noNaN: true }), fc.constantFrom(0, -0, 1, null));
const numerics = fc.oneof(numbers, fc.bigInt(), decimals.map(String), fc.constantFrom("1", "1.0", "1.00", 1n));

test.each([
  ["numbers", numbers],
  ["all that is numeric", numerics],
])("no order or grouping of %s changes a result", (_, values) => {
  const property = fc.property(fc.array(values, { maxLength: 12 }), fc.nat(), (given, seed) => {
    const roll = dice(seed);
    for (const [name, aggregate] of Object.entries({ ...OF, top: top(3, itself) })) {
      const groups = range(4).map(() => []);
      for (const value of given) groups[roll(4)].splice(roll(3), 0, value);
      const merged = groups.map((group) => copyValue(fold(aggregate, group), true)).reduce(aggregate.merge);
      expect(aggregate.result(merged), name).toEqual(aggregate.result(fold(aggregate, given)));
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a sum of numbers is the double nearest to their exact sum", () => {
  // toFixed gives every digit of a double in this range, and parsing text rounds correctly.
  const unitsOf = (value) => {
    const [whole, fraction = ""] = (Number(value.toPrecision(15)) === value ? `${value}` : value.toFixed(100)).split(
      ".",
    );
    return BigInt(whole + fraction.padEnd(100, "0"));
  };
  const roll = dice(1);
  for (const length of range(300)) {
    const values = range(length % 20).map(() => (roll(2e6) - 1e6) / [1, 100, 3, 7919][roll(4)]);
    const exact = values.reduce((total, value) => total + unitsOf(value), 0n);
    expect(resultOf("sum", values)).toBe(Number(`${exact}e-100`));
  }
});

test.each([
  ["tumbling", tumbling(1000)],
  ["sliding", sliding(1000, 25)],
  ["session", session(1000)],
])("a %s window gives the same figures and ties at any parallelism, on either backend", async (kind, window) => {
  const records = range(200).map((n) => ({ n, share: 1 / (n + 3), price: `${n}.05`, at: new Date(n) }));
  const aggregates = {
    shares: sum((r) => r.share),
    whole: sum(() => LARGE),
    prices: sum((r) => r.price),
    mean: mean((r) => BigInt(r.n)),
    last: max((r) => r.at),
    top: top(2, (r) => r.n % 2),
  };
  for (const seed of range(2)) {
    const input = { records: records.toReversed(), splits: 3, options: { eventTime: (r) => r.n, maxDelay: 200 } };
    const { committed } = await throughCrashes(dice(seed + kind.length), [input], ([all]) =>
      all
        .keyBy(() => 0)
        .window("w", window)
        .aggregate(aggregates),
    );
    expect(committed.find(({ start }) => start === 0)).toMatchObject({
      shares: resultOf(
        "sum",
        records.map((r) => r.share),
      ),
      whole: BigInt(LARGE) * 200n,
      prices: "19910.00",
      mean: "99.5",
      last: new Date(199),
      top: [records[1], records[3]],
    });
  }
});
