// Keeps a ZooKeeper session alive across connections.
import { randomInt } from "node:crypto";
import { Changes } from "../../base/changes.ts";
import type { Clock, Stop } from "../../base/clock.ts";
import { deferred, ignore } from "../../base/deferred.ts";
import { Scope } from "../../base/scope.ts";
import { type Call, Connection, type ConnectionEvents } from "./connection.ts";
import { connectionError, type Failure, replyError } from "./errors.ts";
import { type Change, CLOSE_SESSION, CODE, multi, type Refusal, type Request, type SessionTicket } from "./messages.ts";
import type { ZooKeeperSettings } from "./settings.ts";

/** The share of the session timeout that a call waits for a connection: enough to get past one silent server. */
const OFFLINE_WAIT = 1 / 4;
const MAX_OFFLINE_WAIT_MS = 5_000;
const CLOSE_WAIT_MS = 1_000;
const MAX_PAUSE_MS = 1_000;

/** A session with the ensemble, carried from server to server, and followed by a new one when it has expired. */
export class ZooKeeperSession {
  readonly scope: Scope;
  /** Tells when a watch has fired, or all have been lost with their connection. Whoever reads again re-arms theirs. */
  readonly watchesEnded = new Changes();
  readonly #settings: ZooKeeperSettings;
  readonly #waiting = new Map<Call, Stop>();
  /** The latest failure of each server since we were last connected. */
  readonly #failures = new Map<string, Failure>();
  #ticket: SessionTicket;
  /**
   * The last transaction seen. A server that is behind it turns us away, so reads never go back in time, even across
   * sessions.
   */
  #lastZxid = 0n;
  #connection: Connection | undefined;
  #closing: Promise<void> | undefined;

  constructor(settings: ZooKeeperSettings, clock: Clock) {
    this.scope = new Scope(clock);
    this.#settings = settings;
    this.#ticket = this.#blankTicket();
    this.scope.onClose(() => {
      for (const { outcome } of this.#waiting.keys()) outcome.reject(this.scope.reason);
      this.#waiting.clear();
    });
    this.#stayConnected().catch((error: unknown) => this.scope.close(error));
  }

  /** The session timeout, as the servers granted it. */
  get timeoutMs(): number {
    return this.#ticket.timeoutMs;
  }

  /** Sends a request. Calls are sent in order, and never twice. Resolves to undefined if the node does not exist. */
  call<T>(request: Request<T>): Promise<T | undefined> {
    const call: Call<T> = { request, outcome: deferred() };
    if (this.scope.closed) call.outcome.reject(this.scope.reason);
    else if (this.#connection?.ready) this.#connection.send(call);
    else {
      const giveUp = (): void => {
        this.#waiting.delete(call);
        call.outcome.reject(connectionError(this.#settings.quorum, [...this.#failures.values()]));
      };
      this.#waiting.set(call, this.scope.after(Math.min(this.timeoutMs * OFFLINE_WAIT, MAX_OFFLINE_WAIT_MS), giveUp));
    }
    return call.outcome.promise;
  }

  /** Makes all changes or none. A refusal with a code that is not `expected` is thrown. */
  async transact(changes: readonly Change[], expected: readonly number[]): Promise<Refusal | undefined> {
    const result = await this.call(multi(changes));
    if (result === "done") return undefined;
    if (!result) throw replyError(this.#settings.quorum, changes[0].path, CODE.noNode);
    if (expected.includes(result.code)) return result;
    throw replyError(this.#settings.quorum, changes[result.index].path, result.code);
  }

  /** Ends the session, so that its ephemeral nodes go now. If no server answers, they go when it expires. */
  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    if (this.#ticket.id !== 0n) await this.scope.within(CLOSE_WAIT_MS, this.call(CLOSE_SESSION), ignore).catch(ignore);
    this.scope.close();
  }

  async #stayConnected(): Promise<void> {
    const { servers } = this.#settings;
    const { clock } = this.scope;
    const first = randomInt(servers.length);
    let onlineAtMs = clock.monotonic();
    let roundAtMs = onlineAtMs;
    for (let attempt = 1; ; attempt++) {
      this.scope.throwIfClosed();
      const server = servers[(first + attempt) % servers.length];
      let served = false;
      const events = this.#events(() => {
        served = true;
      });
      const session = { ticket: this.#ticket, lastZxid: this.#lastZxid };
      this.#connection = new Connection(this.scope, this.#settings, server, session, events);
      this.#failures.set(server.name, await this.scope.guard(this.#connection.ended));
      if (served) {
        onlineAtMs = clock.monotonic();
        this.watchesEnded.notify();
      }
      if (attempt % servers.length > 0) continue;

      // Only rounds that fail quickly are spaced out, and barely so while there may be a session to save.
      const hurry = clock.monotonic() - onlineAtMs < this.timeoutMs;
      const roundMs = Math.min(this.timeoutMs / (hurry ? 50 : 10), MAX_PAUSE_MS);
      await this.scope.sleep(Math.max(0, roundAtMs + roundMs - clock.monotonic()));
      roundAtMs = clock.monotonic();
    }
  }

  #events(served: () => void): ConnectionEvents {
    return {
      granted: (ticket) => {
        this.#ticket = ticket.timeoutMs === 0 ? this.#blankTicket() : ticket;
      },
      ready: () => {
        served();
        this.#failures.clear();
        for (const [call, stopTimer] of this.#waiting) {
          stopTimer();
          this.#connection?.send(call);
        }
        this.#waiting.clear();
      },
      saw: (zxid) => {
        if (zxid > this.#lastZxid) this.#lastZxid = zxid;
      },
      watchFired: () => this.watchesEnded.notify(),
    };
  }

  #blankTicket(): SessionTicket {
    return { id: 0n, password: Buffer.alloc(16), timeoutMs: this.#settings.sessionTimeoutMs };
  }
}
