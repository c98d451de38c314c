// Runs transactions on one database, under settings that do not depend on the server's.

import type { Duplex } from "node:stream";
import { codeOf, holdsSecret, ignore } from "../kit/index.ts";
import { type Connection, Connections, type TextRow } from "./connections.ts";
import { explain } from "./errors.ts";
import { type Server, serverOf } from "./url.ts";

export type { TextRow };
export type Query = (sql: string, values?: unknown[]) => Promise<TextRow[]>;

// Settings are local to the transaction, so that a pooler may lie in between.
const BEGIN = {
  read: `BEGIN READ ONLY; SET LOCAL TIME ZONE 0; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601;
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex`,
  // The timeout frees the locks of a replaced attempt that is frozen.
  write: `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL TIME ZONE 'UTC';
    SET LOCAL idle_in_transaction_session_timeout = '30s';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`,
};

const DEADLOCK = "40P01";
const DEADLOCK_TRIES = 5;

type Mode = keyof typeof BEGIN;

export interface Transactions {
  /** `work` runs again if the server ends it to break a deadlock. */
  transaction<T>(mode: Mode, signal: AbortSignal | undefined, work: (query: Query) => Promise<T>): Promise<T>;
}

/** One connection, which is never replaced: once it is lost, every transaction fails. */
export interface Session extends Transactions {
  /** The server process that the login named. */
  readonly pid: number;
  end(): void;
}

/** Connects when first used. Idle connections end by themselves, as sources and commits have no moment to close. */
export class Database implements Transactions {
  readonly #url: string | undefined | (() => string);
  readonly #owner: string;
  #server: Server | undefined;
  #connections: Promise<Connections> | undefined;

  /** A `url` that is a function is called only in a worker, so it may reveal secrets. */
  constructor(url: string | undefined | (() => string), owner: string) {
    this.#url = url;
    this.#owner = owner;
    if (url !== undefined && typeof url !== "function" && !holdsSecret(url)) this.#server = serverOf(url, owner);
  }

  transaction<T>(mode: Mode, signal: AbortSignal | undefined, work: (query: Query) => Promise<T>): Promise<T> {
    return this.#explaining(signal, async (server) => {
      const connection = await this.#connect(server, signal);
      try {
        const result = await transact(connection, mode, signal, work);
        connection.release();
        return result;
      } catch (error) {
        // Ending the connection rolls back.
        connection.release(true);
        throw error;
      }
    });
  }

  async session(opening: AbortSignal): Promise<Session> {
    const connection = await this.#explaining(opening, (server) => this.#connect(server, opening));
    let ended = false;
    return {
      pid: connection.processID,
      transaction: (mode, signal, work) =>
        this.#explaining(signal, () =>
          transact(connection, mode, signal, work).catch((error) => {
            // The next query waits behind this one.
            connection.query("ROLLBACK").catch(ignore);
            throw error;
          }),
        ),
      end() {
        if (!ended) connection.release(true);
        ended = true;
      },
    };
  }

  /** A connection outside the pool, which has run `setUp`, for a caller that speaks the protocol itself. */
  socket(
    parameters: string,
    setUp: string,
    signal: AbortSignal,
  ): Promise<{ socket: Duplex; place: string; end(): void }> {
    return this.#explaining(signal, async ({ urls, place }) => {
      const own = await Connections.open(urls.map((url) => `${url}&${parameters}`));
      const connection = await own.take();
      const { stream: socket } = connection.connection;
      let ended = false;
      const end = (): void => {
        if (ended) return;
        ended = true;
        connection.release(true);
        socket.destroy();
        own.close().catch(ignore);
      };
      try {
        await connection.query(setUp);
        signal.throwIfAborted();
      } catch (error) {
        end();
        throw error;
      }
      return { socket, place, end };
    });
  }

  async close(): Promise<void> {
    const connections = this.#connections;
    this.#connections = undefined;
    await connections?.then((opened) => opened.close(), ignore);
  }

  async #explaining<T>(signal: AbortSignal | undefined, work: (server: Server) => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    const server = this.#server ?? serverOf(typeof this.#url === "function" ? this.#url() : this.#url, this.#owner);
    try {
      return await work(server);
    } catch (error) {
      signal?.throwIfAborted();
      throw explain(error, server.place);
    }
  }

  #connect({ urls }: Server, signal: AbortSignal | undefined): Promise<Connection> {
    this.#connections ??= Connections.open(urls);
    const taken = this.#connections.then((connections) => connections.take());
    return new Promise((resolve, reject) => {
      const giveUp = (): void => reject(signal?.reason);
      signal?.addEventListener("abort", giveUp);
      taken
        .then((connection) => (signal?.aborted ? connection.release() : resolve(connection)), reject)
        .finally(() => signal?.removeEventListener("abort", giveUp));
    });
  }
}

async function transact<T>(
  connection: Connection,
  mode: Mode,
  signal: AbortSignal | undefined,
  work: (query: Query) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const hangUp = (): void => void connection.connection.stream.destroy();
  signal?.addEventListener("abort", hangUp);
  try {
    for (let tries = 1; ; tries++) {
      try {
        await connection.query(BEGIN[mode]);
        const result = await work(
          async (text, values) => (await connection.query({ text, values, rowMode: "array" })).rows,
        );
        await connection.query("COMMIT");
        return result;
      } catch (error) {
        if (codeOf(error) !== DEADLOCK || tries === DEADLOCK_TRIES) throw error;
        await connection.query("ROLLBACK");
      }
    }
  } finally {
    signal?.removeEventListener("abort", hangUp);
  }
}
