import { evidenceOf, type Folder } from "../../../connectors/file-source/partitions.ts";
import type { PlannedFile } from "../../../connectors/file-source/plan-files.ts";
import type { CsvLayout } from "../../../formats/csv/csv.ts";
import { declaredFields } from "../../../formats/csv/header.ts";
import { notSupported } from "../../../formats/errors.ts";
import { type Evidence, evidenceUnder, Kind, merged, noEvidence, Trait } from "../../../schema/evidence.ts";
import { inferType, type Notation } from "../../../schema/infer.ts";
import { matchNames, spellingsOf } from "../../../schema/names.ts";
import { type Column, type LogicalType, MAX_COLUMNS } from "../../../schema/types.ts";

export interface FileColumn {
  name: string;
  /** The column's type. Undefined if only binary files have it, whose types DuckDB tells. */
  type: LogicalType | undefined;
  /** The evidence of all text files and folders, unless it is declared. */
  evidence?: Evidence;
}

export interface FileColumns {
  columns: FileColumn[];
  /** Whether the one column is the record itself, since not all records are objects. */
  whole: boolean;
  declared: boolean;
}

/** Where one file has a column's values. */
export interface Origin {
  /** The name of its own field. */
  key?: string;
  /** Further spellings of that name, which JSON records may have in its place. */
  otherKeys?: string[];
  evidence?: Evidence;
  /** The folder that gives the value, for the records that lack the field. */
  folder?: Folder;
}

const LINES: Evidence = { ...noEvidence(), kinds: Kind.TEXT };

export function columnsOf(files: PlannedFile[], declared: readonly Column[] | undefined): FileColumns {
  if (declared)
    return {
      columns: declared.map(({ name, logicalType }) => ({ name, type: logicalType })),
      whole: false,
      declared: true,
    };
  const texts = files.filter(({ description }) => !description);
  const records = texts.map(({ evidence = LINES }) => evidence).reduce(merged, noEvidence());
  if (records.kinds & ~Kind.OBJECT) {
    const name = texts.every(({ format }) => format === "text") ? "line" : "json";
    return { columns: [{ name, type: inferType(records, "json"), evidence: records }], whole: true, declared: false };
  }
  const found = new Map<string, Evidence | undefined>();
  for (const file of files) for (const name of ownNames(file)) found.set(name, records.fields?.get(name));
  for (const file of files) {
    for (const folder of file.folders.filter(({ name }) => mayLack(file, name))) {
      const said = file.description?.folderKinds;
      const evidence = evidenceOf(folder, said && Object.hasOwn(said, folder.name) ? said[folder.name] : undefined);
      found.set(folder.name, merged(found.get(folder.name) ?? noEvidence(), evidence));
    }
  }
  if (found.size > MAX_COLUMNS || records.traits & Trait.MANY_FIELDS)
    throw notSupported(`A table of over ${MAX_COLUMNS} columns`, "Declare a table with the columns that you need.");
  const json = texts
    .flatMap(({ format, evidence }) => (format !== "csv" && evidence ? [evidence] : []))
    .reduce(merged, noEvidence());
  const columns = [...found].map(([name, evidence]) => ({
    name,
    evidence,
    type: evidence && inferType(evidence, notationOf(json.fields?.get(name))),
  }));
  return { columns, whole: false, declared: false };
}

/** Folders and CSV hold only text, so what they add to a column can make it text, but not JSON. */
function notationOf(inJson: Evidence | undefined): Notation {
  return inJson && ["JSON", "ARRAY", "ROW"].includes(inferType(inJson, "json").type) ? "json" : "text";
}

/** Where a file has each column's value. */
export function originsIn(file: PlannedFile, { columns, whole }: FileColumns): Origin[] {
  if (whole) return [{ evidence: file.evidence }];
  const names = columns.map(({ name }) => name);
  const find = (among: string[]): (string | undefined)[] => {
    const present = new Set(among);
    return file.declared ? matchNames(names, among) : names.map((name) => (present.has(name) ? name : undefined));
  };
  const spellings =
    file.declared && file.format !== "csv" && !file.description ? spellingsOf(names, ownNames(file)) : undefined;
  const keys =
    spellings?.map((all) => all.at(0)) ??
    (file.declared && file.format === "csv" ? declaredKeys(file) : find(ownNames(file)));
  const folders = find(file.folders.map(({ name }) => name));
  return keys.map((key, at) => ({
    key,
    otherKeys: spellings?.[at].slice(1),
    evidence: key === undefined ? undefined : evidenceUnder(spellings?.[at] ?? [key], file.evidence),
    folder: key === undefined || mayLack(file, key) ? file.folders.find(({ name }) => name === folders[at]) : undefined,
  }));
}

function declaredKeys({ declared, ranges, file }: PlannedFile): (string | undefined)[] {
  if (!declared || ranges.length === 0) return declared?.names.map(() => undefined) ?? [];
  const { names, columns, verbatim } = ranges[0].layout as CsvLayout;
  const byField = new Map(columns.map(({ field, name }) => [field, name]));
  return declaredFields(declared, names, file, verbatim).map((field) => byField.get(field));
}

function ownNames({ description, evidence }: PlannedFile): string[] {
  return description?.names ?? [...(evidence?.fields?.keys() ?? [])];
}

/** Evidence does not tell a JSON record's null from its lack of the field. */
function mayLack(file: PlannedFile, name: string): boolean {
  if (file.description) return !file.description.names.includes(name);
  const own = file.evidence?.fields?.get(name);
  return !own || (file.format !== "csv" && (own.kinds & Kind.NULL) !== 0);
}

/** SQL cannot tell names apart by their case, nor have an empty one. */
export function sqlNames(names: string[]): string[] {
  const taken = new Set<string>();
  const all = new Set(names.map((name) => name.toLowerCase()));
  return names.map((own, at) => {
    const base = own.replaceAll("\0", "") || `column${at + 1}`;
    let name = base;
    for (let count = 1; taken.has(name.toLowerCase()) || (name !== own && all.has(name.toLowerCase())); count++)
      name = `${base}_${count}`;
    taken.add(name.toLowerCase());
    return name;
  });
}
