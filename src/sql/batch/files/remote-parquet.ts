// Fetches those columns and row groups of Parquet on S3 that a statement reads. DuckDB's own plan and pruning decide.
import type { DuckDBConnection, DuckDBPreparedStatement, DuckDBResult } from "@duckdb/node-api";
import { inLanes } from "../../../base/lanes.ts";
import { quoteText } from "../../syntax/quoting.ts";
import { type Copy, REQUESTS_AT_ONCE } from "./copies.ts";
import { type PlannedScan, plannedScans } from "./planned-scans.ts";
import { parquetCall } from "./scan.ts";
import {
  type Chunk,
  fetchChunks,
  isMiss,
  missingBytes,
  type RowGroup,
  type SparseFile,
  sparseFile,
} from "./sparse-parquet.ts";

/** The files of one call of `read_parquet`. */
interface Source {
  /** Starts the aliases of its columns, since a plan names no files. */
  prefix: string;
  names: readonly string[];
  files: SparseFile[];
}

export interface Execution {
  connection: DuckDBConnection;
  signal: AbortSignal;
  /** Prepares SQL, with the statement's parameters. */
  bound(sql: string): Promise<DuckDBPreparedStatement>;
  /** Ends the transaction, which an error may have spoilt, does `work`, and declares the statement's tables again. */
  afresh(work: () => Promise<void>): Promise<void>;
}

/** Less than this is fetched sooner than it is ruled out. */
const PROBED_FROM_BYTES = 64 * 1024;
/** How many times more row groups each further try of a LIMIT gets. */
const GROWTH = 2;

export class RemoteParquet {
  readonly #sources: Source[] = [];

  get isUsed(): boolean {
    return this.#sources.some(({ files }) => files.some(({ groups }) => groups.length > 0));
  }

  /** Fetches the footers of files that all have the columns `names`. Resolves to the prefix for their aliases. */
  async add(copies: Copy[], names: readonly string[]): Promise<string> {
    const files: SparseFile[] = [];
    await inLanes([...copies.keys()], REQUESTS_AT_ONCE, async (at) => {
      files[at] = await sparseFile(copies[at]);
    });
    const prefix = `remote${this.#sources.length}_`;
    this.#sources.push({ prefix, names, files });
    return prefix;
  }

  /** Starts a statement, with as much fetched as it needs. */
  async run(sql: string, execution: Execution): Promise<DuckDBResult> {
    const { bound, afresh } = execution;
    const [, explain, analyze, statement] = /^(EXPLAIN (ANALYZE )?)?(.*)$/s.exec(sql) as RegExpExecArray;
    if (explain && !analyze) return (await bound(sql)).stream();
    // A statement that cannot be planned gives its own error below.
    const plan = await bound(`EXPLAIN (FORMAT json) ${statement}`)
      .then((prepared) => prepared.runAndReadAll())
      .then((result) => result.getRows()[0][1] as string)
      .catch(() => "[]");
    const needed: Chunk[][] = [];
    const upToLimit: Chunk[][] = [];
    await afresh(async () => {
      for (const scan of plannedScans(plan))
        for (const source of this.#sources)
          for (const chunks of await chunksRead(scan, source, execution))
            (scan.limited ? upToLimit : needed).push(chunks);
      await fetchChunks([...needed, ...upToLimit.splice(0, 1)].flat());
    });
    for (let count = 1; ; count *= GROWTH) {
      try {
        const prepared = await bound(sql);
        // No row may leave while a miss is still to be expected.
        return await (upToLimit.length > 0 ? prepared.run() : started(prepared));
      } catch (error) {
        const more = upToLimit.length > 0 ? upToLimit.splice(0, count).flat() : this.#allChunks();
        if (!isMiss(error) || (upToLimit.length === 0 && missingBytes(this.#allChunks()) === 0)) throw error;
        await afresh(() => fetchChunks(more));
      }
    }
  }

  #allChunks(): Chunk[] {
    return this.#sources.flatMap(({ files }) => files.flatMap(({ groups }) => groups.flatMap(({ chunks }) => chunks)));
  }
}

/** A stream does no work until its first chunk is asked for, and a miss can be made good only before that has left. */
async function started(prepared: DuckDBPreparedStatement): Promise<DuckDBResult> {
  const result = await prepared.stream();
  const ahead = await result.fetchChunk().catch((error: unknown) => {
    result.closeSync();
    throw error;
  });
  const fetchNext = result.fetchChunk.bind(result);
  result.fetchChunk = async () => {
    result.fetchChunk = fetchNext;
    return ahead;
  };
  return result;
}

/** By row group, in the order of the scan. */
async function chunksRead(scan: PlannedScan, source: Source, { connection, signal }: Execution): Promise<Chunk[][]> {
  const { prefix, names, files } = source;
  const columns = new Set(names.filter((_, at) => scan.words.has(`${prefix}${at}`)));
  if (columns.size === 0) return [];
  const chunksOf = (group: RowGroup): Chunk[] => group.chunks.filter(({ column }) => columns.has(column));
  /** Undefined if it fails. */
  const ask = async (sql: string): Promise<unknown[] | undefined> => {
    signal.throwIfAborted();
    return connection.runAndReadAll(sql).then(
      (result) => result.getRows().flat(),
      () => undefined,
    );
  };
  // Over a single file DuckDB draws more conclusions from statistics than it would in the real scan.
  const from = ({ path }: SparseFile): string => parquetCall(files.length > 1 ? [path, path] : [path], names, prefix);

  let kept = files;
  for (const filter of scan.fileFilters) {
    const paths = await ask(
      `SELECT path FROM unnest([${kept.map(({ path }) => quoteText(path))}]) files(path) WHERE ${filter}`,
    );
    const passed = new Set(paths);
    if (paths) kept = kept.filter(({ path }) => passed.has(path));
  }
  const filters: string[] = [];
  for (const filter of scan.filters)
    if (await ask(`SELECT 1 FROM ${from(files[0])} WHERE (${filter}) LIMIT 0`)) filters.push(`(${filter})`);

  // Over row groups that statistics rule out, the filter finds nothing. Over others it finds a row, or fails on zeros.
  const survivors = async (file: SparseFile, groups: RowGroup[]): Promise<RowGroup[]> => {
    if (filters.length === 0 || missingBytes(groups.flatMap(chunksOf)) < PROBED_FROM_BYTES) return groups;
    const rows = `file_row_number >= ${groups[0].firstRow} AND file_row_number < ${groups[groups.length - 1].endRow}`;
    if ((await ask(`SELECT 1 FROM ${from(file)} WHERE ${filters.join(" AND ")} AND ${rows} LIMIT 1`))?.length === 0)
      return [];
    if (groups.length === 1) return groups;
    const half = groups.length >> 1;
    return [...(await survivors(file, groups.slice(0, half))), ...(await survivors(file, groups.slice(half)))];
  };
  const read: Chunk[][] = [];
  for (const file of kept) for (const group of await survivors(file, file.groups)) read.push(chunksOf(group));
  return read;
}
