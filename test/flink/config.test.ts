import { expect, test } from "vitest";
import { loadConfig } from "../../src/config/load.ts";
import { project } from "../support/files.ts";
import { daemon } from "../support/processes.ts";

/** The keys that Flink's distribution sets in its config.yaml. */
const SHIPPED = `
env: { java: { opts: { all: --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/java.net=ALL-UNNAMED } } }
jobmanager:
  bind-host: localhost
  rpc: { address: localhost, port: 6123 }
  memory: { process: { size: 1600m } }
  execution: { failover-strategy: region }
taskmanager:
  bind-host: localhost
  host: localhost
  numberOfTaskSlots: 1
  memory: { process: { size: 1728m } }
parallelism: { default: 1 }
rest: { address: localhost, bind-address: localhost }
`;

/** Those that it has as comments. */
const UNDERSTOOD = `
high-availability.type: zookeeper
high-availability.storageDir: hdfs:///flink/ha/
high-availability.zookeeper.quorum: localhost:2181
high-availability.zookeeper.client.acl: open
execution.checkpointing.interval: 3min
execution.checkpointing.timeout: 10min
state.backend.type: hashmap
state.checkpoints.dir: hdfs://namenode-host:port/flink-checkpoints
state.savepoints.dir: hdfs://namenode-host:port/flink-savepoints
rest.port: 8081
rest.bind-port: 8080-8090
`;
const MEANINGLESS = `
fs.default-scheme: hdfs://mynamenode:12345
execution.checkpointing.externalized-checkpoint-retention: [DELETE_ON_CANCELLATION, RETAIN_ON_CANCELLATION]
execution.checkpointing.max-concurrent-checkpoints: 1
execution.checkpointing.min-pause: 0
execution.checkpointing.mode: [EXACTLY_ONCE, AT_LEAST_ONCE]
execution.checkpointing.tolerable-failed-checkpoints: 0
execution.checkpointing.unaligned: false
execution.checkpointing.incremental: false
state.backend.incremental: false
web.submit.enable: false
web.cancel.enable: false
io.tmp.dirs: /tmp
classloader.resolve.order: child-first
taskmanager.memory.network.fraction: 0.1
taskmanager.memory.network.min: 64mb
taskmanager.memory.network.max: 1gb
security.kerberos.login.use-ticket-cache: true
security.kerberos.login.keytab: /path/to/kerberos/keytab
security.kerberos.login.principal: flink-user
security.kerberos.login.contexts: Client,KafkaClient
zookeeper.sasl.service-name: zookeeper
zookeeper.sasl.login-context-name: Client
jobmanager.archive.fs.dir: hdfs:///completed-jobs/
historyserver.web.address: 0.0.0.0
historyserver.web.port: 8082
historyserver.archive.fs.dir: hdfs:///completed-jobs/
historyserver.archive.fs.fs.refresh-interval: 10000
`;
const SHIPPED_MEANINGLESS = [
  "env.java.opts.all",
  "jobmanager.memory.process.size",
  "jobmanager.execution.failover-strategy",
  "taskmanager.memory.process.size",
];

const warnedOf = (text: string) => [...text.matchAll(/([\w.-]+)\\?" is an option of Flink/g)].map(([, key]) => key);

test("a cluster starts from the configuration that Flink ships, with warnings", async () => {
  const cwd = project({ "config.yaml": SHIPPED });
  const ports = { "rest.port": 0, "jobmanager.rpc.port": 0 };
  const cluster = await daemon(["cluster", "--config", "config.yaml"], ports, { cwd });
  expect(await (await fetch(`${cluster.url}/overview`)).json()).toMatchObject({ "slots-total": 1 });
  expect(warnedOf(cluster.stderr)).toEqual(SHIPPED_MEANINGLESS);
});

test("it loads with every commented option turned on", async () => {
  const file = `${project({ "config.yaml": SHIPPED + UNDERSTOOD + MEANINGLESS })}/config.yaml`;
  const warnings: string[] = [];
  const config = await loadConfig({ file, env: {}, warn: (message) => warnings.push(message) });
  expect(warnedOf(warnings.join("\n"))).toEqual([...SHIPPED_MEANINGLESS, ...MEANINGLESS.match(/^[\w.-]+/gm)]);
  expect([config.get("rest.port"), config.get("execution.checkpointing.interval")]).toEqual([8080, 180_000]);
});
