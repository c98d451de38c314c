import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Config } from "./config.ts";

/** The files and folders, on this machine and on S3, that hold Millrace's own state, options or credentials. */
export function privatePaths(config: Config, directory: string): string[] {
  const paths = [
    ".millrace",

    config.get("high-availability.storageDir"),
    config.get("execution.checkpointing.dir"),
    config.get("execution.checkpointing.savepoint-dir"),
    config.get("high-availability.zookeeper.client.ssl.key-file"),
    config.get("security.ssl.key-file"),
    ...(config.get("kubernetes.config.file") ?? process.env.KUBECONFIG ?? "").split(":"),
    ...(config.get("sql.denied-paths") ?? []),
  ];
  return paths.flatMap((path) => {
    if (!path) return [];
    return /^s3[ap]?:/i.test(path) ? path : resolve(directory, /^file:/i.test(path) ? fileURLToPath(path) : path);
  });
}
