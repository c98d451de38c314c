// Supplies the modules that a bundle leaves out, when it is evaluated.
import { createRequire, isBuiltin, Module } from "node:module";
import { hostname } from "node:os";
import { join } from "node:path";
import { MillraceError, messageOf } from "../base/errors.ts";
import * as millrace from "../index.ts";
import { ENTRY_POINTS, importEntryPoint } from "./entry-points.ts";
import type { BundleHost } from "./format.ts";
import { findPackage, packageNameOf } from "./manifests.ts";

const ownRequire = createRequire(import.meta.url);

/** Gives one evaluation of a bundle the modules that are not in it. */
export function hostModules(): Omit<BundleHost, "deliver"> {
  const imported = new Map<string, () => unknown>([["millrace", () => millrace]]);
  return {
    async prepare(specifiers, jobFolder) {
      for (const specifier of specifiers) {
        // A failure waits for the import itself, which the job may guard, or reach only on workers.
        const outcome = await importModule(specifier, jobFolder).then(
          (module) => () => module,
          (error) => () => {
            throw error;
          },
        );
        imported.set(specifier, outcome);
      }
    },
    async script(plan) {
      const [{ scriptJob }, { decodePlan }] = await Promise.all([
        import("../sql/script/script-job.ts"),
        import("../sql/script/script-plan.ts"),
      ]);
      return scriptJob(decodePlan(plan));
    },
    module: (name) => (isBuiltin(name) ? ownRequire(name) : imported.get(name)?.()),
    require(specifier, jobFolder) {
      const importer = importerOf(specifier, jobFolder);
      try {
        return createRequire(importer)(specifier);
      } catch (error) {
        throw doesNotLoad(specifier, error);
      }
    },
  };
}

async function importModule(specifier: string, jobFolder: string): Promise<object> {
  if (ENTRY_POINTS.includes(specifier)) return importEntryPoint(specifier);
  if (packageNameOf(specifier) === "millrace") {
    throw new MillraceError("BAD_BUNDLE", {
      message: `The job imports "${specifier}", which the release of Millrace on ${hostname()} lacks.`,
      fix: "Submit the job with the release of Millrace that the cluster runs.",
    });
  }
  const module = await importFrom(importerOf(specifier, jobFolder), specifier).catch((error) => {
    throw doesNotLoad(specifier, error);
  });
  // Node finds a CommonJS module's names by reading its source, which does not show those of an addon.
  return { ...Object(module.default), ...module };
}

/** Node has no stable call that resolves an `import` on behalf of another file, so a module is made in its place. */
function importFrom(importer: string, specifier: string): Promise<Record<string, unknown>> {
  const module = new Module(importer) as Module & { _compile(code: string, filename: string): void };
  module._compile("module.exports = (specifier) => import(specifier);", importer);
  return module.exports(specifier);
}

/** A file name from which the package can be reached. A worker starts in its supervisor's folder. */
function importerOf(specifier: string, jobFolder: string): string {
  const name = packageNameOf(specifier) as string;
  const folders = [...new Set([jobFolder, process.cwd()])];
  const folder = folders.find((each) => findPackage(name, each));
  if (folder) return join(folder, "job.cjs");
  throw new MillraceError("PACKAGE_NOT_FOUND", {
    message: `The external package "${name}" is not installed on ${hostname()}, in or above ${folders.join(" or ")}.`,
    fix: `Run "npm install ${name}" beside the job file, or in the folder where each supervisor starts.`,
  });
}

function doesNotLoad(specifier: string, error: unknown): MillraceError {
  return new MillraceError("PACKAGE_DOES_NOT_LOAD", {
    message: `The external package "${specifier}" does not load on ${hostname()}: ${messageOf(error)}`,
    fix: "Check the import's path, and install the package on that machine, with the Node that runs Millrace.",
  });
}
