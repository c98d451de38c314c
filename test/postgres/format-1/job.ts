// The job that this folder's checkpoint and database come from. Release 0.1.0 ran it with PAUSE set, until its
// first checkpoint had been committed to `done` and, because of a constraint, not to `owed`.
import { defineJob } from "millrace";
import { postgresSink } from "millrace/postgres";

const url = process.env.DATABASE_URL;

export default defineJob("format-1", (job) => {
  const rows = job.read("numbers", {
    bounded: true,
    splits: () => [{ id: "all" }],
    async *read(_split, position, context) {
      for (let start = position ?? 0; start < 20; start += 10) {
        while (start > 0 && process.env.PAUSE) await context.sleep(20);
        const numbers = Array.from({ length: 10 }, (_, index) => start + index);
        yield { records: numbers.map((n) => (n % 2 ? { n, note: "odd" } : { n })), position: start + 10 };
      }
    },
  });
  rows.write("owed", postgresSink({ url, table: "owed" }));
  rows.write("done", postgresSink({ url, table: "done" }));
});
