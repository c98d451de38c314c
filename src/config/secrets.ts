// Keeps the cluster's credentials out of the environment that job code sees.
import { OPTION_NAMES } from "./config.ts";
import { variableOf } from "./load.ts";
import { OPTIONS, type Option } from "./options.ts";

const NAMES = [...OPTION_NAMES]
  .filter(([, key]) => (OPTIONS[key] as Option).secret || key === "s3.access-key")
  .map(([name]) => name);
const VARIABLES = new Set(NAMES.map(variableOf));
/** npm and sudo copy the command line into variables of their own. */
const ASSIGNMENTS = [...NAMES, ...VARIABLES].map((name) => `${name}=`);

type Environment = Readonly<Record<string, string | undefined>>;

/** The names of the variables that set a secret option, or that quote a command which does. */
export function secretVariables(env: Environment): string[] {
  return Object.keys(env).filter(
    (name) => VARIABLES.has(name) || ASSIGNMENTS.some((assignment) => env[name]?.includes(assignment)),
  );
}

export function withoutSecrets(env: Environment): Environment {
  const secret = secretVariables(env);
  return Object.fromEntries(Object.entries(env).filter(([name]) => !secret.includes(name)));
}
