// The three ways to read a file, over one folder: a job, FROM 'file' and a declared table.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { fileSource } from "../../src/connectors/file-source/index.ts";
import { folderWith, readAll } from "../../src/connectors/file-source/test-support.ts";
import { fileTable, sqlCluster } from "./support.ts";

export const HEADER = ", 'csv.ignore-first-line' = 'true'";

export async function readers(files = {}, settings = {}) {
  const { rows, cwd } = await sqlCluster(files, { "taskmanager.numberOfTaskSlots": 1, ...settings });
  const duck = await (await DuckDBInstance.create()).connect();
  const at = (name) => {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    return join(cwd, name);
  };
  return {
    rows,
    cwd,
    put: (name, content) => writeFileSync(at(name), content),
    parquet: (name, query) => duck.run(`COPY (${query}) TO '${at(name)}' (format parquet)`),
    job: (path, options?) => readAll(fileSource(path, options), { ...folderWith(), directory: cwd }),
    async table(columns, path, format, more = "", rest = "") {
      await rows(`CREATE OR REPLACE TEMPORARY TABLE t (${columns}) ${fileTable(path, format, more)}`);
      return rows(`FROM t ${rest}`);
    },
  };
}

export const refusal = (work) =>
  work.then(
    (rows) => `no error, but ${rows.length} rows`,
    ({ message, fix }) => `${message} ${fix}`,
  );
