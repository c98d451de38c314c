// Pools the connections to one server, with the first kind of encryption that it accepts.

import type { Duplex } from "node:stream";
import { ignore, MillraceError } from "../kit/index.ts";
import { failsToEncrypt, lacksTls, refusesEncryption } from "./errors.ts";

/** Every value is in the server's text form. */
export type TextRow = (string | null)[];

// The part of an optional package that is used here, so that nothing depends on its types.
export interface Connection {
  connection: { stream: Duplex };
  /** The server process that the login named. A pooler makes one up. */
  processID: number;
  query(query: string | { text: string; values?: unknown[]; rowMode: "array" }): Promise<{ rows: TextRow[] }>;
  release(destroy?: boolean): void;
  on(event: "error", listener: () => void): void;
}

interface Pool {
  totalCount: number;
  connect(): Promise<Connection>;
  end(): Promise<void>;
  on(event: "error" | "connect", listener: (client: Connection) => void): Pool;
}

const PACKAGE = "pg";
const CONNECTIONS = 4;
const CONNECT_TIMEOUT_MS = 30_000;

export class Connections {
  readonly #pools: Pool[];
  /** The connection that finds out which pool the server accepts. Others wait for it. */
  #first: Promise<Connection> | undefined;

  private constructor(pools: Pool[]) {
    this.#pools = pools;
  }

  static async open(urls: string[]): Promise<Connections> {
    return new Connections(await Promise.all(urls.map(openPool)));
  }

  /** The choice lasts only while its connections do, so a server that gains a certificate is then used with it. */
  async take(): Promise<Connection> {
    if (this.#first) await this.#first;
    const inUse = this.#pools.find((pool) => pool.totalCount > 0);
    if (inUse) return connectToEither([inUse, ...this.#pools.filter((pool) => pool !== inUse)]);
    this.#first = connectToEither(this.#pools);
    try {
      return await this.#first;
    } finally {
      this.#first = undefined;
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.#pools.map((pool) => pool.end()));
  }
}

async function connectToEither([preferred, other]: Pool[]): Promise<Connection> {
  try {
    return await preferred.connect();
  } catch (first) {
    if (!other || !(failsToEncrypt(first) || refusesEncryption(first))) throw first;
    return other.connect().catch((second) => {
      const saysNothingNew = lacksTls(second) || (refusesEncryption(second) && !lacksTls(first));
      throw saysNothingNew ? first : second;
    });
  }
}

async function openPool(connectionString: string): Promise<Pool> {
  const { default: pg } = await import(PACKAGE).catch((cause) => {
    throw new MillraceError("PACKAGE_NOT_FOUND", {
      message: "millrace/postgres needs the package pg, which is not installed or does not load.",
      fix: "Run `npm install pg@8` where Millrace is installed, on every machine.",
      cause,
    });
  });
  const pool: Pool = new pg.Pool({
    connectionString,
    fallback_application_name: "millrace",
    max: CONNECTIONS,
    connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    allowExitOnIdle: true,
    types: { getTypeParser: () => (text: string) => text },
  });
  // A broken connection also fails its next query, which is where it is reported.
  return pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
}
