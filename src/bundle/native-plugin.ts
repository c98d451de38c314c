// The bundler's plug-in that finds native addons, and says how to leave them out.
import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, sep } from "node:path";
import type { PartialMessage, Plugin } from "esbuild";
import { REQUIRED } from "./host-plugin.ts";
import { type ExternalList, findPackage, type Manifest, packageNameOf, readManifest } from "./manifests.ts";

/** These packages find an addon's file at run time, where the bundler cannot follow. */
const LOADER = /^(bindings|node-gyp-build(-optional-packages)?|(@[\w-]+\/)?node-pre-gyp|prebuild-install)$/;
const FOR_ONE_PLATFORM = /\b(linux|darwin|win32)-(x64|arm64)\b/;

/** The `detail` of the bundler's message about a native addon. */
export class NativeRemedy {
  readonly fix: string;

  constructor(fix: string) {
    this.fix = fix;
  }
}

interface Package {
  name: string;
  /** The package that the job's own code imports, and that leads here. Only that is sure to be found from the job. */
  through: string;
  manifest: Manifest;
}

/** Refuses native addons, which would work from a bundle only on the machine that built it, if at all. */
export function nativePlugin(external: ExternalList): Plugin {
  const packages = new Map<string, Package>();
  const ownerOf = (path: string): Package | undefined =>
    packages.get(path) ?? (dirname(path) === path ? undefined : ownerOf(dirname(path)));

  function refuse(culprit: Package | undefined, file: string): { errors: PartialMessage[] } {
    const list = (name: string): string =>
      `"millrace": { "external": ${JSON.stringify([...external.names, name])} } in ${external.file}`;
    if (!culprit) {
      const detail = new NativeRemedy(`Move the addon into a package, and set ${list("ITS-NAME")}.`);
      return { errors: [{ text: `${basename(file)} is or loads a native addon, which cannot be bundled`, detail }] };
    }
    const { name, through } = culprit;
    const subject = name === through ? `"${name}"` : `"${name}", which "${through}" needs,`;
    const detail = new NativeRemedy(`Set ${list(through)}, and install "${through}" wherever the job runs.`);
    return { errors: [{ text: `The package ${subject} has a native addon, which cannot be bundled`, detail }] };
  }

  return {
    name: "native-addons",
    setup(plugin) {
      plugin.onResolve({ filter: /^[^./]/, namespace: "file" }, ({ path, importer, resolveDir, kind }) => {
        const name = packageNameOf(path);
        const link = name && findPackage(name, resolveDir);
        if (!link) return undefined;
        const owner = ownerOf(importer);
        if (LOADER.test(name)) return refuse(owner, importer);

        const folder = realpathSync(link);
        const found = packages.get(folder) ?? { name, through: owner?.through ?? name, manifest: readManifest(folder) };
        if (!isNative(folder, found.manifest)) {
          // A linked workspace is the user's own code.
          if (folder.includes(`${sep}node_modules${sep}`)) packages.set(folder, found);
          return undefined;
        }
        // A package that can do without an addon, such as one for speed, gets it wherever it is installed.
        if (kind === "require-call" && owner && isOptional(name, owner.manifest)) return { path, namespace: REQUIRED };
        return refuse(found, importer);
      });
      plugin.onLoad({ filter: /\.node$/, namespace: "file" }, ({ path }) => refuse(ownerOf(path), path));
    },
  };
}

function isNative(folder: string, { dependencies, optionalDependencies }: Manifest): boolean {
  return (
    existsSync(join(folder, "binding.gyp")) ||
    Object.keys(dependencies ?? {}).some((name) => LOADER.test(name)) ||
    Object.keys(optionalDependencies ?? {}).some((name) => FOR_ONE_PLATFORM.test(name))
  );
}

function isOptional(name: string, { optionalDependencies, peerDependenciesMeta }: Manifest): boolean {
  return optionalDependencies?.[name] !== undefined || peerDependenciesMeta?.[name]?.optional === true;
}
