// Turns the flags that commands share into options and job arguments.
import { badOption } from "../base/errors.ts";
import type { Config } from "../config/config.ts";
import { loadConfig } from "../config/load.ts";
import { secretVariables } from "../config/secrets.ts";
import { warn } from "./terminal.ts";

export interface ConfigFlags {
  config?: string;
  D?: string[];
}

export interface ClientFlags extends ConfigFlags {
  url?: string;
  json?: boolean;
}

/** How long a command waits for a leader. */
export const PATIENCE_MS = 60_000;

export interface JobFlags extends ConfigFlags {
  arg?: string[];
  parallelism?: string;
  from?: string;
  dropState?: string[];
}

export async function configFrom(flags: JobFlags): Promise<Config> {
  const config = await loadConfig({ file: flags.config, defines: flags.D, env: process.env, warn });
  // Job files are evaluated in this process too.
  for (const name of secretVariables(process.env)) delete process.env[name];
  return flags.parallelism === undefined ? config : config.with({ "parallelism.default": flags.parallelism }, "-p");
}

/** The job's arguments, sorted by name, so that their order on the command line does not matter. */
export function argsFrom({ arg = [] }: JobFlags): Record<string, string> {
  const args = new Map<string, string>();
  for (const text of arg) {
    const name = text.slice(0, Math.max(0, text.indexOf("=")));
    if (name === "" || args.has(name)) {
      throw badOption(
        name ? `--arg ${name} is given twice.` : `--arg ${text} is not a name with a value.`,
        "Write --arg NAME=VALUE, once for each name.",
      );
    }
    args.set(name, text.slice(name.length + 1));
  }
  return Object.fromEntries([...args].sort(([a], [b]) => (a < b ? -1 : 1)));
}
