// The entry points of Millrace, which a bundle imports and does not contain.
import { createRequire } from "node:module";
import * as millrace from "../index.ts";

const manifest: { exports: Record<string, unknown> } = createRequire(import.meta.url)("../../package.json");

/** What a job gets from the running installation, such as `millrace/client`. */
export const ENTRY_POINTS: readonly string[] = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => `millrace${path.slice(1)}`);

/** Node resolves a package's own name through its `exports`, wherever it is installed. */
export async function importEntryPoint(name: string): Promise<object> {
  return name === "millrace" ? millrace : import(name);
}

export async function entryPointOf(exported: string): Promise<string | undefined> {
  for (const name of ENTRY_POINTS) if (exported in (await importEntryPoint(name))) return name;
  return undefined;
}
