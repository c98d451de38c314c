import { type Dirent, existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { MillraceError } from "../../base/errors.ts";
import type { Config } from "../../config/config.ts";
import { rememberedFolder } from "../../connectors/file-source/remembered.ts";
import { formatS3Location, isS3Location, parseS3Location } from "../../storage/s3-location.ts";

/** What DuckDB is told that it may open. */
export interface Allowance {
  directories: string[];
  files: string[];
}

/** The allowed directories, on disk and on S3, less Millrace's own state and configuration. */
export class Sandbox {
  readonly #roots: string[];
  readonly #private: string[];

  constructor(roots: readonly string[], privatePaths: readonly string[]) {
    this.#roots = roots.map(realPath);
    const folders = this.#roots.filter((root) => !isS3Location(root));
    // The state folder of any Millrace that was started in an allowed directory, too.
    this.#private = [...privatePaths, ...folders.map((root) => join(root, ".millrace"))].map(realPath);
  }

  allows(path: string): boolean {
    const real = realPath(path);
    // Some servers and proxies resolve dots in a key, and so would the path of its copy.
    if (isS3Location(real) && /[/\\]\.\.?([/\\]|$)/.test(real)) return false;
    return this.#roots.some((root) => contains(root, real)) && !this.#private.some((secret) => contains(secret, real));
  }

  isPrivate(path: string): boolean {
    const real = realPath(path);
    return this.#private.some((secret) => contains(secret, real));
  }

  /** Gives the absolute path, or the URL in its plain form. */
  check(path: string): string {
    if (isS3Location(path)) {
      const url = formatS3Location(parseS3Location(path, "The path"));
      if (this.allows(url)) return url;
      throw this.isPrivate(url) ? forbiddenPath(url) : forbiddenUrl(url);
    }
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
    for (const root of this.#roots) if (!isS3Location(root) && this.allows(root)) visit(root);
    return allowance;
  }
}

/** `privatePaths` are the JobManager's, and `config` is the worker's. */
export function sandboxOf(config: Config, privatePaths: readonly string[]): Sandbox {
  return new Sandbox(config.get("sql.allowed-directories") ?? [process.cwd()], [
    ...(config.get("sql.denied-paths") ?? []),
    ...privatePaths,
    rememberedFolder(),
  ]);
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

function forbiddenUrl(url: string): MillraceError {
  const folder = url.replace(/\/[^/]*[*?[{].*$|(?<!\/)\/[^/]*\.[^/]*$/s, "");
  return new MillraceError("SQL_FORBIDDEN", {
    message: `${url} is outside sql.allowed-directories.`,
    fix: `Add ${folder} to it where the supervisor or the command starts, as in -D sql.allowed-directories=.,${folder}`,
  });
}

function contains(folder: string, path: string): boolean {
  const slash = isS3Location(folder) ? "/" : sep;
  return path === folder || path.startsWith(folder.endsWith(slash) ? folder : folder + slash);
}

/** With links resolved, as far as the path exists. A URL gets one scheme, and loses its spare slashes. */
function realPath(path: string): string {
  if (isS3Location(path))
    return `s3://${path
      .slice(path.indexOf(":") + 1)
      .split("/")
      .filter(Boolean)
      .join("/")}`;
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
