// Collects options from a file, the environment and the command line.
import { resolve } from "node:path";
import { badOption } from "../base/errors.ts";
import { Config, OPTION_NAMES, type Setting } from "./config.ts";

export interface ConfigSources {
  file?: string;
  /** Each `-D key=value`. */
  defines?: readonly string[];
  env: Readonly<Record<string, string | undefined>>;
  warn(message: string): void;
}

/** The file, then the environment, then the command line. Later ones win. */
export async function loadConfig({ file, defines = [], env, warn }: ConfigSources): Promise<Config> {
  const fromFile = file === undefined ? [] : await (await import("./yaml-file.ts")).readYamlSettings(file);
  const config = Config.defaults.apply([...fromFile, ...fromEnvironment(env), ...defines.map(fromDefine)], warn);
  if (file === undefined) return config;
  // The file may hold secrets.
  return config.with({
    "sql.denied-paths": JSON.stringify([resolve(file), ...(config.get("sql.denied-paths") ?? [])]),
  });
}

export function variableOf(key: string): string {
  return `MILLRACE_${key.toUpperCase().replace(/[.-]/g, "_")}`;
}

function fromEnvironment(env: ConfigSources["env"]): Setting[] {
  return [...OPTION_NAMES.keys()].flatMap((key) => {
    const place = variableOf(key);
    const text = env[place];
    // For a Service named millrace-rest, Kubernetes injects MILLRACE_REST_PORT=tcp://10.0.0.1:8081.
    return !text || /^(tcp|udp|sctp):\/\//.test(text) ? [] : [{ key, text, place }];
  });
}

function fromDefine(define: string): Setting {
  const at = define.indexOf("=");
  if (at > 0) return { key: define.slice(0, at).trim(), text: define.slice(at + 1), place: "-D" };
  throw badOption(`-D ${define} is not a key with a value.`, "Write -D key=value, without spaces.");
}
