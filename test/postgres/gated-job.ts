// A job whose end a test decides.
import { writeFileSync } from "node:fs";

/**
 * Writes 0 to 99 to the table `numbers`, and the last of them to `latest`. It stops at 50 until the gate in the
 * folder `--arg dir` is opened. With `--arg twice=yes`, a second sink writes to `copies`.
 */
export const GATED_JOB = `
import { existsSync } from "node:fs";
import { defineJob } from "millrace";
import { postgresSink, postgresUpsertSink } from "millrace/postgres";

const url = process.env.DATABASE_URL;
const sourceIn = (directory) => ({
  bounded: true,
  splits: () => [{ id: "all" }],
  async *read(split, position, context) {
    for (let n = position ?? 0; n < 100; n++) {
      while (n >= 50 && !existsSync(directory + "/go")) await context.sleep(20);
      yield { records: [{ n }], position: n + 1 };
    }
  },
});

export default defineJob("gated", (job) => {
  const numbers = job.read("read", sourceIn(job.args.dir));
  numbers.write("numbers", postgresSink({ url, table: "numbers" }));
  if (job.args.twice) numbers.write("copies", postgresSink({ url, table: "copies" }));
  numbers.map(({ n }) => ({ id: 1, n })).write("latest", postgresUpsertSink({ url, table: "latest" }));
});
`;

export function openGate(directory: string): void {
  writeFileSync(`${directory}/go`, "");
}
