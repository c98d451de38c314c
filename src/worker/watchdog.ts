// A thread that watches over the worker process, since user code and DuckDB may never return to the event loop.
import { Worker as Thread } from "node:worker_threads";
import { OVER_MEMORY_MARK, WATCHDOG_FD } from "../protocol/worker.ts";

const MEMORY_CHECK_MS = 10;

// Echoing the supervisor's pings tells a busy process from a frozen one.
const SOURCE = `
  const die = () => process.kill(process.pid, "SIGKILL");
  const pipe = new (require("node:net").Socket)({ fd: ${WATCHDOG_FD} });
  pipe.on("data", (ping) => pipe.write(ping)).on("error", () => {}).on("close", die);
  let checks;
  require("node:worker_threads").parentPort.on("message", (limitBytes) => {
    clearInterval(checks);
    if (limitBytes === undefined) return;
    checks = setInterval(() => {
      if (process.memoryUsage.rss() > limitBytes) pipe.write("${OVER_MEMORY_MARK}", die);
    }, ${MEMORY_CHECK_MS});
  });`;

export interface Watchdog {
  /** Kills the process once it holds more than `bytes`. Undefined lifts the limit. */
  limitMemory(bytes: number | undefined): void;
}

/** The process then dies with its supervisor. */
export function startWatchdog(): Watchdog {
  const thread = new Thread(SOURCE, { eval: true, execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 1 } });
  thread.unref();
  return { limitMemory: (bytes) => thread.postMessage(bytes) };
}
