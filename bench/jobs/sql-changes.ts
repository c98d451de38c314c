// Fills a table with `rows` rows, and then updates rows all over it, one at a time. Prints the updates' CPU time.
import { defineJob, type Source } from "millrace";

const BATCH = 1000;
const QUERIES: Record<string, string> = {
  aggregate: "SELECT k, sum(n), max(n) FROM t GROUP BY k",
  join: "SELECT a.k, b.n FROM t a JOIN t b ON b.id = a.id + 1 WHERE a.n % 1000 = b.n % 1000",
  "top-N": "SELECT id, n FROM t ORDER BY n DESC LIMIT 10",
};

// Time by the clock would be mostly the wait for a checkpoint.
const cpuMs = (): number => (process.cpuUsage().user + process.cpuUsage().system) / 1000;

export default defineJob("sql-changes", (job) => {
  const [rows, updates] = [Number(job.args.rows), Number(job.args.updates)];
  const rowOf = (id: number, version: number) => ({ id, k: id >> 2, n: Math.imul(id + version * rows, 0x9e3779b1) });
  const batchOf = (from: number, changesOf: (index: number) => object[]) => ({
    records: Array.from({ length: BATCH }, (_, index) => changesOf(from + index)).flat(),
    position: from,
  });
  let [checkpoints, began] = [0, 0];
  const source: Source<unknown> = {
    bounded: true,
    splits: () => [{ id: "all" }],
    checkpointed: () => void checkpoints++,
    async *read(_split, _position, { sleep }) {
      // The second checkpoint from here began after all that has been read.
      async function* untilStored() {
        for (const wanted = checkpoints + 2; checkpoints < wanted; await sleep(1)) yield { records: [], position: 0 };
      }
      for (let from = 0; from < rows; from += BATCH)
        yield batchOf(from, (id) => [{ kind: "insert", row: rowOf(id, 0) }]);
      yield* untilStored();
      began = cpuMs();
      for (let from = 0; from < updates; from += BATCH) {
        yield batchOf(from, (index) => {
          // 7,919 is a prime that divides no count of rows, so no row is updated twice.
          const id = (index * 7919) % rows;
          return [
            { kind: "delete", row: rowOf(id, 0) },
            { kind: "insert", row: rowOf(id, 1) },
          ];
        });
      }
      yield* untilStored();
      job.log.info(`updates took ${cpuMs() - began} ms`);
    },
  };
  const t = job.table("t", { source, changes: true, columns: { id: "INT", k: "INT", n: "INT" } });
  job
    .sql("query", QUERIES[job.args.query], { tables: { t } })
    .changes()
    .write("nowhere", { open: () => ({ write() {} }) });
});
