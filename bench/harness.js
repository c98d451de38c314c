import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { build } from "esbuild";

export const here = (path) => fileURLToPath(new URL(path, import.meta.url));
export const CACHE = process.env.FLINK_PEER_HOME ?? `${process.env.XDG_CACHE_HOME ?? `${homedir()}/.cache`}/flink-peer`;

/** The package as the first release had it, built once from the repository's history. */
export function firstRelease() {
  const folder = `${CACHE}/millrace-1082236`;
  if (existsSync(`${folder}/dist/client/index.js`)) return folder;
  mkdirSync(folder, { recursive: true });
  execFileSync("git", ["archive", "--output", `${folder}/source.tar`, "1082236"], { cwd: here("..") });
  execFileSync("tar", ["-xf", "source.tar"], { cwd: folder });
  execFileSync(process.execPath, ["scripts/setup.js"], { cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
  return folder;
}

/** Gives `work` a scratch folder and a way to start the daemons of the package in `root`, and removes both afterwards. */
export async function sandbox(work, root = here("..")) {
  const folder = mkdtempSync(`${tmpdir()}/millrace-bench-`);
  const children = [];
  const bin = `${root}/bin/millrace.js`;
  const { connect } = await import(pathToFileURL(`${root}/dist/client/index.js`).href);
  function launch(command, args, stdio, env) {
    const child = spawn(command, args, { cwd: folder, stdio, env: { ...process.env, ...env } });
    children.push({ child, exited: once(child, "exit") });
    return child;
  }
  async function daemon(role, settings, env) {
    const defines = Object.entries({ "log.level": "error", ...settings }).flatMap(([key, value]) => [
      "-D",
      `${key}=${value}`,
    ]);
    const child = launch(process.execPath, [bin, role, ...defines], ["ignore", "pipe", "inherit"], env);
    for await (const line of createInterface(child.stdout)) return JSON.parse(line);
    throw new Error(`millrace ${role} did not start.`);
  }
  try {
    return await work({ folder, bin, daemon, launch, connect });
  } finally {
    for (const { child } of children) child.kill("SIGKILL");
    await Promise.all(children.map(({ exited }) => exited));
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Runs a verb of bench/flink/flink-peer, and gives its result. */
export function flink(args, env = {}) {
  const options = { env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "inherit"], encoding: "utf8" };
  return JSON.parse(execFileSync("bash", [here("flink/flink-peer"), ...args], options));
}

export function peakMiB(pid) {
  return Math.round(Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024);
}

/** Gives a function that tells what percentages of the processors' time since now were busy, and went to the host's other guests. */
export function cpuMeter() {
  const ticks = () => readFileSync("/proc/stat", "utf8").split(/\s+/).slice(1, 9).map(Number);
  const before = ticks();
  return () => {
    const spent = ticks().map((now, at) => now - before[at]);
    const [user, nice, system, , , irq, softIrq, stolen] = spent;
    const percent = (part) => (100 * part) / spent.reduce((sum, each) => sum + each);
    return { busy: percent(user + nice + system + irq + softIrq), stolen: percent(stolen) };
  };
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}

/** Such as "3.1 (2.9-3.4)". */
export function spread(values, digits = 0) {
  const show = (value) =>
    value.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${show(median(values))} (${show(Math.min(...values))}-${show(Math.max(...values))})`;
}

export function printTable(title, rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const line = (row) => `| ${row.map((cell, column) => String(cell).padEnd(widths[column])).join(" | ")} |`;
  console.log(
    ["", title, "", line(rows[0]), line(widths.map((width) => "-".repeat(width))), ...rows.slice(1).map(line)].join(
      "\n",
    ),
  );
}

/** Polls until `probe` gives something truthy, and returns that. A probe that throws counts as "not yet". */
export async function until(what, probe, timeoutMs = 90_000) {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(50)) {
    const value = await Promise.resolve()
      .then(probe)
      .catch(() => undefined);
    if (value) return value;
  }
  throw new Error(`Gave up waiting until ${what}.`);
}

/** A JobManager, and a supervisor with two slots. */
export async function startCluster({ daemon, connect }, more, env) {
  const settings = { "rest.port": 0, "jobmanager.rpc.port": 22_323, "taskmanager.numberOfTaskSlots": 2, ...more };
  const [manager, supervisor] = await Promise.all([
    daemon("jobmanager", settings, env),
    daemon("supervisor", settings, env),
  ]);
  return { url: manager.url, client: await connect(manager.url), pids: [manager.pid, supervisor.pid] };
}

/** Each client does `work`, waits for its end, and goes again. */
export async function drive(clients, work, goOn) {
  const latencies = [];
  const startMs = performance.now();
  const loop = async (client) => {
    while (goOn()) {
      const sentMs = performance.now();
      await work(client);
      latencies.push(performance.now() - sentMs);
    }
  };
  await Promise.all(clients.map(loop));
  return { latencies, perSecond: (latencies.length * 1000) / (performance.now() - startMs) };
}

export function during(ms) {
  const endMs = performance.now() + ms;
  return () => performance.now() < endMs;
}

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
}

/** Milliseconds from the first start to the last end that a job's sinks have printed. */
export function spanOf(meters) {
  return Math.max(...meters.map(({ end }) => end)) - Math.min(...meters.map(({ start }) => start));
}

/** Node 20 cannot import TypeScript by itself. */
export async function importTypeScript(path, folder) {
  const outfile = `${folder}/${path.split("/").at(-1)}.mjs`;
  const define = { "import.meta.url": JSON.stringify(pathToFileURL(here(path)).href) };
  // For the packages in it that call `require`.
  const banner = {
    js: 'import { createRequire as requireAt } from "node:module"; const require = requireAt(import.meta.url);',
  };
  await build({ entryPoints: [here(path)], outfile, define, bundle: true, format: "esm", platform: "node", banner });
  return import(pathToFileURL(outfile).href);
}

/** For a process that was started with heap-probe.cjs. */
export async function heapMiB(folder, pid) {
  rmSync(`${folder}/heap-${pid}`, { force: true });
  process.kill(pid, "SIGUSR2");
  return (
    (await until("the heap is measured", () => Number(readFileSync(`${folder}/heap-${pid}`, "utf8")))) /
    2 ** 20
  ).toFixed(1);
}
