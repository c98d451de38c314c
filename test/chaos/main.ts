// npm run chaos: a real cluster under seeded faults, with its output checked record by record.
import { spawnSync } from "node:child_process";
import { appendFileSync } from "node:fs";
import { constants } from "node:os";
import { inspect } from "node:util";
import { install } from "../services/install.ts";
import { runBank } from "./bank.ts";
import { Experiment } from "./experiment.ts";
import { type Options, parseOptions, USAGE } from "./options.ts";
import { unmetRequirements } from "./requirements.ts";
import { runInSandbox, sandboxFolder, tether } from "./sandbox.ts";
import { createWorkspace, furnish, removeWorkspace, type Workspace, workspaceAt } from "./workspace.ts";

/** Time for a run that has reached its limit to save its evidence, before it is killed. */
const GRACE_MS = 10_000;

async function inside(options: Options, workspace: Workspace): Promise<number> {
  tether();
  const say = (text: string) => {
    // The servers' logs have the same clock.
    const line = `${new Date().toISOString().slice(11, 23)} ${text}`;
    console.log(line);
    appendFileSync(`${workspace.logs}/chaos.log`, `${line}\n`);
  };
  const experiment = new Experiment(options, workspace, say);
  try {
    await experiment.run();
    return 0;
  } catch (error) {
    say(`${inspect(error)}\n${experiment.describe()}`);
    // Files come and go meanwhile, so the copy may be partial.
    spawnSync("cp", ["-a", workspace.disk, workspace.logs]);
    return 1;
  }
}

async function outside(options: Options): Promise<number> {
  const unmet = unmetRequirements(options.backend);
  if (unmet.length > 0) return refuse(`The chaos test cannot run here.\n${unmet.join("\n")}`);

  const { backend, seed, faults, limit } = options;
  const args = ["--backend", backend, "--seed", `${seed}`, "--faults", `${faults}`, "--limit", `${limit}`];
  const stop = interruption();
  const workspace = createWorkspace();
  let keepLogs = false;
  try {
    furnish(workspace);
    const code = await runInSandbox(workspace.folder, args, stop, limit * 1000 + GRACE_MS);
    keepLogs = options.keepLogs || (code !== 0 && !stop.aborted);
    if (stop.aborted) return 128 + stop.reason;
    if (code !== 0) console.error(`Seed ${seed} FAILED. For the same faults: npm run chaos -- ${args.join(" ")}`);
    return code;
  } finally {
    removeWorkspace(workspace, { keepLogs });
    if (keepLogs) console.error(`The logs are in ${workspace.logs}`);
  }
}

/** It runs on loopback, as it cuts no network. */
async function bank(options: Options): Promise<number> {
  await install("postgres");
  const stop = interruption();
  const limit = AbortSignal.any([stop, AbortSignal.timeout(options.limit * 1000)]);
  try {
    await runBank(options, console.log, limit);
    return 0;
  } catch (error) {
    if (stop.aborted) return 128 + stop.reason;
    console.error(
      `${inspect(error)}\nSeed ${options.seed} FAILED. For the same faults: npm run chaos -- --only bank --seed ${options.seed} --faults ${options.faults}`,
    );
    return 1;
  }
}

/** Its reason is the signal's number. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(name, () => controller.abort(constants.signals[name]));
  }
  // The script that runs this file dies of a signal without passing it on.
  const parent = process.ppid;
  setInterval(() => process.ppid !== parent && controller.abort(constants.signals.SIGHUP), 250);
  return controller.signal;
}

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}

function readOptions(): Options {
  try {
    return parseOptions(process.argv.slice(2));
  } catch (error) {
    return refuse(`${(error as Error).message}\nUsage: ${USAGE}`);
  }
}

const folder = sandboxFolder();
const options = readOptions();
if (folder) process.exit(await inside(options, workspaceAt(folder)));
const code = options.only === "bank" ? 0 : await outside(options);
process.exit(code === 0 && options.only !== "records" ? await bank(options) : code);
