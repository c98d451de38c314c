// The files that `millrace init` writes.

const JOB = `import { consoleSink, count, defineJob, generate, max, tumbling } from "millrace";

export type Reading = { sensor: string; time: number; value: number };

const sample = (i: number): Reading => ({ sensor: \`s\${i % 2}\`, time: i * 1000, value: i % 7 });

// For real data, read fileSource<Reading>(job.args.input) and write fileSink(job.args.output).
export default defineJob("readings", (job) => {
  job
    .read("readings", generate(sample, { count: 120 }), { eventTime: (reading) => reading.time })
    .keyBy((reading) => reading.sensor)
    .window("minutes", tumbling("1 min"))
    .aggregate({ readings: count(), peak: max((reading) => reading.value) })
    .write("peaks", consoleSink());
});
`;

const TEST = `import assert from "node:assert/strict";
import { test } from "node:test";
import { checkpoint, crash, runJob } from "millrace/testing";
import job, { type Reading } from "./job.ts";

const reading = (seconds: number, value: number): Reading => ({ sensor: "a", time: seconds * 1000, value });

test("each minute has its peak, even after a crash", async () => {
  const { outputs } = await runJob(job, {
    inputs: { readings: [reading(1, 9), checkpoint(), reading(30, 4), crash(), reading(61, 2)] },
  });

  assert.deepEqual(outputs.peaks, [
    { key: "a", start: 0, end: 60_000, readings: 2, peak: 9 },
    { key: "a", start: 60_000, end: 120_000, readings: 1, peak: 2 },
  ]);
});
`;

const LOADER = `// Lets Node 20 run the tests, with the esbuild that Millrace brings. Node 22.18 and later need only \`node --test\`.
import { readFile } from "node:fs/promises";
import { createRequire, register } from "node:module";
import { isMainThread } from "node:worker_threads";

if (isMainThread) register(import.meta.url);

const { transform } = createRequire(createRequire(import.meta.url).resolve("millrace"))("esbuild");

export async function load(url, context, next) {
  if (!url.endsWith(".ts")) return next(url, context);
  const options = { loader: "ts", target: "node20", sourcefile: url, sourcemap: "inline" };
  const { code } = await transform(await readFile(new URL(url), "utf8"), options);
  return { format: "module", source: code, shortCircuit: true };
}
`;

const NPMRC = `# Copies Millrace instead of linking to it, so that it finds what you install here, such as pg.
install-links=true
`;

const TSCONFIG = {
  compilerOptions: {
    target: "ES2023",
    module: "NodeNext",
    types: ["node"],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
    verbatimModuleSyntax: true,
    skipLibCheck: true,
  },
};

/** The texts of a new project, by path. `installation` is the folder of the Millrace that it depends on. */
export function projectFiles(name: string, installation: string): Record<string, string> {
  const manifest = {
    name,
    private: true,
    type: "module",
    scripts: {
      start: "millrace run job.ts",
      test: "node --enable-source-maps --import ./load-typescript.js --test *.test.ts",
      check: "tsc",
    },
    dependencies: { millrace: `file:${installation}` },
    devDependencies: { "@types/node": "^20.19.0", typescript: "~6.0" },
  };
  return {
    "package.json": `${JSON.stringify(manifest, null, 2)}\n`,
    "tsconfig.json": `${JSON.stringify(TSCONFIG, null, 2)}\n`,
    "job.ts": JOB,
    "job.test.ts": TEST,
    "load-typescript.js": LOADER,
    ".npmrc": NPMRC,
    ".gitignore": "node_modules/\n.millrace/\n",
  };
}
