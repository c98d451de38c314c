// Stops a query that is cancelled, or that outgrows its memory where DuckDB does not count.
import type { DuckDBConnection } from "@duckdb/node-api";

const WATCH_MS = 20;
/** Beside what DuckDB counts, a sound query needs room for the allocator's waste and for encoding its rows. */
const OVERHEAD_SHARE = 0.1;
const LEAST_OVERHEAD_BYTES = 256 * 1024 * 1024;
/** How much more an interrupted query may take before its process is killed. */
const STOPPING_BYTES = 64 * 1024 * 1024;

/** Has the process killed once it holds more than `bytes`. Undefined lifts the limit. */
export type LimitMemory = (bytes: number | undefined) => void;

export interface QueryWatch {
  /** Whether the query was interrupted for its memory. */
  overLimit: boolean;
  stop(): void;
}

/** How large this process may grow for a query that starts now. */
export function limitFor(memoryBytes: number): number {
  return process.memoryUsage.rss() + memoryBytes + Math.max(memoryBytes * OVERHEAD_SHARE, LEAST_OVERHEAD_BYTES);
}

/** DuckDB heeds an interrupt only between two chunks, and a single call such as `range(1e9)` can fill the machine. */
export function watchQuery(
  connection: DuckDBConnection,
  memoryBytes: number,
  limitMemory: LimitMemory,
  signal: AbortSignal,
): QueryWatch {
  const limitBytes = limitFor(memoryBytes);
  limitMemory(limitBytes + STOPPING_BYTES);
  // An interrupt that comes just as a query starts is lost, so it is repeated until the query has settled.
  const timer = setInterval(() => {
    watch.overLimit ||= process.memoryUsage.rss() > limitBytes;
    if (watch.overLimit || signal.aborted) connection.interrupt();
  }, WATCH_MS);
  const watch: QueryWatch = {
    overLimit: false,
    stop() {
      clearInterval(timer);
      limitMemory(undefined);
    },
  };
  return watch;
}
