import { DuckDBInstance } from "@duckdb/node-api";
import { ignore } from "../../base/deferred.ts";
import { DEFAULT_CATALOG } from "../../protocol/sql.ts";
import { quoteText } from "../syntax/quoting.ts";
import type { QueryConnection } from "./query-host.ts";
import type { Allowance } from "./sandbox.ts";
import type { Scratch } from "./scratch.ts";

let warm: { key: string; instance: Promise<DuckDBInstance> } | undefined;

/** A connection of its own for one query. */
export async function connect(allowance: Allowance, memoryBytes: number, scratch: Scratch): Promise<QueryConnection> {
  const connection = await (await warmInstance(allowance, memoryBytes, scratch)).connect();
  return { connection, catalog: DEFAULT_CATALOG, close: () => connection.closeSync() };
}

/** The instance stays warm for as long as its limits stay the same. */
export function warmInstance(allowance: Allowance, memoryBytes: number, scratch: Scratch): Promise<DuckDBInstance> {
  const key = JSON.stringify([allowance, memoryBytes, scratch.folder, scratch.limitBytes]);
  if (warm?.key !== key) {
    discardInstance();
    warm = { key, instance: openInstance(allowance, memoryBytes, scratch) };
    warm.instance.catch(discardInstance);
  }
  return warm.instance;
}

export function discardInstance(): void {
  warm?.instance.then((instance) => instance.closeSync(), ignore);
  warm = undefined;
}

export async function openInstance(
  { directories, files }: Allowance,
  memoryBytes: number,
  scratch: Pick<Scratch, "folder" | "limitBytes">,
): Promise<DuckDBInstance> {
  const instance = await DuckDBInstance.create(":memory:", {
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
    allow_community_extensions: "false",
    allow_persistent_secrets: "false",
    memory_limit: `${memoryBytes}B`,
    temp_directory: scratch.folder,
  });
  const list = (paths: string[]): string => `[${paths.map(quoteText)}]::VARCHAR[]`;
  const connection = await instance.connect();
  // With type_pushdown, a cast of a CSV column would read the file's text as the new type, and skip the column's own.
  // statistics_propagation drops a LIMIT that exceeds the rows read, though grouping sets can give more rows than those.
  // Given among the options above, max_temp_directory_size would be reported but not enforced.
  await connection.run(`
    SET max_temp_directory_size = '${scratch.limitBytes}B';
    ATTACH ':memory:' AS ${DEFAULT_CATALOG};
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL errors_as_json = true;
    SET GLOBAL disabled_optimizers = 'type_pushdown,statistics_propagation';
    SET allowed_directories = ${list([...directories, scratch.folder].filter(Boolean))};
    SET allowed_paths = ${list(files)};
    SET allowed_configs = ['TimeZone'];
    SET enable_external_file_cache = false;
    SET enable_external_access = false;
    SET lock_configuration = true;`);
  connection.closeSync();
  return instance;
}
