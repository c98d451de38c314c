export { type PostgresCdcOptions, postgresCdc } from "./cdc/index.ts";
export { type PostgresTableSinkOptions, postgresTableSink } from "./jdbc/sink.ts";
export { type PostgresLookup, postgresLookup } from "./lookup.ts";
export type {
  PostgresLookupOptions,
  PostgresOptions,
  PostgresSourceOptions,
  PostgresUpsertOptions,
} from "./options.ts";
export { postgresSink } from "./sink.ts";
export { postgresSource } from "./source.ts";
export { postgresUpsertSink } from "./upsert-sink.ts";
