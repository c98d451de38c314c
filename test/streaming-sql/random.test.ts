// SQL_SEEDS=FIRST-LAST runs other seeds.
import { expect, test } from "vitest";
import { expectEveryCheckpoint, randomRounds, seeded } from "./oracle.ts";
import { COLUMNS, randomQuery, randomRow } from "./random-queries.ts";

const [first, last] = (process.env.SQL_SEEDS ?? "1-300").split("-").map(Number);
const TABLES = {
  t: { columns: COLUMNS, changes: true },
  u: { columns: COLUMNS, changes: true },
  v: { columns: COLUMNS },
};
const starts = Array.from({ length: Math.ceil((last - first + 1) / 100) }, (_, at) => first + at * 100);

test.each(starts)(
  "random queries from seed %i give DuckDB's answer at every checkpoint, through crashes and rescales",
  async (start) => {
    const failures = [];
    let rows = 0;
    for (let seed = start; seed <= Math.min(last, start + 99); seed++) {
      const random = seeded(seed);
      const query = randomQuery(random);
      const rounds = randomRounds(random, TABLES, () => randomRow(random));
      const crashes = rounds.map(() => random.pick(0, 0, 0, 0, 0, 1, 2, 3));
      await expectEveryCheckpoint({ query, tables: TABLES, rounds, crashes, parallelism: random.pick(1, 2) }).then(
        (count) => {
          rows += count;
        },
        (error) =>
          failures.push(
            `Seed ${seed}: ${error.message}${error.actual ? `\n${error.actual}\n${error.expected}` : `\n${query}\n${error.stack.split("\n").slice(1, 4)}`}`,
          ),
      );
    }
    expect(failures.join("\n\n")).toBe("");
    expect(rows).toBeGreaterThan(0);
  },
);
