// Gives SQL the rows of a set of files, by the decision that a job's `fileSource` goes by.
import type { DuckDBConnection, DuckDBType } from "@duckdb/node-api";
import { MillraceError } from "../../../base/errors.ts";
import type { Settings } from "../../../config/config.ts";
import { FileReader } from "../../../connectors/file-source/file-reader.ts";
import { assertFitTable, type FileSet, planFiles } from "../../../connectors/file-source/plan-files.ts";
import { s3Store } from "../../../connectors/file-source/s3-store.ts";
import { storeFor } from "../../../connectors/file-source/source.ts";
import { declaredOf } from "../../../connectors/file-source/table-rows.ts";
import { type Description, LIMITS } from "../../../formats/format.ts";
import { type LogicalType, MAX_PRECISION } from "../../../schema/types.ts";
import { isS3Location } from "../../../storage/s3-location.ts";
import { duckTypeText } from "../../syntax/data-types.ts";
import { quoteName, quoteText } from "../../syntax/quoting.ts";
import { exactCast, MISFIT, typeSql, widened } from "../exact-cast.ts";
import type { Sandbox } from "../sandbox.ts";
import type { Scratch } from "../scratch.ts";
import { columnsOf, type FileColumns, originsIn, sqlNames } from "./columns.ts";
import { Copy, copyWhole, objectNameSql } from "./copies.ts";
import { listAllowed } from "./listing.ts";
import { type FileReading, inSqlTerms } from "./reading.ts";
import type { RemoteParquet } from "./remote-parquet.ts";
import { folderValue, type PlacedFile, parquetCall, type Scan } from "./scan.ts";
import { stagedScan } from "./staging.ts";
import { fieldNames, readerSettings, textScan } from "./text-scans.ts";

export interface Surroundings {
  connection: DuckDBConnection;
  sandbox: Sandbox;
  scratch: Scratch;
  remoteParquet: RemoteParquet;
  settings: Settings;
  signal: AbortSignal;
  /** Whether rows are read. False for a query that is only checked or described. */
  withRows: boolean;
}

export interface FileTable {
  sql: string;
  /** The columns that one value has kept from being numbers, each with that value and its place. */
  strays: Map<string, string>;
}

/** Beyond this many changes of layout from one file to the next, like files are read together, out of their order. */
const MOST_RUNS = 64;
const STAGED = "staged";

/** `withFilename` adds the column `filename`, as DuckDB does for a query that asks for it. */
export async function fileTable(reading: FileReading, around: Surroundings, withFilename = false): Promise<FileTable> {
  const { path: input, options, declared } = reading;
  const { signal, settings, scratch, withRows } = around;
  const directory = process.cwd();
  const set: FileSet = {
    input,
    directory,
    store: storeFor(input, { directory, options: settings, signal }),
    reader: new FileReader(options, LIMITS),
    signal,
    typed: true,
    declared: declared && declaredOf(declared),
  };
  try {
    const listed = await listAllowed(input, set.store, around.sandbox, declared !== undefined);
    const planned = await planFiles(declared && !withRows ? [] : listed, set);
    const table = columnsOf(planned, declared);
    const files = planned.map((file) => ({ ...file, origins: originsIn(file, table) }));
    if (set.declared) assertFitTable(planned, set.declared.names);

    const scans: Scan[] = [];
    for (const [key, alike] of runsOf(files, table)) {
      const direct = alike[0].description || (key !== STAGED && (withRows || !isS3Location(input)));
      if (direct) scans.push(await directScan(alike, table, around));
      else scans.push(await stagedScan(withRows ? alike : [], { set, reading, table, scratch, withFilename }));
    }
    const strays = new Map(
      table.columns.flatMap(({ name, evidence }) => (evidence?.stray ? [[name, evidence.stray]] : [])),
    );
    const mayDiffer = files.some(({ description }) => description) && (declared !== undefined || scans.length > 1);
    const typed = mayDiffer ? await withCommonTypes(scans, table, around.connection) : scans;
    return { sql: union(typed, table, withFilename && !declared, directory), strays };
  } catch (error) {
    throw inSqlTerms(error, reading);
  }
}

/** Files that DuckDB reads itself. Of Parquet on S3, only the footers are fetched until the query's plan is known. */
async function directScan(files: PlacedFile[], table: FileColumns, around: Surroundings): Promise<Scan> {
  const { settings, signal, scratch, remoteParquet } = around;
  const [first] = files;
  const objects = files.map(({ file }) => file);
  const scanAt = (paths: string[], prefix = "c"): Scan =>
    first.description
      ? binaryScan(files, paths, prefix, table)
      : textScan(files, paths, readerSettings(first, table) as string, table);
  if (!isS3Location(first.file.path)) return scanAt(objects.map(({ path }) => path));

  const store = s3Store({ options: settings, signal });
  const named = (scan: Scan): Scan => ({ ...scan, filename: objectNameSql(scan.filename) });
  if (!first.description) return named(scanAt(await copyWhole(objects, store, scratch)));
  const copies = objects.map((object) => new Copy(object, store, scratch));
  const paths = copies.map(({ path }) => path);
  return named(scanAt(paths, await remoteParquet.add(copies, first.description.names)));
}

/** Files that one scan can read, by what they have in common. */
function runsOf(files: PlacedFile[], table: FileColumns): [key: string, files: PlacedFile[]][] {
  const keyOf = (file: PlacedFile): string => {
    const settings = file.description?.signature ?? readerSettings(file, table);
    if (settings === undefined) return STAGED;
    return JSON.stringify([settings, fieldNames(file), file.origins.map(({ folder }) => folder?.spelled[0])]);
  };
  const runs: [string, PlacedFile[]][] = [];
  const groups = new Map<string, PlacedFile[]>();
  for (const file of files) {
    const key = keyOf(file);
    if (runs.at(-1)?.[0] !== key) runs.push([key, []]);
    runs[runs.length - 1][1].push(file);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push(file);
  }
  return runs.length <= MOST_RUNS ? runs : [...groups];
}

function binaryScan(files: PlacedFile[], paths: string[], prefix: string, { columns, whole }: FileColumns): Scan {
  const [{ description, origins, file }] = files;
  const { names, tooWide, untyped } = description as Description;
  if (whole) {
    const message = `${file.name} has columns, but other files beside it have records that are no objects.`;
    throw new MillraceError("SQL_BAD_FILE", { message, fix: "Use a glob that leaves out either kind." });
  }
  const places = new Map(names.map((name, at) => [name, `${prefix}${at}`]));
  const filename = "path";
  const values = origins.map(({ key, folder }, at) => {
    if (key === undefined) return folder && folderValue(files, at, columns[at], filename);
    if (untyped.includes(key)) return undefined;
    if (!tooWide.includes(key)) return places.get(key);
    const cause = `${MISFIT}${file.name} has decimals of over ${MAX_PRECISION} digits in ${key}, which SQL would round.`;
    return `CASE WHEN ${places.get(key)} IS NOT NULL THEN error(${quoteText(`${cause}\nLeave the column out, or read it in a job.`)}) ELSE ${places.get(key)} END`;
  });
  return { from: parquetCall(paths, names, prefix), values, filename };
}

/** Casts each scan's columns to the table's types, or else to those that DuckDB finds for all of them. */
async function withCommonTypes(
  scans: Scan[],
  { columns, declared }: FileColumns,
  connection: DuckDBConnection,
): Promise<Scan[]> {
  const typesOf = async (sql: string): Promise<DuckDBType[]> => {
    const prepared = await connection.prepare(sql);
    const types = columns.map((_, at) => prepared.columnType(at));
    prepared.destroySync();
    return types;
  };
  const own: DuckDBType[][] = [];
  for (const { from, values } of scans)
    own.push(await typesOf(`SELECT ${values.map((value) => value ?? "NULL")} FROM ${from}`));
  const samples = scans.map(
    ({ values }, scan) => `SELECT ${values.map((value, at) => (value ? `NULL::${typeSql(own[scan][at])}` : "NULL"))}`,
  );
  const common = declared ? [] : await typesOf([...new Set(samples)].join(" UNION ALL "));
  const fix = "Correct the file or the column's type.";
  return scans.map(({ values, ...scan }, index) => ({
    ...scan,
    values: values.map((value, at) => {
      const { name, type } = columns[at];
      if (!declared)
        return value ? widened(value, own[index][at], common[at], name, scan.filename) : `NULL::${typeSql(common[at])}`;
      return exactCast(value ?? "NULL", own[index][at], {
        name,
        type: type as LogicalType,
        holder: scan.filename,
        fix,
        picksFields: true,
      });
    }),
  }));
}

function union(scans: Scan[], { columns }: FileColumns, wantsFilename: boolean, directory: string): string {
  const names = sqlNames(columns.map(({ name }) => name));
  const withFilename = wantsFilename && !names.some((name) => name.toLowerCase() === "filename");
  const select = ({ values, filename }: Omit<Scan, "from">): string => {
    const list = columns.map(
      ({ type }, at) => `${values[at] ?? (type ? `NULL::${duckTypeText(type)}` : "NULL")} AS ${quoteName(names[at])}`,
    );
    const inside = quoteText(`${directory}/`);
    if (withFilename)
      list.push(
        `if(starts_with(${filename}, ${inside}), ${filename}[length(${inside}) + 1:], ${filename}) AS filename`,
      );
    return `SELECT ${list.length > 0 ? list : "NULL AS column1"}`;
  };
  if (scans.length === 0) return `${select({ values: [], filename: "NULL::VARCHAR" })} WHERE false`;
  return scans.map((scan) => `${select(scan)} FROM ${scan.from}`).join(" UNION ALL ");
}
