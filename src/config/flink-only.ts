// Recognises the keys that only Flink has a use for.

const PREFIXES = [
  "akka.",
  "blob.",
  "classloader.",
  "env.",
  "execution.checkpointing.unaligned",
  "historyserver.",
  "jobmanager.archive.",
  "jobmanager.memory.",
  "metrics.",
  "pekko.",
  "python.",
  "query.server.",
  "queryable-state.server.",
  "security.kerberos.",
  "slotmanager.",
  "state.backend.rocksdb.",
  "table.",
  "taskmanager.cpu.",
  "taskmanager.memory.",
  "taskmanager.network.",
  "web.",
  "yarn.",
  "zookeeper.sasl.",
];

const KEYS = [
  "execution.checkpointing.externalized-checkpoint-retention",
  "execution.checkpointing.incremental",
  "execution.checkpointing.max-concurrent-checkpoints",
  "execution.checkpointing.min-pause",
  "execution.checkpointing.mode",
  "execution.checkpointing.num-retained",
  "execution.checkpointing.tolerable-failed-checkpoints",
  "fs.default-scheme",
  "io.tmp.dirs",
  "jobmanager.execution.failover-strategy",
  "pipeline.generic-types",
  "pipeline.object-reuse",
  "state.backend.incremental",
  "state.checkpoints.num-retained",
  "taskmanager.data.port",
];

/** Flink's keys that mean nothing here. They get a warning, so that a Flink configuration still loads. */
export function isFlinkOnly(key: string): boolean {
  return KEYS.includes(key) || PREFIXES.some((prefix) => key.startsWith(prefix));
}
