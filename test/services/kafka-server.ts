import { type ChildProcess, execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { KAFKA_JARS } from "./install.ts";

const JAVA = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", `${KAFKA_JARS}/*`];
const CLIENT = fileURLToPath(new URL("../kafka/JavaClient.java", import.meta.url));
const run = promisify(execFile);

export type Kafka = Awaited<ReturnType<typeof startKafka>>;

/**
 * One KRaft node on loopback. `brokers` is open to all. `secureBrokers` takes TLS and SASL, where "admin" may do
 * anything and "guest" nothing. It imports nothing of vitest, so that the benchmark can use it.
 */
export async function startKafka(freePort = anyPort) {
  const folder = mkdtempSync(`${tmpdir()}/millrace-kafka-`);
  const [port, securePort, controllerPort] = [await freePort(), await freePort(), await freePort()];
  const brokers = `127.0.0.1:${port}`;
  const password = randomUUID();
  const children = new Set<ChildProcess>();
  const killAll = () => {
    for (const child of children) child.kill("SIGKILL");
  };
  let output = "";
  let broker: ChildProcess;

  function java(...args: string[]) {
    const child = spawn("java", [...JAVA, ...args], { cwd: folder });
    children.add(child);
    child.on("exit", () => children.delete(child));
    child.stderr.on("data", (text) => {
      output = `${output}${text}`.slice(-4_000);
    });
    return child;
  }

  async function start() {
    broker = java("kafka.Kafka", "server.properties");
    broker.stdout?.resume();
    for (const deadline = performance.now() + 90_000; !(await accepts(port)); await sleep(50))
      if (!children.has(broker) || performance.now() > deadline) throw new Error(`Kafka did not start: ${output}`);
  }

  async function stop() {
    process.off("exit", killAll);
    const exits = [...children].map((child) => once(child, "exit"));
    killAll();
    await Promise.all(exits);
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }

  process.once("exit", killAll);
  const client = java(CLIENT, brokers);
  const answers = createInterface(client.stdout)[Symbol.asyncIterator]();
  try {
    const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=kafka -keyout key.pem -out cert.pem";
    await run("openssl", [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"], { cwd: folder });
    const pems = ["key", "cert"].map((name) => readFileSync(`${folder}/${name}.pem`, "utf8"));
    writeFileSync(`${folder}/keystore.pem`, pems.join(""));
    writeFileSync(`${folder}/server.properties`, properties(folder, port, securePort, controllerPort, password));
    const scram = `SCRAM-SHA-512=[name=admin,password=${password}]`;
    const format = ["format", "-t", "bWlsbHJhY2UtdGVzdHMtMQ", "-c", "server.properties", "--add-scram", scram];
    await run("java", [...JAVA, "kafka.tools.StorageTool", ...format], { cwd: folder, timeout: 90_000 });
    await start();
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    brokers,
    secureBrokers: `127.0.0.1:${securePort}`,
    ca: readFileSync(`${folder}/cert.pem`, "utf8"),
    password,
    /** The file that holds the first records of a topic's partition 0. */
    segmentOf: (topic: string) => `${folder}/data/${topic}-0/${"0".repeat(20)}.log`,
    /** Has Kafka's Java client do something. JavaClient.java lists what. */
    async java(action: string, details: object = {}) {
      client.stdin.write(`${JSON.stringify({ do: action, ...details })}\n`);
      const { value } = await answers.next();
      const { result, error } = value ? JSON.parse(value) : { result: undefined, error: output };
      if (error !== undefined) throw new Error(`Java could not ${action}: ${error}`);
      return result;
    },
    async kill() {
      broker.kill("SIGKILL");
      await once(broker, "exit");
    },
    start,
    stop,
  };
}

function properties(folder: string, port: number, securePort: number, controllerPort: number, password: string) {
  return `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:${controllerPort}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:${port},SASL_SSL://127.0.0.1:${securePort},CONTROLLER://127.0.0.1:${controllerPort}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=${folder}/data
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=3000
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=200
log.cleaner.dedupe.buffer.size=2097152
log.retention.ms=-1
ssl.keystore.type=PEM
ssl.keystore.location=${folder}/keystore.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_admin="${password}" user_guest="${password}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:admin
`;
}

async function accepts(port: number): Promise<boolean> {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

async function anyPort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
