import { randomInt } from "node:crypto";
import { parseArgs } from "node:util";
import { kubernetes } from "./kubernetes.ts";
import { zookeeper } from "./zookeeper.ts";

export const BACKENDS = { zookeeper, kubernetes };
export type BackendName = keyof typeof BACKENDS;

export const USAGE =
  "npm run chaos -- [--only records|bank] [--backend zookeeper|kubernetes] [--seed N] [--faults COUNT] [--limit SECONDS] [--keep-logs]";

export interface Options {
  /** One of the two experiments. By default both run. */
  only?: string;
  backend: BackendName;
  seed: number;
  faults: number;
  /** For the whole run, in seconds. */
  limit: number;
  keepLogs: boolean;
}

export function parseOptions(args: string[]): Options {
  const text = { type: "string" } as const;
  const { values } = parseArgs({
    args,
    options: { only: text, backend: text, seed: text, faults: text, limit: text, "keep-logs": { type: "boolean" } },
  });
  const whole = (name: "seed" | "faults" | "limit", otherwise: number) => {
    const given = values[name];
    if (given === undefined) return otherwise;
    if (!/^\d{1,6}$/.test(given)) throw new Error(`--${name} is "${given}". Give a whole number below a million.`);
    return Number(given);
  };
  const backend = (values.backend ?? "zookeeper") as BackendName;
  if (!Object.hasOwn(BACKENDS, backend)) throw new Error(`--backend is "${backend}". Give zookeeper or kubernetes.`);
  const faults = whole("faults", 20);
  const keepLogs = values["keep-logs"] ?? false;
  const { only } = values;
  if (only !== undefined && !/^(records|bank)$/.test(only))
    throw new Error(`--only is "${only}". Give records or bank.`);
  return {
    only,
    backend,
    seed: whole("seed", randomInt(1_000_000)),
    faults,
    limit: whole("limit", 120 + 8 * faults),
    keepLogs,
  };
}
