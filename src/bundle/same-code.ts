// Tells whether two bundles hold the same code. Their texts differ by the folder and the release that built them.
import { createHash } from "node:crypto";
import { HOST, NOT_A_FILE, splitBundle } from "./format.ts";

interface BundleMap {
  sources: string[];
  sourcesContent: (string | null)[];
  /** The `digestOf` the files that went into the bundle. The first release's bundles lack it. */
  x_millrace_digest?: string;
}

/** A hash of the contents of some files, whatever line ends they were checked out with. */
export function digestOf(contents: readonly string[]): string {
  const hash = createHash("sha256");
  for (const content of contents) hash.update(JSON.stringify(content.replaceAll("\r\n", "\n")));
  return hash.digest("hex");
}

export function codeDigest(bundle: string): string | undefined {
  return (JSON.parse(splitBundle(bundle).map) as BundleMap).x_millrace_digest;
}

export function isSameCode(stored: string, built: string): boolean {
  const digest = codeDigest(stored);
  return digest === undefined ? outline(stored) === outline(built) : digest === codeDigest(built);
}

/**
 * What is compared of a bundle without a digest: the user's own files, and all generated code, which covers packages,
 * less its paths.
 */
function outline(bundle: string): string {
  const { code, map } = splitBundle(bundle);
  const { sources, sourcesContent }: BundleMap = JSON.parse(map);
  const own = sources.flatMap((name, at) => (NOT_A_FILE.test(name) ? [] : (sourcesContent[at] ?? [])));
  const generated = code
    .replace(new RegExp(`var \\{[^}]*\\} = ${HOST}\\.module\\(`, "g"), "")
    .replace(/^\s*\/\/.*$/gm, "")
    .replace(/"[^"\n]*(\/|\.[cm]?[jt]s(on)?)[^"\n]*"/g, '""')
    // The bundler numbers a name that another file has too, and a later release of Millrace exports more names.
    .replace(/\b([a-z_$][\w$]*?)\d+\b/gi, "$1")
    .replace(/\b(\w+): \1\b/g, "$1");
  return digestOf([...own, generated]);
}
