// The Kafka source beside the bare client that it is built on: the same broker, records and work, one process each.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { here, importTypeScript, median, printTable, sandbox, spread } from "./harness.js";

const RECORDS = Number(process.env.KAFKA_BENCH_RECORDS ?? 300_000);
const ROUNDS = 3;
const topic = "bids";

export function kafka() {
  return sandbox(async ({ folder, bin }) => {
    const { install } = await importTypeScript("../test/services/install.ts", folder);
    for (const program of ["jdk", "kafka", "openssl"]) await install(program);
    const server = await (await importTypeScript("../test/services/kafka-server.ts", folder)).startKafka();
    const { brokers } = server;
    const node = async (...args) =>
      (await promisify(execFile)(process.execPath, args, { cwd: folder, timeout: 120_000 })).stdout;
    const args = [`brokers=${brokers}`, `topic=${topic}`, `count=${RECORDS}`].flatMap((arg) => ["--arg", arg]);
    const job = (name) => node(bin, "run", here(`jobs/${name}.ts`), "-p", "1", ...args);
    try {
      await server.java("create", { topic, partitions: 4 });
      await job("kafka-fill");
      const [bare, ours] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        bare.push(rateOf(await node(here("jobs/kafka-bare.js"), brokers, topic, `${RECORDS}`)));
        ours.push(rateOf(await job("kafka-read")));
      }
      printTable(`Kafka: ${RECORDS.toLocaleString("en-US")} JSON records in 4 partitions, in records per second`, [
        ["kafkaSource", "Bare client", "Ratio (aim: 0.8 or more)"],
        [spread(ours), spread(bare), (median(ours) / median(bare)).toFixed(2)],
      ]);
    } finally {
      await server.stop();
    }
  });
}

function rateOf(output) {
  const { rows, checksum, start, end } = JSON.parse(output);
  let expected = 0;
  for (let i = 0; i < RECORDS; i++) expected = (expected + (i % 10_000)) | 0;
  if (rows !== RECORDS || checksum !== expected) throw new Error(`The records that were read are wrong: ${output}`);
  return (rows * 1000) / (end - start);
}
