// The one decision about a set of files, for jobs and SQL alike: their formats, dialects, folders and columns.
import type { CsvLayout } from "../../formats/csv/csv.ts";
import { declaredFields } from "../../formats/csv/header.ts";
import { ambiguous } from "../../formats/errors.ts";
import type { Declared, Description, Planning, Survey } from "../../formats/format.ts";
import { FORMAT_NAMES, type FormatName, isTextFormat } from "../../formats/registry.ts";
import { foldName, matchNames } from "../../schema/names.ts";
import { badTable, show } from "../kit/index.ts";
import { binaryInput, type FileReader } from "./file-reader.ts";
import { describeFile, type InputFile, isSeekable } from "./input-file.ts";
import { type Folder, foldersOf } from "./partitions.ts";
import { remembered } from "./remembered.ts";
import type { Seen, Store } from "./store.ts";

interface Learned extends Omit<Survey, "evidence">, Partial<Pick<Survey, "evidence">> {
  file: InputFile;
  format: FormatName;
  /** The description of a binary format's file. */
  description?: Description;
  notes: string[];
}

export interface PlannedFile extends Learned {
  folders: Folder[];
  declared?: Declared;
}

export interface FileSet {
  /** A file, a folder or a glob, and where a relative one starts. */
  input: string;
  directory: string;
  store: Store;
  reader: FileReader;
  signal: AbortSignal;
  /** Whether every column's type is wanted, which takes a pass over JSON too. */
  typed?: boolean;
  /** Whether each file of text is one range. */
  whole?: boolean;
  declared?: Omit<Declared, "inFolders">;
}

/** Files are taken several at once, so that the waits for many small ones overlap. */
const FILES_AT_ONCE = 8;

/** Leaves out empty files. */
export async function planFiles(listed: Seen[], set: FileSet): Promise<PlannedFile[]> {
  const planned: PlannedFile[] = [];
  const files = listed.filter(({ size }) => size > 0);
  for (let from = 0; from < files.length; from += FILES_AT_ONCE) {
    // All of them end before the first error is raised, which is then the first file's.
    for (const outcome of await Promise.allSettled(
      files.slice(from, from + FILES_AT_ONCE).map((file) => planFile(file, set)),
    )) {
      if (outcome.status === "rejected") throw outcome.reason;
      planned.push(outcome.value);
    }
  }
  for (const name of FORMAT_NAMES) {
    const own = planned.filter(({ format }) => format === name);
    const format = own.length > 0 && set.reader.format(name);
    if (format && isTextFormat(format)) format.reconcile?.(own);
  }
  return planned;
}

export function assertFitTable(files: PlannedFile[], names: readonly string[]): void {
  assertDeclaredExist(files, names);
  assertHeadersAgree(files, names);
}

/** A header that lacks a name which other headers have shows another column, and not another name for it. */
function assertHeadersAgree(files: PlannedFile[], names: readonly string[]): void {
  const headers = files.flatMap(({ format, ranges, declared, file }) => {
    const layout = format === "csv" ? (ranges[0]?.layout as CsvLayout | undefined) : undefined;
    // An INSERT writes the table's names, whatever those of the files beside it.
    if (!layout || layout.verbatim || !declared) return [];
    return {
      file,
      own: declaredFields(declared, layout.names, file).map((field): string | undefined => layout.names[field]),
    };
  });
  for (const [at, name] of names.entries()) {
    const having = headers.filter(({ own }) => own[at] !== undefined);
    const isNamed = ({ own }: (typeof headers)[number]): boolean => foldName(own[at] as string) === foldName(name);
    const [named, placed] = [having.find(isNamed), having.find((header) => !isNamed(header))];
    if (!named || !placed) continue;
    throw ambiguous(
      `The header of ${placed.file.name} has ${show(placed.own[at])} in place of ${show(name)}, which ${named.file.name} has.`,
      "If the two are one column, give it one name. Otherwise query the path with FROM, which keeps both.",
    );
  }
}

/** Files may differ in their columns, but one that no file has is a mistake in the table. */
function assertDeclaredExist(files: PlannedFile[], names: readonly string[]): void {
  if (!files[0]?.description) return;
  const found = files.map(({ description, declared }) =>
    matchNames(names, description?.names ?? []).map((name, at) => name !== undefined || declared?.inFolders[at]),
  );
  const missing = names.find((_, at) => !found.some((has) => has[at]));
  if (missing === undefined) return;
  throw badTable(
    `A table declares the column "${missing}", which none of its Parquet files has.`,
    "Correct or remove it.",
  );
}

async function planFile(listed: Seen, set: FileSet): Promise<PlannedFile> {
  const { options, limits } = set.reader;
  const folders = foldersOf(listed.path, set.input, set.directory);
  const inFolders = matchNames(
    set.declared?.names ?? [],
    folders.map(({ name }) => name),
  ).map((name) => name !== undefined);
  const declared = set.declared && { ...set.declared, inFolders };
  const question = [{ ...options, schema: undefined, onBadRecord: undefined }, limits, set.typed, declared, set.whole];
  const learned = await remembered(listed, question, () => learn(listed, set, declared));
  return { ...learned, folders, declared };
}

async function learn(
  listed: Seen,
  { store, reader, signal, typed, whole }: FileSet,
  declared?: Declared,
): Promise<Learned> {
  const handle = await store.open(listed);
  try {
    let padded = false;
    const onPadding = (): void => {
      padded = true;
    };
    const file = await describeFile(listed, handle, reader.options.encoding);
    const open = { file, handle, signal, onPadding };
    const name = await reader.formatOf(open, file.path, declared !== undefined);
    const format = reader.format(name);
    const known = { file, format: name, notes: [] as string[] };
    if (!isTextFormat(format)) {
      const input = binaryInput(open);
      return { ...known, ranges: await format.plan(input), description: await format.describe(input) };
    }
    const how: Partial<Planning> = {
      declared,
      note: (text) => known.notes.push(text),
      splitBytes: isSeekable(file) && !whole ? reader.limits.splitBytes : Number.POSITIVE_INFINITY,
    };
    const { survey } = format;
    if (!typed || !survey) return { ...known, ranges: await reader.plan(open, name, how) };
    const found = await reader.withText(open, (planning) => survey({ ...planning, ...how }));
    return { ...known, ...found, regular: padded ? undefined : found.regular };
  } finally {
    await handle.close();
  }
}
