// Looks into what the Kubernetes backend stores, from outside a cluster.
import { systemClock } from "../../src/base/clock.ts";
import { Scope } from "../../src/base/scope.ts";
import type { Entry } from "../../src/ha/backend.ts";
import { LogFolder } from "../../src/ha/kubernetes/log-folder.ts";
import { LogReplica } from "../../src/ha/kubernetes/log-replica.ts";
import { directoryStorage } from "../../src/storage/directory.ts";

const FOLDERS = ["jobs", "results", "archives", "catalog"];

/** The entries that a ConfigMap's `data` points to. It rejects if a leader compacts the log meanwhile. */
export async function storedEntries(data: Record<string, string>, clusterFolder: string): Promise<Entry[]> {
  const { head, released } = JSON.parse(data.log);
  const files = new LogFolder(new Scope(systemClock), { storage: directoryStorage, folder: `${clusterFolder}/log` });
  const replica = new LogReplica();
  for (const file of await files.readUpTo(head, undefined)) replica.apply(file);
  return FOLDERS.flatMap((folder) => replica.list(folder)).flatMap(({ key }) => replica.get(key, released) ?? []);
}
