// Jobs that die, are cancelled or finish at an awkward moment.
import { existsSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { QUICK, startCluster } from "../support/cluster.ts";
import { parseLines, project } from "../support/files.ts";
import { defines, start, until } from "../support/processes.ts";
import { consumed, json, kafka, newTopic, range } from "./support.ts";

/** While the file "hold" exists, no commit is made. */
const HELD_JOB = `import { existsSync, writeFileSync } from "node:fs";
  import { defineJob } from "millrace";
  import { kafkaSink, kafkaSource } from "millrace/kafka";
  export default defineJob("held", (job) => {
    const { brokers, input, output } = job.args;
    const sink = kafkaSink({
      brokers, topic: output, transactionalIdPrefix: output, transactionTimeout: "5s", key: (r) => r.key, value: (r) => r.value,
    });
    async function commit(pending, context) {
      if (!existsSync(context.directory + "/hold")) return sink.commit(pending, context);
      writeFileSync(context.directory + "/held", "");
      await new Promise(() => {});
    }
    job.read("in", kafkaSource({ brokers, topics: input })).write("out", { ...sink, commit });
  });`;

/** Once the file "down" exists, its other sink lets no checkpoint complete. With `refuses`, that commits nothing either. */
const STUCK_JOB = `import { existsSync, writeFileSync } from "node:fs";
  import { defineJob, MillraceError } from "millrace";
  import { kafkaSink, kafkaSource } from "millrace/kafka";
  export default defineJob("stuck", (job) => {
    const { brokers, input, output, folder, refuses } = job.args;
    const isDown = () => existsSync(folder + "/down");
    const records = job.read("in", kafkaSource({ brokers, topics: input })).map((r) => r.value);
    records.write("other", {
      open: ({ signal }) => {
        let stuck = false;
        return {
          write: (values) => void (stuck ||= isDown() && values.includes("uncovered")),
          flush: () => (stuck ? new Promise((_, reject) => signal.addEventListener("abort", reject)) : "pending"),
        };
      },
      commit(_, { attempt }) {
        if (refuses && attempt > 1) throw new MillraceError("DOWN", { message: "It is down." });
      },
    });
    const sink = kafkaSink({ brokers, topic: output, transactionalIdPrefix: output });
    async function open(context) {
      const writer = await sink.open(context);
      async function flush() {
        const pending = await writer.flush();
        if (pending && isDown()) writeFileSync(folder + "/flushed", "");
        return pending;
      }
      return { write: (values) => writer.write(values), flush, close: () => writer.close() };
    }
    records.write("out", { ...sink, open });
  });`;

const GROUP_JOB = `import { consoleSink, defineJob } from "millrace";
  import { kafkaSource } from "millrace/kafka";
  export default defineJob("grouped", (job) => {
    const { brokers, input } = job.args;
    const options = { brokers, topics: input, group: input, startAt: "group", endAt: "latest" };
    job.read("in", kafkaSource(options)).map((r) => r.value).write("out", consoleSink());
  });`;

const flags = (args: object) => Object.entries(args).flatMap(([name, value]) => ["--arg", `${name}=${value}`]);
const statesOf = async (prefix: string) =>
  Object.entries(await kafka.java("transactions")).flatMap(([id, state]) => (id.startsWith(`${prefix}-`) ? state : []));

async function stuckJob() {
  const [input, output] = [await newTopic(json("covered")), await newTopic()];
  const folder = project({ "job.ts": STUCK_JOB });
  async function untilStuck() {
    await expect.poll(() => consumed(output)).toEqual(["covered"]);
    writeFileSync(`${folder}/down`, "");
    await kafka.java("produce", { topic: input, records: json("uncovered") });
    await until("a transaction awaits its checkpoint", () => existsSync(`${folder}/flushed`));
  }
  return { folder, output, args: { brokers: kafka.brokers, input, output, folder }, untilStuck };
}

export function endTests() {
  test("a bounded job whose sink commits nothing leaves its last offsets to the group", async () => {
    const recordsOf = (...numbers) => numbers.map((n) => ({ value: `${n}`, partition: n % 2 }));
    const input = await newTopic(recordsOf(1, 2, 3), 2);
    const cwd = project({ "job.ts": GROUP_JOB });
    const args = ["run", "job.ts", "-p", "2", ...flags({ brokers: kafka.brokers, input })];
    const run = async () => parseLines((await start(args, { cwd }).done).stdout).sort();
    expect(await run()).toEqual([1, 2, 3]);
    expect(await kafka.java("offsets", { group: input })).toEqual({ [`${input}-0`]: 1, [`${input}-1`]: 2 });
    await kafka.java("produce", { topic: input, records: recordsOf(4) });
    expect(await run()).toEqual([4]);
  });

  test("a job that stays down between a checkpoint and its commit for longer than Kafka waits loses nothing", async () => {
    const recordsOf = (numbers) => numbers.map((n) => ({ key: `k${n % 4}`, value: `${n}`, partition: n % 2 }));
    const [input, output] = [await newTopic(recordsOf(range(40)), 2), await newTopic()];
    const cwd = project({ "job.ts": HELD_JOB, hold: "" });
    const args = ["run", "job.ts", ...flags({ brokers: kafka.brokers, input, output }), ...defines(QUICK)];
    const first = start([...args, "-p", "2"], { cwd });
    await until("a checkpoint is stored", () => existsSync(`${cwd}/held`) || first.child.exitCode);
    first.kill();
    expect((await first.done).code).toBeNull();
    await expect.poll(async () => (await statesOf(output)).some((state) => state === "Ongoing")).toBe(false);
    expect(await consumed(output)).toEqual([]);

    rmSync(`${cwd}/hold`);
    await kafka.java("produce", { topic: input, records: recordsOf(range(80).slice(40)) });
    const second = start([...args, "-p", "1"], { cwd });
    await until("all is out", async () => second.child.exitCode || (await consumed(output)).length >= 80);
    const byKey = (numbers) => numbers.toSorted((a, b) => (a % 4) - (b % 4));
    expect(byKey(await consumed(output))).toEqual(byKey(range(80)));
    expect(second.stderr).toContain("written again");
  });

  test("a cancellation aborts what no checkpoint covers, even while another sink cannot commit", async () => {
    const { folder, output, args, untilStuck } = await stuckJob();
    const { client } = await startCluster(folder, [{}]);
    const { jobId } = await client.submit(await client.upload(`${folder}/job.ts`), {
      args: { ...args, refuses: "yes" },
    });
    await untilStuck();
    await client.cancel(jobId);
    await until("the job has ended", async () => (await client.status(jobId)).state === "CANCELED");
    expect(await statesOf(output)).not.toContain("Ongoing");
    expect(await consumed(output)).toEqual(["covered"]);
  });

  test("Ctrl-C aborts what no checkpoint covers, and the next run writes it", async () => {
    const { folder, output, args, untilStuck } = await stuckJob();
    const run = () => start(["run", "job.ts", ...flags(args), ...defines(QUICK)], { cwd: folder });
    const first = run();
    await untilStuck();
    first.kill("SIGINT");
    expect((await first.done).code).toBe(130);
    expect(await statesOf(output)).not.toContain("Ongoing");

    rmSync(`${folder}/down`);
    run();
    await expect.poll(() => consumed(output)).toEqual(["covered", "uncovered"]);
  });
}
