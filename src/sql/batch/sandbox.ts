import { type Dirent, existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { MillraceError } from "../../base/errors.ts";

/** What DuckDB is told that it may open. */
export interface Allowance {
  directories: string[];
  files: string[];
}

/** The allowed directories, less Millrace's own state and configuration. */
export class Sandbox {
  readonly #roots: string[];
  readonly #private: string[];

  constructor(roots: readonly string[], privatePaths: readonly string[]) {
    this.#roots = roots.map(realPath);
    // The state folder of any Millrace that was started in an allowed directory, too.
    this.#private = [...privatePaths, ...this.#roots.map((root) => join(root, ".millrace"))].map(realPath);
  }

  allows(path: string): boolean {
    const real = realPath(path);
    return this.#roots.some((root) => contains(root, real)) && !this.#private.some((secret) => contains(secret, real));
  }

  isPrivate(path: string): boolean {
    const real = realPath(path);
    return this.#private.some((secret) => contains(secret, real));
  }

  /** Gives the absolute path. */
  check(path: string): string {
    if (this.allows(path)) return resolve(path);
    throw forbiddenPath(path);
  }

  /**
   * DuckDB can allow a directory, but not all of it save one entry. So a directory with something private in it is
   * allowed entry by entry, along with those of the query's `patterns` that look no deeper than into that directory.
   */
  allowance(patterns: readonly string[]): Allowance {
    const allowance: Allowance = { directories: [], files: [] };
    const secrets = this.#private.filter((path) => existsSync(path));
    const visit = (folder: string): void => {
      if (!secrets.some((secret) => contains(folder, secret))) return void allowance.directories.push(folder);
      for (const entry of entriesOf(folder)) {
        const path = join(folder, entry.name);
        // A link needs no entry of its own: DuckDB follows it, and judges where it leads.
        if (this.#private.includes(path) || entry.isSymbolicLink()) continue;
        if (entry.isDirectory()) visit(path);
        else allowance.files.push(path);
      }
      const here = patterns.filter(
        (pattern) => isPattern(basename(pattern)) && !pattern.includes("**") && realPath(dirname(pattern)) === folder,
      );
      allowance.files.push(...here.map((pattern) => join(folder, basename(pattern))));
    };
    for (const root of this.#roots) if (this.allows(root)) visit(root);
    return allowance;
  }
}

export function isPattern(path: string): boolean {
  return /[*?[]/.test(path);
}

export function forbiddenPath(path: string): MillraceError {
  return new MillraceError("SQL_FORBIDDEN", {
    message: `${path} is outside sql.allowed-directories, or is Millrace's own state or configuration.`,
    fix: "Move the file, or add its folder to sql.allowed-directories where the supervisor starts.",
  });
}

function contains(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** A path with links resolved, as far as the path exists. */
function realPath(path: string): string {
  const absolute = resolve(path);
  try {
    return realpathSync.native(absolute);
  } catch {
    return dirname(absolute) === absolute ? absolute : join(realPath(dirname(absolute)), basename(absolute));
  }
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    return [];
  }
}
