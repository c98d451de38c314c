// Remembers a lookup's answers, within the limits that Flink's `lookup.…` options set.
import { badTable, parseDuration, systemClock } from "../../kit/index.ts";

const DEFAULT_ROWS = 10_000;
const DEFAULT_MS = 60_000;

export interface CacheLimits {
  rows: number;
  afterWriteMs: number;
  afterAccessMs: number;
  keepsMissing: boolean;
}

/** Undefined if nothing is to be remembered. */
export function cacheLimitsOf(options: Record<string, string | undefined>): CacheLimits | undefined {
  const own = (name: string, older = ""): string | undefined =>
    options[`lookup.partial-cache.${name}`] ?? options[`lookup.cache.${older}`];
  const mode = options["lookup.cache"]?.toUpperCase();
  const given = Object.keys(options).find((name) => /^lookup\.(partial-)?cache\./.test(name));
  if (given && mode === "NONE")
    throw badTable(`The table has '${given}', but no cache.`, "Remove it, or write 'lookup.cache' = 'PARTIAL'.");
  if (!given && mode !== "PARTIAL") return undefined;
  const [rows, afterWrite, afterAccess] = [
    own("max-rows", "max-rows"),
    own("expire-after-write", "ttl"),
    own("expire-after-access"),
  ];
  return {
    rows: Number(rows ?? DEFAULT_ROWS),
    afterWriteMs: parseDuration(afterWrite) ?? ((rows ?? afterAccess) ? Infinity : DEFAULT_MS),
    afterAccessMs: parseDuration(afterAccess) ?? Infinity,
    keepsMissing: own("cache-missing-key", "caching-missing-key")?.toLowerCase() !== "false",
  };
}

export class LookupCache<Row> {
  readonly #limits: CacheLimits;
  /** The least recently used is first. */
  readonly #entries = new Map<string, { rows: Row[]; writtenMs: number; readMs: number }>();
  /** An answer without rows counts as one. */
  #rows = 0;

  constructor(limits: CacheLimits) {
    this.#limits = limits;
  }

  get(key: string): Row[] | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    const nowMs = systemClock.monotonic();
    if (nowMs - entry.writtenMs >= this.#limits.afterWriteMs || nowMs - entry.readMs >= this.#limits.afterAccessMs) {
      this.#forget(key);
      return undefined;
    }
    entry.readMs = nowMs;
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    return entry.rows;
  }

  set(key: string, rows: Row[]): void {
    this.#forget(key);
    if (rows.length === 0 && !this.#limits.keepsMissing) return;
    const nowMs = systemClock.monotonic();
    this.#entries.set(key, { rows, writtenMs: nowMs, readMs: nowMs });
    this.#rows += rows.length || 1;
    while (this.#rows > this.#limits.rows) this.#forget(this.#entries.keys().next().value as string);
  }

  #forget(key: string): void {
    const entry = this.#entries.get(key);
    if (entry) this.#rows -= entry.rows.length || 1;
    this.#entries.delete(key);
  }
}
