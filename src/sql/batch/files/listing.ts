// Lists what a path stands for, as far as a query may read it.
import { extname } from "node:path";
import { codeOf } from "../../../base/errors.ts";
import { expandBraces, isGlob } from "../../../connectors/file-source/glob.ts";
import type { Seen, Store } from "../../../connectors/file-source/store.ts";
import { isS3Location } from "../../../storage/s3-location.ts";
import { forbiddenPath, type Sandbox } from "../sandbox.ts";

export async function listAllowed(input: string, store: Store, sandbox: Sandbox, declared = false): Promise<Seen[]> {
  for (const choice of expandBraces(input)) sandbox.check(choice);
  const files = await store.list(input, false).catch((error: unknown) => {
    // A table's folder is made by its first INSERT.
    if (codeOf(error) === "INPUT_NOT_FOUND" && declared && !isGlob(input) && extname(input) === "") return [];
    throw error;
  });
  return onlyAllowed(files, input, sandbox);
}

/** Leaves out private files, and refuses any other that a query may not read. */
export function onlyAllowed(files: Seen[], input: string, sandbox: Sandbox): Seen[] {
  const open = files.filter(({ path }) => !sandbox.isPrivate(path));
  if (open.every(({ path }) => sandbox.allows(path))) return open;
  // The error does not name the file, whose name is as private as its rows.
  throw forbiddenPath(
    isS3Location(input) ? `An object that ${input} matches` : `A link in ${input} leads to a file that`,
  );
}
