// Counts orders by status. Prints the seconds from the job's start until a checkpoint has them all with one status.
import { defineJob, secret } from "millrace";
import { postgresCdc } from "millrace/postgres";

const columns = { id: "BIGINT", customer: "BIGINT", cents: "BIGINT", status: "STRING", placed: "TIMESTAMP_LTZ(6)" };

export default defineJob("capture", (job) => {
  const orders = job.table("orders", postgresCdc({ url: secret("SHOP_URL"), table: "orders", columns }));
  let ownStart = 0;
  const query = "SELECT status, count(*) AS n, sum(cents) AS cents FROM orders GROUP BY 1";
  job
    .sql("totals", query, { tables: { orders } })
    .changes()
    .write("clock", {
      open() {
        ownStart = Date.now();
        let done = false;
        return {
          write(changes) {
            done ||= changes.some(
              ({ kind, row }) =>
                kind === "insert" && row.n === Number(job.args.rows) && row.status === process.env.AWAITED_STATUS,
            );
          },
          flush: () => (done ? ownStart : undefined),
        };
      },
      // A job that resumes repeats the last commit of the one before.
      commit: (began, { print }) => (began === ownStart ? print(`${(Date.now() - ownStart) / 1000}\n`) : undefined),
    });
});
