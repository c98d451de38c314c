// Passes on every row of a table. Each subtask says how many it has had, and its most memory outside mapped files.
import { readFileSync } from "node:fs";
import { defineJob, secret } from "millrace";
import { postgresCdc } from "millrace/postgres";

const columns = { id: "BIGINT", customer: "BIGINT", cents: "BIGINT", status: "STRING", placed: "TIMESTAMP_LTZ(6)" };

export default defineJob("capture-copy", (job) => {
  let mostMiB = 0;
  const sample = (): void => {
    mostMiB = Math.max(mostMiB, Number(/RssAnon:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) >> 10);
  };
  job.resource(() => setInterval(sample, 100), clearInterval);
  job
    .table("orders", postgresCdc({ url: secret("SHOP_URL"), table: "orders", columns }))
    .changes()
    .write("count", {
      open() {
        let rows = 0;
        return {
          write(changes) {
            rows += changes.length;
          },
          flush: () => rows || undefined,
        };
      },
      commit: (rows, { print }) => print(`${JSON.stringify({ rows, mostMiB })}\n`),
    });
});
