// Revenue per country, always current, from two tables in PostgreSQL. The server needs wal_level = logical.
//
//   SHOP_URL=postgres://user:password@localhost/shop npx millrace run examples/postgres-revenue.ts
//
// It makes the schema millrace_example, and places orders there until it is stopped.
import { consoleSink, defineJob, revealSecrets, secret } from "millrace";
import { postgresCdc } from "millrace/postgres";
import { openSampleShop } from "./support/sample-shop.ts";

const url = secret("SHOP_URL");

export default defineJob("postgres-revenue", (job) => {
  job.resource(
    ({ subtask }) => (subtask === 0 ? openSampleShop(revealSecrets(url)) : undefined),
    (shop) => shop?.close(),
  );
  const orders = job.table(
    "orders",
    postgresCdc({ url, table: ["millrace_example", "orders"], columns: { customer: "INT", cents: "BIGINT" } }),
  );
  const customers = job.table(
    "customers",
    postgresCdc({ url, table: ["millrace_example", "customers"], columns: { id: "INT", country: "STRING" } }),
  );
  const query = "SELECT country, sum(cents) AS cents FROM orders JOIN customers ON id = customer GROUP BY 1";
  job.sql("revenue", query, { tables: { orders, customers } }).changes().write("out", consoleSink());
});
