// Holds a continuous statement to `sql.allowed-directories`, for as long as it runs: a link may appear at any time.
import { resolve } from "node:path";
import type { FileGuard } from "../../connectors/file-guard.ts";
import { expandBraces } from "../../connectors/file-source/glob.ts";
import { withoutFileScheme } from "../../connectors/file-source/table.ts";
import type { DeclaredTable } from "../../schema/declared-table.ts";
import { isS3Location } from "../../storage/s3-location.ts";
import { onlyAllowed } from "../batch/files/listing.ts";
import type { Sandbox } from "../batch/sandbox.ts";

export function pathOf({ options }: DeclaredTable): string | undefined {
  return options.connector === "filesystem" ? withoutFileScheme(options.path) : undefined;
}

/** Refuses a table whose own path is not allowed. The guard then sees to all that lies under it. */
export function guardFor(table: DeclaredTable, sandbox: Sandbox, directory: string): FileGuard | undefined {
  const given = pathOf(table);
  const schemas = Object.keys(table.options).flatMap((key) =>
    key.endsWith("protobuf.file") ? table.options[key] : [],
  );
  const paths = given === undefined ? schemas : [given, ...expandBraces(given)];
  if (paths.length === 0) return undefined;
  for (const choice of paths) sandbox.check(isS3Location(choice) ? choice : resolve(directory, choice));
  return {
    check: (path) => void sandbox.check(path),
    store: (store) => ({
      ...store,
      list: async (input, watching) => onlyAllowed(await store.list(input, watching), input, sandbox),
      async scan(input, folders, pick) {
        const scan = await store.scan(input, folders, pick);
        const beside = scan.beside.filter(({ path }) => sandbox.allows(path));
        return { ...scan, inside: onlyAllowed(scan.inside, input, sandbox), beside };
      },
      async open(file) {
        sandbox.check(file.path);
        return store.open(file);
      },
    }),
    disk: (disk) => ({
      ...disk,
      create: async (path) => disk.create(sandbox.check(path)),
      rename: async (from, to) => disk.rename(sandbox.check(from), sandbox.check(to)),
      remove: async (path) => disk.remove(sandbox.check(path)),
    }),
  };
}
