// The input and the queries of the suite `scripts`. Millrace and Flink run the same text, and DuckDB runs `answer`.

/** Ten trips a second, dealt to two files in turn. One note in eight needs quotes. */
export function inputQueries(folder, trips) {
  const below = (salt, limit) => `(hash(range * 8 + ${salt}) % ${limit})::BIGINT`;
  const copy = (rows, path) => `COPY (${rows}) TO '${folder}/${path}' (HEADER false);`;
  return `
    CREATE OR REPLACE TABLE trips AS SELECT range AS id, ${below(1, 20_000)} AS driver, ${below(2, 260)} AS district,
      'rider-' || ${below(3, 300_000)} AS rider, TIMESTAMP '2026-03-01' + to_milliseconds(range * 100) AS picked,
      ${below(4, 20_000)} AS meters, 300 + ${below(5, 9_700)} AS cents, ['card', 'card', 'app', 'cash'][1 + ${below(6, 4)}] AS payment,
      CASE WHEN range % 8 = 0 THEN 'two bags, one dog' ELSE 'no remarks' END AS note FROM range(${trips});
    CREATE OR REPLACE TABLE zones AS SELECT range AS district, 'borough-' || range % 6 AS borough FROM range(260);
    ${[0, 1].map((part) => copy(`FROM trips WHERE id % 2 = ${part} ORDER BY id`, `trips/${part}.csv`)).join(" ")}
    ${copy("FROM zones", "zones/0.csv")}`;
}

const minutes = (count) => `INTERVAL '${count}' MINUTE`;
const TUMBLING = `TABLE(TUMBLE(TABLE trips, DESCRIPTOR(picked), ${minutes(10)}))`;
const BUCKET = `time_bucket(${minutes(10)}, picked)`;
const WINDOW = { began: "TIMESTAMP(3)", district: "BIGINT" };
const same = (query) => ({ query, answer: query });

export const QUERIES = {
  filter: {
    columns: { id: "BIGINT", rider: "STRING", cents: "BIGINT" },
    ...same("SELECT id, rider, cents FROM trips WHERE payment = 'cash' AND meters > 15000"),
  },
  join: {
    columns: { id: "BIGINT", borough: "STRING", cents: "BIGINT" },
    ...same("SELECT id, borough, cents FROM trips JOIN zones ON trips.district = zones.district WHERE cents > 8000"),
  },
  hopping: {
    columns: { ...WINDOW, trips: "BIGINT", cents: "BIGINT" },
    query: `SELECT window_start, district, count(*), CAST(sum(cents) AS BIGINT)
      FROM TABLE(HOP(TABLE trips, DESCRIPTOR(picked), ${minutes(10)}, ${minutes(60)})) GROUP BY window_start, window_end, district`,
    answer: `SELECT ${BUCKET} - to_minutes(back * 10), district, count(*), sum(cents) FROM trips, range(6) _(back) GROUP BY ALL`,
  },
  distinct: {
    columns: { ...WINDOW, riders: "BIGINT" },
    query: `SELECT window_start, district, count(DISTINCT rider) FROM ${TUMBLING} GROUP BY window_start, window_end, district`,
    answer: `SELECT ${BUCKET}, district, count(DISTINCT rider) FROM trips GROUP BY ALL`,
  },
  "top-n": {
    columns: { ...WINDOW, id: "BIGINT", cents: "BIGINT" },
    query: `SELECT window_start, district, id, cents FROM (SELECT *,
      row_number() OVER (PARTITION BY window_start, window_end, district ORDER BY cents DESC, id) AS place FROM ${TUMBLING}) WHERE place <= 3`,
    answer: `SELECT ${BUCKET} AS began, district, id, cents FROM trips
      QUALIFY row_number() OVER (PARTITION BY began, district ORDER BY cents DESC, id) <= 3`,
  },
};

/** The query as DuckDB alone runs it, from files to a file. */
export function batchOf(name, input, output) {
  const read = (table, columns) =>
    `${table} AS (FROM read_csv('${input}/${table}/*', header = false, names = [${columns}]))`;
  const trips = read("trips", "id, driver, district, rider, picked, meters, cents, payment, note");
  return `COPY (WITH ${trips}, ${read("zones", "district, borough")} ${QUERIES[name].answer}) TO '${output}' (HEADER false)`;
}

export function scriptOf(name, input, output) {
  const { columns, query } = QUERIES[name];
  const at = (path) => `WITH ('connector' = 'filesystem', 'path' = '${path}', 'format' = 'csv')`;
  return `CREATE TABLE trips (id BIGINT, driver BIGINT, district BIGINT, rider STRING, picked TIMESTAMP(3), meters BIGINT, cents BIGINT,
  payment STRING, note STRING, WATERMARK FOR picked AS picked - INTERVAL '5' SECOND) ${at(`${input}/trips`)};
CREATE TABLE zones (district BIGINT, borough STRING) ${at(`${input}/zones`)};
CREATE TABLE sink (${Object.entries(columns).map((column) => column.join(" "))}) ${at(output)};
INSERT INTO sink ${query};
`;
}
