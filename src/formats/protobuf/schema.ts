// Finds a message's type in .proto text, or in a file and those that it imports. protobufjs parses them.
import { readFile } from "node:fs/promises";
import { hostname } from "node:os";
import { dirname, join, resolve } from "node:path";
import { decodeText } from "../../base/decode.ts";
import { codeOf, isMillraceError, messageOf } from "../../base/errors.ts";
import { badSchema, loadPackage } from "../schema-format.ts";

export interface Message {
  name: string;
  /** Starts with a dot. */
  fullName: string;
  parent: Namespace;
  fieldsArray: Field[];
  decode(reader: Reader): Record<string, unknown>;
  encode(message: object): { finish(): Uint8Array };
}

export interface Enum {
  name: string;
  values: Record<string, number>;
  valuesById: Record<number, string | undefined>;
  _features: { enum_type?: string };
}

export interface Field {
  name: string;
  /** A scalar's name, unless there is a `resolvedType`. */
  type: string;
  resolvedType: Message | Enum | null;
  repeated: boolean;
  required: boolean;
  /** Set for a map. */
  keyType?: string;
  /** Truthy if a message tells an absent value from the default. */
  hasPresence: unknown;
  typeDefault: unknown;
  partOf: { name: string } | null;
}

interface Namespace {
  fullName: string;
  parent?: Namespace | null;
  nestedArray?: Namespace[];
}

interface Root extends Namespace {
  addJSON(nested: unknown): void;
  resolveAll(): void;
}

interface Reader {
  string(): string;
  stringVerify(): string;
}

export interface Library {
  Root: new () => Root;
  Reader: { create(bytes: Uint8Array): Reader };
  common: { get(file: string): { nested: unknown } | null };
  parse(text: string, root: Root, options: object): { imports?: string[] };
}

export interface Definition {
  message: string;
  file?: string;
  schema?: string;
  /** Throws for a file that must not be read. */
  checkPath?(path: string): void;
}

/** Options are defined in these, and options do not bear on a message's bytes. */
const ONLY_OPTIONS = /^google\/protobuf\/descriptor\.proto$/;

export function loadProtobuf(): Promise<Library> {
  return loadPackage("protobufjs", "8.8", "Protobuf");
}

export function isMessage(type: unknown): type is Message {
  return Boolean(type) && "fieldsArray" in (type as object);
}

export async function messageTypeOf(definition: Definition, directory: string): Promise<Message> {
  const library = await loadProtobuf();
  const root = new library.Root();
  const main = definition.file && resolve(directory, definition.file);
  const seen = new Set<string>();
  let place = main ?? "The schema";

  async function add(text: string): Promise<void> {
    for (const name of library.parse(text, root, { keepCase: true }).imports ?? []) {
      if (seen.has(name) || ONLY_OPTIONS.test(name)) continue;
      seen.add(name);
      const wellKnown = name.startsWith("google/protobuf/") && library.common.get(name);
      if (wellKnown) root.addJSON(wellKnown.nested);
      else if (main) await addFile(name, foldersAbove(main));
      else throw badSchema(`The schema imports ${name}.`, "Name a .proto file instead, or put all in one text.");
    }
  }

  async function addFile(name: string, folders: string[]): Promise<void> {
    if (!name.endsWith(".proto")) throw badSchema(`${name} is no .proto file.`, "Give it a name that ends so.");
    for (const path of folders.map((folder) => join(folder, name))) {
      if (seen.has(path)) return;
      definition.checkPath?.(path);
      const bytes = await readFile(path).catch((error) => {
        if (codeOf(error) === "ENOENT") return undefined;
        throw badSchema(`${path} cannot be read on ${hostname()} (${codeOf(error)}).`, "Check its permissions.");
      });
      if (!bytes) continue;
      seen.add(path);
      place = path;
      return add(decodeText(bytes, path));
    }
    const fix = "Put it on every machine that runs jobs, or give its text as the schema.";
    throw badSchema(`${join(folders[0], name)} does not exist on ${hostname()}.`, fix);
  }

  try {
    await (main ? addFile(main, [""]) : add(definition.schema as string));
    place = main ?? place;
    root.resolveAll();
  } catch (error) {
    if (isMillraceError(error)) throw error;
    throw badSchema(`${place} is not valid Protobuf: ${messageOf(error).slice(0, 300)}.`, "Correct it.");
  }
  return find(root, definition.message);
}

/** An import is relative to the root of a tree of files, which is one of these. */
function foldersAbove(path: string): string[] {
  return dirname(path) === path ? [] : [dirname(path), ...foldersAbove(dirname(path))];
}

/** Java's name for a message has its own package and perhaps an outer class, so the longest common end decides. */
function find(root: Namespace, wanted: string): Message {
  const under = (parent: Namespace): Message[] =>
    (parent.nestedArray ?? []).flatMap((child) => [...(isMessage(child) ? [child] : []), ...under(child)]);
  const all = under(root);
  const parts = wanted.split(/[.$]/).filter(Boolean);
  const exact = all.find(({ fullName }) => fullName === `.${parts.join(".")}`);
  if (exact) return exact;
  for (let from = 0; from < parts.length; from++) {
    const found = all.filter(({ fullName }) => fullName.endsWith(`.${parts.slice(from).join(".")}`));
    if (found.length === 1) return found[0];
    if (found.length > 1) break;
  }
  const names = all.map(({ fullName }) => fullName.slice(1)).filter((name) => !name.startsWith("google."));
  throw badSchema(`The schema has no one message named ${wanted}.`, `Name one of: ${names.slice(0, 20).join(", ")}.`);
}

/** The message's place among those of its package, and then among those nested in each, as Confluent's frame gives it. */
export function indexesOf(message: Message): number[] {
  const { parent } = message;
  const index = (parent.nestedArray ?? []).filter(isMessage).indexOf(message);
  return isMessage(parent) ? [...indexesOf(parent), index] : [index];
}
