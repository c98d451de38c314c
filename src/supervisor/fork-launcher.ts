// Starts workers as child processes, and kills one that has frozen.
import { type ChildProcess, fork } from "node:child_process";
import type { Duplex } from "node:stream";
import { fileURLToPath } from "node:url";
import { ignore } from "../base/deferred.ts";
import type { Config } from "../config/config.ts";
import { privatePaths } from "../config/private-paths.ts";
import { withoutSecrets } from "../config/secrets.ts";
import { MAX_SERVED_QUERIES } from "../protocol/serving.ts";
import { type FromWorker, OVER_MEMORY_MARK, WATCHDOG_FD } from "../protocol/worker.ts";
import { internalTls } from "../rpc/certificates.ts";
import type { WorkerLauncher } from "./launcher.ts";
import { killTree } from "./process-tree.ts";

const MAIN = fileURLToPath(new URL("../worker/main.js", import.meta.url));
const SERVING_MAIN = fileURLToPath(new URL("../worker/serving-main.js", import.meta.url));
/** Each running query holds one of Node's threads, and reading a checkpoint must find one that is free. */
const SERVING_THREADS = { UV_THREADPOOL_SIZE: `${MAX_SERVED_QUERIES + 4}` };
const NODE_FLAGS = [
  // Batches die young. With V8's default of 16 MB, more of them live to be copied.
  "--max-semi-space-size=64",
  // V8 would leave a steady heap a tenth of room. A checkpoint's buffers fill that, and each would cost a full collection.
  "--heap-growing-percent=100",
];
const OUT_OF_MEMORY = /<--- Last few GCs --->|JavaScript heap out of memory/;
/** Starting up on a loaded machine may take longer than a short heartbeat timeout. */
const START_TIMEOUT_MS = 60_000;
/** The watchdog answers whatever user code does, but it has to wait for a core like any thread. */
const LEAST_FROZEN_MS = 5_000;

export interface Launching {
  passesStandardInput?: boolean;
  /** From `forkAhead`. The first workers are these. */
  forked?: ChildProcess[];
}

/** Starts the processes of workers, so that they load their code while the caller finds out what they are to run. */
export function forkAhead(config: Config, count: number): ChildProcess[] {
  return Array.from({ length: count }, () => forkWorker(config, {}).on("error", ignore));
}

function forkWorker(config: Config, { serves = false, passesStandardInput = false }): ChildProcess {
  // Standard output is for results, so what user code logs goes to standard error.
  return fork(serves ? SERVING_MAIN : MAIN, [], {
    execArgv: [...NODE_FLAGS, ...(config.get("worker.childopts")?.split(/\s+/) ?? [])],
    env: { ...withoutSecrets(process.env), ...(serves && SERVING_THREADS) },
    stdio: [passesStandardInput && !serves ? 0 : "ignore", 2, "pipe", "ipc", "pipe"],
  });
}

export function forkLauncher(config: Config, { passesStandardInput, forked = [] }: Launching = {}): WorkerLauncher {
  // A process cannot be given its standard input later.
  if (passesStandardInput) for (const child of forked.splice(0)) child.kill("SIGKILL");
  const intervalMs = config.get("heartbeat.interval");
  const frozenMs = Math.max(config.get("heartbeat.timeout"), LEAST_FROZEN_MS);

  const deniedPaths = JSON.stringify(privatePaths(config, process.cwd()));
  return (setup, events) => {
    const ahead = setup.serves ? undefined : forked.shift();
    const isAlive = ahead?.pid !== undefined && ahead.exitCode === null && ahead.signalCode === null;
    const child = isAlive ? ahead : forkWorker(config, { serves: Boolean(setup.serves), passesStandardInput });
    const kill = (): void => {
      if (child.pid !== undefined && child.exitCode === null && child.signalCode === null) killTree(child.pid);
    };
    let outOfMemory = false;
    let queryTooLarge = false;
    let failure: string | undefined;
    child.stderr?.on("data", (chunk: Buffer) => {
      // V8's report is pages of its own stack. The job's error says what matters.
      outOfMemory ||= OUT_OF_MEMORY.test(chunk.toString());
      if (!outOfMemory) process.stderr.write(chunk);
    });

    // Pings are counted rather than timed, so that this process's own pauses are not held against the worker.
    let pingsLeft = START_TIMEOUT_MS / intervalMs;
    const watchdog = child.stdio?.[WATCHDOG_FD] as Duplex | undefined;
    watchdog?.on("error", ignore).on("data", (echo: Buffer) => {
      queryTooLarge ||= echo.includes(OVER_MEMORY_MARK);
      pingsLeft = frozenMs / intervalMs;
    });
    const pings = setInterval(() => {
      if (pingsLeft-- > 0) return void watchdog?.write(".");
      failure = "was frozen, and has been killed";
      kill();
    }, intervalMs);

    let exited = false;
    const exit = (code: number | null, signal: string | null): void => {
      if (exited) return;
      exited = true;
      clearInterval(pings);
      watchdog?.destroy();
      const how = outOfMemory
        ? "ran out of memory"
        : (failure ?? (signal ? `was ended by ${signal}` : `exited with code ${code}`));
      events.exited({ how, killed: signal === "SIGKILL" || signal === "SIGTERM", outOfMemory, queryTooLarge });
    };
    child.on("exit", (code, signal) => setImmediate(exit, code, signal));
    child.on("error", (error) => {
      failure = `could not be started (${error.message})`;
      if (child.pid === undefined) exit(null, "SIGKILL");
    });
    child.on("message", (message: FromWorker) => !exited && events.message(message));

    const send = (message: object): void => void (child.connected && child.send(message, ignore));
    const tls = internalTls(config)?.files.current;
    send({ ...setup, tls, settings: { ...setup.settings, "sql.denied-paths": deniedPaths } });
    return { pid: child.pid, send, kill };
  };
}
