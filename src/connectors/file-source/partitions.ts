// Folders named `name=value` are columns of the files below them. They never replace a record's own field.
import { isAbsolute, relative } from "node:path";
import { looksLikeCode, toBoolean } from "../../formats/csv/values.ts";
import type { FolderKind } from "../../formats/format.ts";
import { isObject } from "../../schema/convert.ts";
import { addNumber, addText, type Evidence, Kind, merged, NO_VALUE, noEvidence, Trait } from "../../schema/evidence.ts";
import { inferType } from "../../schema/infer.ts";
import { isS3Location, type SchemaResult, type StandardSchema, setField } from "../kit/index.ts";
import type { Input } from "./records.ts";

/** What Hive, Spark and DuckDB call the folder of null. */
export const NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__";

export interface Folder {
  name: string;
  /** The folder's own name, ahead of its `=` and behind it. */
  spelled: [name: string, value: string];
  text: string | null;
}

/** Plain data, for a split. */
export type FolderValues = { name: string; text: string | null; kind: FolderKind }[];

/** A zero ahead of an hour makes no code of it, as it does of `007`. */
const PART_OF_A_TIME = /^(month|day|hour|minute)=\d\d$/i;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]\d+)?$/;

/** The folders that `input` names, and those below. Of two with one name, the inner counts. */
export function foldersOf(path: string, input: string, directory: string): Folder[] {
  if (!path.includes("=")) return [];
  const named = isAbsolute(input) || isS3Location(input) ? path : relative(directory, path);
  const folders = new Map<string, Folder>();
  for (const folder of named.split(/[\\/]/).slice(0, -1)) {
    const [, spelledName, value] = /^([^=]+)=(.*)$/s.exec(folder) ?? [];
    if (spelledName === undefined) continue;
    const name = unescaped(spelledName);
    const text = value === NULL_FOLDER ? null : unescaped(value);
    folders.set(name, { name, spelled: [spelledName, value], text });
  }
  return [...folders.values()];
}

/** A folder that people named may hold a bare `%`. */
function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** `kind` is what the file's writer says that the value was. */
export function evidenceOf({ name, text }: Folder, kind?: FolderKind): Evidence {
  const evidence = noEvidence();
  if (text === null) evidence.kinds = Kind.NULL;
  else if (kind === "text") Object.assign(evidence, { kinds: Kind.TEXT, longest: text.length });
  else if (text === "") evidence.kinds = Kind.EMPTY_TEXT;
  else if (NUMBER.test(text) && (!looksLikeCode(text) || PART_OF_A_TIME.test(`${name}=${text}`)))
    addNumber(evidence, text, kind === "number" ? Kind.FRACTION : undefined);
  else if (toBoolean(text) !== undefined) evidence.kinds = Kind.BOOLEAN;
  else addText(evidence, text);
  if (kind === "number" && evidence.kinds & Kind.NOT_FINITE) evidence.kinds |= Kind.FRACTION;
  return evidence;
}

/** Gives each name one kind in all files, as a column of CSV has. `said` has the kinds that a file's writer noted. */
export function typeFolders(files: { folders: Folder[]; said?: Record<string, FolderKind> }[]): FolderValues[] {
  const all = new Map<string, Evidence>();
  for (const folder of files.flatMap(({ folders }) => folders))
    all.set(folder.name, merged(all.get(folder.name) ?? noEvidence(), evidenceOf(folder)));
  const kinds = new Map([...all].map(([name, evidence]) => [name, kindOf(evidence)]));
  return files.map(({ folders, said = {} }) =>
    folders.map(({ name, text }) => ({
      name,
      text,
      kind: Object.hasOwn(said, name) ? said[name] : (kinds.get(name) as FolderKind),
    })),
  );
}

function kindOf(evidence: Evidence): FolderKind {
  if ((evidence.kinds & ~NO_VALUE) === Kind.BOOLEAN) return "boolean";
  const { type } = inferType(evidence, "text");
  return (type === "BIGINT" || type === "DOUBLE") && !(evidence.traits & Trait.UNSAFE_INTEGER) ? "number" : "text";
}

function typedValue({ text, kind }: FolderValues[number]): unknown {
  if (text === null || kind === "text") return text;
  if (text === "") return null;
  if (kind === "integer") return Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);
  return kind === "number" ? Number(text) : kind === "boolean" ? toBoolean(text) : new Date(text);
}

export function withFolderValues(input: Input, folders: FolderValues): Input {
  return {
    ...input,
    async *batches(bad) {
      for await (const batch of input.batches(bad)) {
        for (const folder of folders) {
          const [name, value] = [folder.name, typedValue(folder)];
          for (const record of batch.records)
            if (isObject(record) && !Object.hasOwn(record, name))
              setField(record, name, value instanceof Date ? new Date(value) : value);
        }
        yield batch;
      }
    },
  };
}

/** A schema is offered a folder's value, then its text, and then the record without it, as a strict one needs. */
export function schemaWithFolders(schema: StandardSchema, folders: FolderValues): StandardSchema {
  const standard = schema["~standard"];
  type Outcome = SchemaResult<unknown> | Promise<SchemaResult<unknown>>;
  const then = (outcome: Outcome, next: (result: SchemaResult<unknown>) => Outcome): Outcome =>
    outcome instanceof Promise ? outcome.then(next) : next(outcome);

  function validate(record: unknown): Outcome {
    if (!isObject(record)) return standard.validate(record);
    const added = folders.filter(({ name }) => !Object.hasOwn(record, name));
    for (const folder of added) setField(record, folder.name, typedValue(folder));
    return then(standard.validate(record), (typed) => {
      if (!typed.issues || added.length === 0) return typed;
      const refused = new Set(
        typed.issues.map(({ path: [part] = [] }) => (typeof part === "object" ? part.key : part)),
      );
      for (const { name, text } of added) if (refused.has(name)) setField(record, name, text);
      return then(standard.validate(record), (asText) => {
        if (!asText.issues) return asText;
        for (const { name } of added) delete record[name];
        const objected = added.some(({ name }) => asText.issues.some(({ path }) => path?.[0] === name));
        return objected ? asText : then(standard.validate(record), (bare) => (bare.issues ? asText : bare));
      });
    });
  }
  return { "~standard": { version: 1, validate } };
}
