// Watched folders in real processes.
import { appendFileSync, cpSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { valueFromBase64, valueToBase64 } from "../../src/runtime/codec/general.ts";
import { seal, unseal } from "../../src/storage/sealed.ts";
import { committed, parseLines, project } from "../support/files.ts";
import { defines, ROOT, start, until } from "../support/processes.ts";

const HOUR_MS = 3_600_000;
const numbered = (prefix, count) => Array.from({ length: count }, (_, n) => `${prefix}${n}`);

function watching(body, files = {}) {
  const cwd = project({
    "job.ts": `import { count, defineJob, fileSink, fileSource, tumbling } from "millrace";
      export default defineJob("watching", (job) => { ${body}.write("out", fileSink("out")); });`,
    "in/.keep": "",
    ...files,
  });
  const run = (parallelism) => {
    const settings = { "parallelism.default": parallelism, "execution.checkpointing.interval": "100ms" };
    const job = start(["run", "job.ts", ...defines(settings)], { cwd });
    return async () => {
      job.kill();
      await job.done;
    };
  };
  return { run, cwd, at: (name) => join(cwd, "in", name), output: () => committed(join(cwd, "out")) };
}

test("no record of files in time order is late, as they arrive or after 20 have waited", async () => {
  const { run, at, output } = watching(`job
    .read("in", fileSource("in", { watch: "50ms" }), { eventTime: (r) => r.t, maxDelay: "1min" })
    .keyBy(() => "all").window("hours", tumbling("1h")).aggregate({ n: count() })`);
  let hours = 0;
  function deliver(count) {
    for (const end = hours + count; hours < end; hours++) {
      const times = Array.from({ length: 360 }, (_, n) => Date.UTC(2024, 0, 1) + hours * HOUR_MS + n * 10_000);
      writeFileSync(at(".next"), times.map((t) => `{"t":${t}}\n`).join(""));
      renameSync(at(".next"), at(`hour-${hours}.jsonl`));
    }
  }
  const closed = () => until("all hours but the last are closed", () => output().length >= hours - 1);

  const kill = run(2);
  for (const count of [2, 3, 1, 4]) {
    deliver(count);
    await closed();
  }
  await kill();
  deliver(20);
  run(3);
  await closed();
  expect(output().map(({ n }) => n)).toEqual(Array(29).fill(360));
});

test("every line of a log counts once, as it grows and is rotated, also while the job is down", async () => {
  const { run, at, output } = watching(`job.read("in", fileSource("in", { watch: "50ms", format: "text" }))`, {
    "in/app.log": "1\n",
  });
  const seen = (line) => until(`line ${line} is committed`, () => output().includes(line));

  const kill = run(2);
  await seen("1");
  appendFileSync(at("app.log"), "2\n3");
  await seen("2");
  appendFileSync(at("app.log"), "3\n");
  renameSync(at("app.log"), at("app.log.1"));
  writeFileSync(at("app.log"), "4\n");
  await seen("4");
  await kill();
  writeFileSync(at("app.log.2.gz"), gzipSync(readFileSync(at("app.log.1"))));
  writeFileSync(at("app.log.1"), "4\n5\n");
  writeFileSync(at("app.log"), "6\n");
  run(1);
  await seen("6");
  expect(output().sort()).toEqual(["1", "2", "33", "4", "5", "6"]);
});

test("the progress that the first release stored resumes whole, and its files are followed from there", async () => {
  const cwd = project();
  const at = (name) => join(cwd, "in", name);
  cpSync(`${ROOT}test/fixtures/watch-1`, cwd, { recursive: true });
  // The splits name the folder where they were recorded.
  const path = join(cwd, "savepoint/_metadata");
  const metadata = JSON.parse(unseal(path, readFileSync(path), 1).toString());
  for (const [, handle] of metadata.subtasks.flat().filter(([, { kind }]) => kind === "source")) {
    const states = valueFromBase64(handle.data);
    for (const { split } of states) {
      split.id = split.id.replace(/.*(?=\/in\/)/, cwd);
      if (split.file) split.file.path = split.id;
    }
    handle.data = valueToBase64(states);
  }
  writeFileSync(path, seal(1, [Buffer.from(JSON.stringify(metadata))]));
  writeFileSync(at("d.log.1.gz"), gzipSync(`${readFileSync(at("d.log"))}d60\n`));
  rmSync(at("d.log"));
  writeFileSync(at("g.log"), "g0\n");

  const job = start(["run", "job.ts", "--from", "savepoint", "-p", "3"], { cwd });
  const lines = () => parseLines(job.stdout.replace(/[^\n]*$/, "")).at(-1) ?? [];
  const counts = { a: 2, b: 2, c: 2, d: 61, e: 60, f: 2, g: 1 };
  const expected = Object.entries(counts).flatMap(([prefix, count]) => numbered(prefix, count));
  const caughtUp = () => until("all lines are there", () => expected.every((line) => lines().includes(line)));
  await caughtUp();
  for (const [name, line] of Object.entries({ "a.log": "a2", "b.csv": "b2", "f.csv": "f2" })) {
    appendFileSync(at(name), `${line}\n`);
    expected.push(line);
  }
  await caughtUp();
  expect(lines().sort()).toEqual(expected.sort());
});

test("a job that is killed long before its first interval has passed still follows its log", async () => {
  const { run, at, output, cwd } = watching(`job.read("in", fileSource("in/*.log", { watch: "50ms" }))`, {
    "in/app.log": "1\n",
  });
  const first = start(["run", "job.ts", ...defines({ "execution.checkpointing.interval": "1h" })], { cwd });
  await until("the first line is committed", () => output().length > 0);
  first.kill();
  await first.done;
  appendFileSync(at("app.log"), "2\n");
  renameSync(at("app.log"), at("app.log.1"));
  writeFileSync(at("app.log"), "3\n");
  run(1);
  await expect.poll(() => output().sort()).toEqual(["1", "2", "3"]);
});
