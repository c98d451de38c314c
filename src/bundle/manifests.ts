// Finds packages, and reads what their package.json says.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { decodeText } from "../base/decode.ts";
import { MillraceError, messageOf } from "../base/errors.ts";
import { show } from "../base/show.ts";

export interface Manifest {
  millrace?: { external?: unknown };
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
  peerDependenciesMeta?: Record<string, { optional?: boolean }>;
}

/** The packages that a job leaves out of its bundle, and the package.json that lists them, or would. */
export interface ExternalList {
  file: string;
  names: readonly string[];
}

const PACKAGE_NAME = /^(@[\w~-][\w.~-]*\/)?[\w~-][\w.~-]*(?=\/|$)/;

/** The `@scope/name` of `@scope/name/file.js`. Undefined for a path. */
export function packageNameOf(specifier: string): string | undefined {
  return PACKAGE_NAME.exec(specifier)?.[0];
}

/** The folder of the package that a file in `folder` gets by that name. */
export function findPackage(name: string, folder: string): string | undefined {
  return findAbove(folder, join("node_modules", name));
}

export function readManifest(folder: string): Manifest {
  const file = join(folder, "package.json");
  try {
    // Only names in ASCII are read, so a stray byte in a dependency's description must not fail the job.
    return (existsSync(file) && JSON.parse(decodeText(readFileSync(file), file, "latin1"))) || {};
  } catch (error) {
    throw new MillraceError("BAD_PACKAGE_JSON", {
      message: `${file} cannot be read: ${messageOf(error)}`,
      fix: "Correct it and run again.",
    });
  }
}

export function externalListFor(jobFolder: string): ExternalList {
  const file = findAbove(jobFolder, "package.json") ?? join(jobFolder, "package.json");
  const { millrace = {} } = readManifest(dirname(file));
  const isSection = typeof millrace === "object" && millrace && Object.keys(millrace).every((k) => k === "external");
  const names = isSection ? (millrace.external ?? []) : undefined;
  if (Array.isArray(names) && names.every((name) => typeof name === "string" && packageNameOf(name) === name))
    return { file, names };
  throw new MillraceError("BAD_PACKAGE_JSON", {
    message: `"millrace" in ${file} is ${show(millrace)}.`,
    fix: 'List whole packages by name: "millrace": { "external": ["lmdb"] }',
  });
}

function findAbove(folder: string, path: string): string | undefined {
  if (existsSync(join(folder, path))) return join(folder, path);
  return dirname(folder) === folder ? undefined : findAbove(dirname(folder), path);
}
