// Prepares the calls that are left to DuckDB's own readers: objects on S3 are fetched, and folders replace no column.
import { s3Store } from "../../../connectors/file-source/s3-store.ts";
import { isS3Location } from "../../../storage/s3-location.ts";
import type { Edit } from "../../syntax/edits.ts";
import { quoteText } from "../../syntax/quoting.ts";
import { sqlError } from "../errors.ts";
import { assertWhole } from "../packed-files.ts";
import { copyWhole, objectNameSql } from "./copies.ts";
import type { Surroundings } from "./file-tables.ts";
import { listAllowed } from "./listing.ts";
import { inSqlTerms } from "./reading.ts";
import type { ReaderCall } from "./references.ts";
import { literalPath } from "./scan.ts";

/** `text` is the statement that holds the call. */
export async function callEdits(call: ReaderCall, text: string, around: Surroundings): Promise<Edit[]> {
  const { start, end, argument, paths, defaults, name } = call;
  const remote = paths.some(isS3Location);
  const local: string[][] = [];
  for (const path of paths) local.push(isS3Location(path) ? await fetched(path, around) : [path]);
  const quoted = local.flat().map(quoteText);
  const copies = quoted.length === 1 ? quoted[0] : `[${quoted}]`;
  const list = remote ? copies : text.slice(argument.start, argument.end);
  const unclosed = `${name}(${list}${text.slice(argument.end, end - 1)}${defaults}`;
  const keepsColumns = call.guessesFolders && (await foldersReplaceColumns(list, unclosed, around));
  const named = remote && call.withFilename;
  const added = `${defaults}${keepsColumns ? ", hive_partitioning = false" : ""}`;
  const edits: Edit[] = [{ start: end - 1, end, text: `${added})${named ? ")" : ""}` }];
  if (remote) edits.push({ ...argument, text: list });
  if (named)
    edits.push({ start, end: start, text: `(SELECT * REPLACE (${objectNameSql("filename")} AS filename) FROM ` });
  return edits;
}

async function fetched(path: string, { settings, signal, sandbox, scratch }: Surroundings): Promise<string[]> {
  const store = s3Store({ options: settings, signal });
  try {
    const copies = await copyWhole(await listAllowed(path, store, sandbox), store, scratch);
    await assertWhole(copies);
    return copies.map(literalPath);
  } catch (error) {
    throw inSqlTerms(error, { path, options: {} });
  }
}

/** An error here is one that the statement itself would meet. */
async function foldersReplaceColumns(
  list: string,
  unclosed: string,
  { connection, sandbox }: Surroundings,
): Promise<boolean> {
  if (!/[=*?[]/.test(list)) return false;
  const firstColumn = (sql: string): Promise<string[]> =>
    connection.runAndReadAll(sql).then(
      (result) => result.getRows().map(([value]) => String(value).toLowerCase()),
      (error: unknown) => Promise.reject(sqlError(error, sandbox)),
    );
  const folders = await firstColumn(
    String.raw`SELECT DISTINCT unnest(regexp_extract_all(file, '([^/\\=]+)=[^/\\]*[/\\]', 1)) FROM glob(${list})`,
  );
  if (folders.length === 0) return false;
  const columns = await firstColumn(`DESCRIBE FROM ${unclosed}, hive_partitioning = false)`);
  return columns.some((column) => folders.includes(column));
}
