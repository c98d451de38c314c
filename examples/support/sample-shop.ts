// Two tables that keep changing: orders come, and customers move.
import pg from "pg";

const TABLES = `
  CREATE SCHEMA IF NOT EXISTS millrace_example;
  CREATE TABLE IF NOT EXISTS millrace_example.customers (id int PRIMARY KEY, country text);
  CREATE TABLE IF NOT EXISTS millrace_example.orders (id bigserial PRIMARY KEY, customer int, cents bigint);
  INSERT INTO millrace_example.customers SELECT n, 'DE' FROM generate_series(0, 9) n ON CONFLICT DO NOTHING`;
const TRADE = `
  INSERT INTO millrace_example.orders (customer, cents) VALUES (random() * 9, 100 + random() * 5000);
  UPDATE millrace_example.customers SET country = (ARRAY['DE', 'FR', 'JP'])[1 + floor(random() * 3)] WHERE random() < 0.1`;

export async function openSampleShop(connectionString: string): Promise<{ close(): Promise<void> }> {
  const pool = new pg.Pool({ connectionString, max: 1 }).on("error", console.error);
  await pool.query(`${TABLES}; ${TRADE}`);
  const timer = setInterval(() => pool.query(TRADE).catch(console.error), 500);
  return {
    close() {
      clearInterval(timer);
      return pool.end();
    },
  };
}
