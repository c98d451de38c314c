// The layout of a bundle's text, and what a bundle expects of its host.
import { MillraceError } from "../base/errors.ts";

// A bundle is text: HEADER and a line end; the body of an async function of PARAMETERS, which ends by passing the
// job file's exports to `deliver`; then MAP_MARK and the source map as JSON, on one line.
// It is no ES module because Node can never unload one, and a worker sees many bundles.
export const HEADER = "// millrace bundle, format 1";
export const MAP_MARK = "\n// source map: ";
export const HOST = "__millraceHost";
/** The names of those modules of a bundle that the bundler made up. */
export const NOT_A_FILE = /^host(-\w+)?:|^<(stdin|define:.*)>$/;
export const MAX_BUNDLE_BYTES = 64 * 1024 * 1024;

/** What a bundle gets from the process that evaluates it. */
export interface BundleHost {
  /** Imports the installation's further entry points, and external packages. A bundle that has any starts with it. */
  prepare(specifiers: string[], jobFolder: string): Promise<void>;
  /** Node's own modules, `millrace` from the running installation, and what was prepared. */
  module(name: string): unknown;
  /** Loads an external package for CommonJS code. */
  require(specifier: string, jobFolder: string): unknown;
  deliver(exports: Record<string, unknown>): void;
}

export function splitBundle(text: string): { code: string; map: string } {
  const mapAt = text.lastIndexOf(MAP_MARK);
  if (text.startsWith(`${HEADER}\n`) && mapAt > 0)
    return { code: text.slice(0, mapAt), map: text.slice(mapAt + MAP_MARK.length) };
  throw new MillraceError("BAD_BUNDLE", {
    message: "The job's bundle has a format that this release cannot run.",
    fix: "Submit the job with the release of Millrace that the cluster runs.",
  });
}
