// Reads and checks the options of the ZooKeeper backend.
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { badOption, messageOf } from "../../base/errors.ts";
import type { Config } from "../../config/config.ts";
import type { Acl } from "./messages.ts";

const QUORUM = "high-availability.zookeeper.quorum";
const ROOT = "high-availability.zookeeper.path.root";
const AUTH = "high-availability.zookeeper.client.auth";
const ACL = "high-availability.zookeeper.client.acl";
const SSL = "high-availability.zookeeper.client.ssl.enabled";
const CA = "high-availability.zookeeper.client.ssl.ca-file";
const CERT = "high-availability.zookeeper.client.ssl.cert-file";
const KEY = "high-availability.zookeeper.client.ssl.key-file";
const DEFAULT_PORT = 2181;

export interface Server {
  host: string;
  port: number;
  /** The server's `host:port`. */
  name: string;
}

export interface ZooKeeperSettings {
  servers: Server[];
  /** The servers, for messages. */
  quorum: string;
  /** The cluster's node. A chroot is only ever a client's prefix, so it is simply the start of this path. */
  base: string;
  /** The session timeout that we ask for. The servers may grant more or less. */
  sessionTimeoutMs: number;
  acl: Acl;
  credentials: string | undefined;
  tls: SecureContext | undefined;
}

export function readSettings(config: Config, clusterId: string): ZooKeeperSettings {
  const quorum = config.get(QUORUM);
  if (quorum === undefined) {
    throw badOption(
      `high-availability.type is zookeeper, but ${QUORUM} is not set.`,
      "Set it to the ensemble's servers, such as zk1:2181,zk2:2181,zk3:2181.",
    );
  }
  const [list, ...chroot] = quorum.split("/");
  const servers = list.split(",").map((text) => parseServer(text.trim()));
  const names = [...nodeNames(QUORUM, chroot), ...nodeNames(ROOT, config.get(ROOT).split("/")), clusterId];

  const tls = readTls(config);
  const credentials = config.get(AUTH);
  const acl = config.get(ACL) ?? (credentials === undefined ? "open" : "creator");
  if (acl === "creator" && credentials === undefined && config.get(CERT) === undefined) {
    throw badOption(
      `${ACL} is creator, but this process has no identity to show to ZooKeeper.`,
      `Set ${AUTH} or ${CERT}, or choose open.`,
    );
  }
  return {
    servers,
    quorum: servers.map(({ name }) => name).join(","),
    base: `/${names.join("/")}`,
    sessionTimeoutMs: Math.min(Math.ceil(config.get("high-availability.lease-duration")), 2 ** 31 - 1),
    acl,
    credentials,
    tls,
  };
}

function parseServer(text: string): Server {
  const host = text.replace(/:\d+$/, "");
  const port = host === text ? DEFAULT_PORT : Number(text.slice(host.length + 1));
  if (port < 1 || port > 65_535) throw badOption(`${QUORUM} names port ${port}.`, "Give a port from 1 to 65535.");
  return { host: host.replace(/^\[|\]$/g, ""), port, name: `${host}:${port}` };
}

function nodeNames(option: string, parts: string[]): string[] {
  if (parts.some((part) => part === "." || part === "..")) {
    throw badOption(`The path in ${option} has "." or "..", which ZooKeeper refuses.`, "Give a plain path.");
  }
  return parts.filter(Boolean);
}

function readTls(config: Config): SecureContext | undefined {
  const given = ([CA, CERT, KEY] as const).filter((option) => config.get(option) !== undefined);
  if (!config.get(SSL)) {
    if (given.length === 0) return undefined;
    throw badOption(`${given[0]} is set, but TLS is off.`, `Set ${SSL} to true, or remove the option.`);
  }
  if (given.includes(CERT) !== given.includes(KEY)) {
    throw badOption(`Only one of ${CERT} and ${KEY} is set.`, "Set both, or neither.");
  }
  const files = { ca: readPem(config, CA), cert: readPem(config, CERT), key: readPem(config, KEY) };
  try {
    return createSecureContext(files);
  } catch (error) {
    throw badOption(
      `Cannot use ${CERT} with ${KEY}: ${messageOf(error)}.`,
      "Give a PEM certificate and its own PEM key, without a passphrase.",
    );
  }
}

function readPem(config: Config, option: typeof CA | typeof CERT | typeof KEY): string | undefined {
  const path = config.get(option);
  if (path === undefined) return undefined;
  try {
    const pem = readFileSync(path, "utf8");
    // Node would take a file without certificates, and then trust nobody.
    if (option !== KEY) new X509Certificate(pem);
    return pem;
  } catch (error) {
    throw badOption(`Cannot read ${path}, which ${option} names: ${messageOf(error)}.`, "Give a readable PEM file.");
  }
}
