// Speaks ZooKeeper's protocol on one socket, and notices when the server falls silent.
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { type Deferred, deferred } from "../../base/deferred.ts";
import { codeOf, messageOf } from "../../base/errors.ts";
import type { Scope } from "../../base/scope.ts";
import { Silence } from "../../base/silence.ts";
import { connectionError, type Failure, nameOf, replyError, tooLarge } from "./errors.ts";
import { FrameSplitter } from "./jute.ts";
import {
  CODE,
  decodeConnect,
  decodeReply,
  encodeAuth,
  encodeConnect,
  encodeRequest,
  PING,
  type Request,
  type SessionTicket,
} from "./messages.ts";
import type { Server, ZooKeeperSettings } from "./settings.ts";

// Shares of the session timeout. An attempt that began just before a gap of half the lease ended has to be given up
// by 0.7, for a renewal to get through before the leader steps down.
const SILENT_AFTER = 1 / 6;
const PING_EVERY = 1 / 20;
/** The default of the server's jute.maxbuffer. It hangs up on a larger request without saying why. */
const MAX_REQUEST_BYTES = 0xfffff;
const MAX_XID = 2 ** 31 - 1;

export interface Call<T = unknown> {
  request: Request<T>;
  /** The reply. Undefined if the node does not exist. */
  outcome: Deferred<T | undefined>;
}

export interface ConnectionEvents {
  /** The server has created or resumed the session, or says that it has expired. */
  granted(ticket: SessionTicket): void;
  /** Requests may be sent from now on. */
  ready(): void;
  saw(zxid: bigint): void;
  watchFired(path: string): void;
}

/** One socket to one server, from its handshake to its first fault. */
export class Connection {
  /** Resolves when the connection has ended, unless its parent scope closed first. */
  readonly ended: Promise<Failure>;
  readonly #ended = deferred<Failure>();
  readonly #scope: Scope;
  readonly #settings: ZooKeeperSettings;
  readonly #server: Server;
  readonly #events: ConnectionEvents;
  readonly #socket: Socket;
  readonly #open = new Map<number, Call & { xid: number }>();
  #phase: "dialling" | "securing" | "greeting" | "authenticating" | "ready" = "dialling";
  #timers: { scope: Scope; silence: Silence; stall: Silence };
  #outbox: Buffer[] = [];
  #lastSent = 0;
  #lastAnswered = 0;

  constructor(
    parent: Scope,
    settings: ZooKeeperSettings,
    server: Server,
    session: { ticket: SessionTicket; lastZxid: bigint },
    events: ConnectionEvents,
  ) {
    this.ended = this.#ended.promise;
    this.#scope = parent.child();
    this.#settings = settings;
    this.#server = server;
    this.#events = events;
    this.#timers = this.#startTimers(session.ticket.timeoutMs);

    const { host, port } = server;
    const { tls } = settings;
    const greet = (): void => {
      this.#phase = "greeting";
      this.#write(encodeConnect(session.ticket, session.lastZxid));
    };
    const splitter = new FrameSplitter();
    this.#socket = tls
      ? connectTls({ host, port, secureContext: tls, servername: isIP(host) ? undefined : host })
      : connect({ host, port });
    this.#socket
      .setNoDelay(true)
      .on("connect", () => {
        if (tls) this.#phase = "securing";
        else greet();
      })
      .on("secureConnect", greet)
      .on("data", (chunk: Buffer) => this.#receive(splitter.push(chunk)))
      .on("error", (error) => this.#socketFailed(error))
      .on("close", () => this.#fail("network", "it closed the connection"));
    this.#scope.onClose(() => {
      this.#socket.destroy();
      for (const { outcome } of this.#open.values()) outcome.reject(this.#scope.reason);
      this.#open.clear();
    });
  }

  get ready(): boolean {
    return this.#phase === "ready" && !this.#scope.closed;
  }

  send(call: Call): void {
    const xid = nextXid(this.#lastSent);
    const frame = encodeRequest(xid, call.request);
    if (frame.length > MAX_REQUEST_BYTES) {
      call.outcome.reject(tooLarge(this.#settings.quorum, frame.length));
      return;
    }
    this.#lastSent = xid;
    this.#open.set(xid, { ...call, xid });
    this.#write(frame);
  }

  #startTimers(timeoutMs: number): { scope: Scope; silence: Silence; stall: Silence } {
    const scope = this.#scope.child();
    const silentMs = Math.round(timeoutMs * SILENT_AFTER);
    scope.every(timeoutMs * PING_EVERY, () => this.ready && this.#write(PING));
    return {
      scope,
      silence: new Silence(scope, silentMs, () => this.#fail("network", `no answer for ${silentMs} ms`)),
      // Bounds a call even if bytes keep trickling in.
      stall: new Silence(scope, timeoutMs, () => this.#fail("network", `a request took over ${timeoutMs} ms`)),
    };
  }

  #write(frame: Buffer): void {
    if (this.#outbox.push(frame) > 1) return;
    this.#scope.clock.soon(() => {
      const frames = this.#outbox;
      this.#outbox = [];
      if (!this.#scope.closed) this.#socket.write(frames.length === 1 ? frames[0] : Buffer.concat(frames));
    });
  }

  #receive(frames: Iterable<Buffer>): void {
    this.#timers.silence.heard();
    try {
      for (const frame of frames) {
        if (this.#scope.closed) return;
        if (this.#phase === "greeting") this.#greeted(decodeConnect(frame));
        else this.#replied(frame);
      }
    } catch (error) {
      this.#fail("network", messageOf(error));
    }
  }

  #greeted(ticket: SessionTicket): void {
    this.#events.granted(ticket);
    if (ticket.timeoutMs === 0) {
      this.#fail("network", "the session has expired");
      return;
    }
    this.#timers.scope.close();
    this.#timers = this.#startTimers(ticket.timeoutMs);
    const { credentials } = this.#settings;
    if (credentials === undefined) {
      this.#becomeReady();
      return;
    }
    // An identity belongs to the connection, not to the session.
    this.#phase = "authenticating";
    this.#write(encodeAuth(credentials));
  }

  #becomeReady(): void {
    this.#phase = "ready";
    this.#events.ready();
  }

  #replied(frame: Buffer): void {
    const oldest = this.#open.get(nextXid(this.#lastAnswered));
    const reply = decodeReply(frame, oldest);
    if (this.ready && (!oldest || reply.kind === "answer")) this.#timers.stall.heard();
    if (reply.kind === "event") this.#events.watchFired(reply.path);
    else if (reply.kind === "auth") {
      if (reply.code !== CODE.ok) this.#fail("auth", nameOf(reply.code));
      else if (this.#phase === "authenticating") this.#becomeReady();
    } else if (reply.kind === "answer" && oldest) {
      const { code, zxid, value } = reply;
      if (code === CODE.sessionExpired || code === CODE.sessionMoved) {
        this.#fail("network", nameOf(code));
        return;
      }
      this.#lastAnswered = oldest.xid;
      this.#open.delete(oldest.xid);
      this.#events.saw(zxid);
      if (code === CODE.ok || code === CODE.noNode) oldest.outcome.resolve(value);
      else oldest.outcome.reject(replyError(this.#settings.quorum, oldest.request.path, code));
    }
  }

  #socketFailed(error: Error & { reason?: string }): void {
    // With TLS 1.3, a refused client certificate is reported only after the handshake.
    const tls = this.#phase === "securing" || codeOf(error)?.startsWith("ERR_SSL_");
    // OpenSSL's full message is a line of addresses and file names.
    this.#fail(tls ? "tls" : "network", (error.reason ?? messageOf(error)).trim());
  }

  #fail(kind: Failure["kind"], cause: string): void {
    if (this.#scope.closed) return;
    const failure = { kind, server: this.#server.name, cause };
    this.#scope.close(connectionError(this.#settings.quorum, [failure]));
    this.#ended.resolve(failure);
  }
}

/** The next request id. It stays positive, as negative ids are reserved. */
function nextXid(xid: number): number {
  return (xid % MAX_XID) + 1;
}
