// The connector 'jdbc', for PostgreSQL.
import { valueTypeOf } from "../../../schema/from-js.ts";
import type { LogicalType } from "../../../schema/types.ts";
import {
  badTable,
  type DeclaredTable,
  DURATION_HINT,
  FLAG,
  matching,
  parseDuration,
  type TableConnector,
  z,
} from "../../kit/index.ts";
import { Database } from "../database.ts";
import { tableLookup } from "./lookup.ts";
import { cacheLimitsOf } from "./lookup-cache.ts";
import { tableSink } from "./sink.ts";
import { tableSource } from "./source.ts";
import { checkUrl, tableNameOf, urlOf } from "./url.ts";

const ANY = matching(/^[^\0]+$/, "text");
const COUNT = matching(/^\d{1,9}$/, "a whole number");
const DURATION = z.custom((text) => parseDuration(String(text)) !== undefined).describe(DURATION_HINT);

/** Flink's options for what checkpoints and restarts see to here. They are checked, and change nothing. */
const WITHOUT_EFFECT = {
  driver: matching(/^org\.postgresql\.Driver$/, "'org.postgresql.Driver'"),
  "connection.max-retry-timeout": DURATION,
  "sink.buffer-flush.max-rows": COUNT,
  "sink.buffer-flush.interval": DURATION,
  "sink.max-retries": COUNT,
  "sink.parallelism": COUNT,
  "scan.fetch-size": COUNT,
  "scan.auto-commit": FLAG,
  "lookup.max-retries": COUNT,
};

export const jdbcTable: TableConnector = {
  required: ["url", "table-name"],
  example: "'url' = 'jdbc:postgresql://host:5432/database', 'table-name' = '…', 'username' = '…', 'password' = '…'",
  options: {
    url: ANY,
    "table-name": ANY,
    username: ANY,
    password: matching(/^[^\0]*$/, "a password"),
    "sink.existing-rows": matching(/^replace$/, "'replace'"),
    "lookup.cache": matching(/^(NONE|PARTIAL)$/i, "'NONE' or 'PARTIAL'"),
    "lookup.partial-cache.max-rows": COUNT,
    "lookup.partial-cache.expire-after-write": DURATION,
    "lookup.partial-cache.expire-after-access": DURATION,
    "lookup.partial-cache.cache-missing-key": FLAG,
    "lookup.cache.max-rows": COUNT,
    "lookup.cache.ttl": DURATION,
    "lookup.cache.caching-missing-key": FLAG,
    ...WITHOUT_EFFECT,
  },
  secrets: ["url", "username", "password"],
  check({ options }) {
    checkUrl(options);
    tableNameOf(options);
    cacheLimitsOf(options);
  },
  source: (table, used = () => true) => ({ changes: false, source: tableSource(databaseOf(table), table, used) }),
  lookup: (table) => tableLookup(databaseOf(table), table),
  sink(table, inserted) {
    const { options, key } = table;
    const columns = table.columns
      .filter(({ name }) => inserted?.columns.includes(name) ?? true)
      .map(({ name, logicalType }) => ({ name, type: valueTypeOf(logicalType), secondDigits: digitsOf(logicalType) }));
    const absent = key?.find((name) => !columns.some((column) => column.name === name));
    if (absent !== undefined)
      throw badTable(`The INSERT leaves out ${absent}, which is part of the PRIMARY KEY.`, "Give it a value.");
    const sink = tableSink(databaseOf(table), {
      ...tableNameOf(options),
      columns,
      changing: inserted?.changing ?? true,
      key,
      replaces: options["sink.existing-rows"] === "replace",
      replaceOption: "'sink.existing-rows' = 'replace'",
    });
    return { changes: true, sink };
  },
};

function databaseOf({ options }: DeclaredTable): Database {
  return new Database(() => urlOf(options), `the table for '${options["table-name"]}'`);
}

function digitsOf({ elementType, precision }: LogicalType): number | undefined {
  return elementType ? digitsOf(elementType) : precision;
}
