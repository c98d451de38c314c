// Loads the Kafka client, which users install themselves.
import { hostname } from "node:os";
import { codeOf, MillraceError } from "../kit/index.ts";
import type { Library } from "./library.ts";
import { rawFetch, rawProduce } from "./raw-requests.ts";

const PACKAGE = "@platformatic/kafka";

let loading: Promise<Library> | undefined;

export function loadLibrary(): Promise<Library> {
  loading ??= load();
  return loading;
}

async function load(): Promise<Library> {
  // The client needs this, and Node 20 lacks it.
  if (!("withResolvers" in Promise))
    Object.defineProperty(Promise, "withResolvers", { value: withResolvers, writable: true, configurable: true });
  try {
    const library: Library = await import(PACKAGE);
    return { ...library, rawFetch: rawFetch(library), rawProduce: rawProduce(library) };
  } catch (cause) {
    loading = undefined;
    if (codeOf(cause) !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new MillraceError("PACKAGE_NOT_FOUND", {
      message: `millrace/kafka needs the package ${PACKAGE}, which is not installed on ${hostname()}.`,
      fix: `Run "npm install --save-exact ${PACKAGE}@2.15.0" where Millrace is installed, on every machine that runs jobs.`,
      cause,
    });
  }
}

function withResolvers(): object {
  const settlers = {};
  const promise = new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
}
