// The bundler's plug-in that leaves out Millrace, Node's modules and external packages.
import { isBuiltin } from "node:module";
import type { Plugin } from "esbuild";
import { ENTRY_POINTS, importEntryPoint } from "./entry-points.ts";
import { HOST } from "./format.ts";
import { type ExternalList, packageNameOf } from "./manifests.ts";

/** A stand-in in this namespace calls `require` when the bundle reaches it. */
export const REQUIRED = "host-require";

/** Puts stand-ins for what the evaluating process supplies, and adds to `prepared` what that must import first. */
export function hostPlugin(jobFolder: string, external: ExternalList, prepared: Set<string>): Plugin {
  const moduleOf = (path: string): string => `${HOST}.module(${JSON.stringify(path)})`;
  return {
    name: "host-modules",
    setup(plugin) {
      plugin.onResolve({ filter: /^[^./]/ }, ({ path, namespace, kind }) => {
        if (namespace === "host-import") return { path, namespace: "host-names" };
        if (isBuiltin(path)) return { path, namespace: "host-names" };
        if (ENTRY_POINTS.includes(path)) return { path, namespace: "host" };
        const name = packageNameOf(path);
        if (name === "millrace" && path !== "millrace/package.json")
          return { errors: [{ text: `Could not resolve "${path}". There are: ${ENTRY_POINTS.join(", ")}` }] };
        if (!name || !external.names.includes(name)) return undefined;
        return { path, namespace: kind === "require-call" ? REQUIRED : "host-import" };
      });
      plugin.onLoad({ filter: /./, namespace: "host" }, async ({ path }) => {
        if (path !== "millrace") prepared.add(path);
        // Each name is listed, so that a misspelt import is an error with its line.
        return { contents: `export const { ${Object.keys(await importEntryPoint(path))} } = ${moduleOf(path)};` };
      });
      plugin.onLoad({ filter: /./, namespace: "host-names" }, ({ path }) => ({
        contents: `module.exports = ${moduleOf(path)};`,
      }));
      // The package's names are known only at run time, which the bundler allows for CommonJS alone. That has no own
      // default.
      plugin.onLoad({ filter: /./, namespace: "host-import" }, ({ path }) => {
        prepared.add(path);
        return { contents: `export * from ${JSON.stringify(path)}; export default ${moduleOf(path)}.default;` };
      });
      plugin.onLoad({ filter: /./, namespace: REQUIRED }, ({ path }) => ({
        contents: `module.exports = ${HOST}.require(${JSON.stringify(path)}, ${JSON.stringify(jobFolder)});`,
      }));
    },
  };
}
