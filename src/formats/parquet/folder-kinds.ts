// The note in a footer that gives the kinds of the fields which the file's writer left to its partition folders.
import type { KeyValue } from "hyparquet";
import type { FolderKind } from "../format.ts";

const KEY = "millrace.folders";
const VERSION = 1;
const KINDS: unknown[] = ["text", "number", "integer", "boolean", "time"] satisfies FolderKind[];

export function noteOf(kinds: [name: string, kind: FolderKind][]): KeyValue[] | undefined {
  if (kinds.length === 0) return undefined;
  return [{ key: KEY, value: JSON.stringify({ version: VERSION, kinds: Object.fromEntries(kinds) }) }];
}

/** Without a note that this release understands, the folders are typed by their looks, as any other writer's are. */
export function folderKindsIn(notes: KeyValue[] = []): Record<string, FolderKind> | undefined {
  try {
    const { version, kinds } = JSON.parse(notes.find(({ key }) => key === KEY)?.value ?? "{}");
    return version === VERSION && Object.values(kinds).every((kind) => KINDS.includes(kind)) ? kinds : undefined;
  } catch {
    return undefined;
  }
}
