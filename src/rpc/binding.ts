// Checks the addresses that a process listens on and advertises.
import { BlockList, isIP } from "node:net";
import { codeOf, MillraceError, messageOf } from "../base/errors.ts";
import type { Config } from "../config/config.ts";
import { type Address, formatAddress } from "./transport.ts";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? host.toLowerCase() === "localhost" : LOOPBACK.check(host, family === 4 ? "ipv4" : "ipv6");
}

/** Words a failure to listen. `portOption` and `hostOption` name the options that chose the address. */
export function bindFailure(address: Address, portOption: string, hostOption: string, cause: unknown): MillraceError {
  const place = formatAddress(address);
  if (codeOf(cause) === "EADDRINUSE") {
    return new MillraceError("PORT_IN_USE", {
      message: `Cannot listen on ${place}: port ${address.port} is already in use.`,
      fix: `Stop the process that holds it, or choose another port with ${portOption}.`,
    });
  }
  return new MillraceError("CANNOT_LISTEN", {
    message: `Cannot listen on ${place}: ${messageOf(cause)}.`,
    fix: `Check that ${hostOption} is an address of this machine, and that this user may bind ${portOption}.`,
  });
}

/** Whoever reaches a port of the cluster can run code on it. */
export function assertSafeBinding(
  config: Config,
  key: "jobmanager.bind-host" | "rest.bind-address" | "taskmanager.bind-host",
): string {
  const host = config.get(key);
  if (isLoopback(host) || config.get("security.token") !== undefined || config.get("security.insecure")) return host;
  throw new MillraceError("INSECURE_BINDING", {
    message: `${key} is ${host}, so other machines could run code here, but no security.token is set.`,
    fix: "Give every process the same security.token. On a network that you trust wholly, set security.insecure to true.",
  });
}

const BIND_OPTIONS = {
  "jobmanager.rpc.address": "jobmanager.bind-host",
  "rest.address": "rest.bind-address",
  "taskmanager.host": "taskmanager.bind-host",
} as const;

/** A process that binds one particular address can be reached on no other, so that is what it advertises unless told. */
export function advertisedHost(config: Config, key: keyof typeof BIND_OPTIONS): string {
  const bound = config.get(BIND_OPTIONS[key]);
  return config.isSet(key) || /^[0.:]+$/.test(bound) ? config.get(key) : bound;
}
